import re

from tests.e2e.docs.manual import ROOT, prose_of

PAGES = sorted((ROOT / "docs").glob("*.md"))


def links_in(page):
    targets = re.findall(r"\]\((?!https?:|mailto:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors_in(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_and_anchor_resolves():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in [*ROOT.glob("*.md"), *PAGES]
        for target, anchor in links_in(page)
        if not target.exists() or (anchor and anchor not in anchors_in(target))
    ]

    assert broken == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in PAGES} - {target for target, _ in links_in(ROOT / "README.md")} == set()
