"""Updates the preference page's .po files from the source, and compiles them: `python -m ops.translations`.

It uses Babel, so that nobody needs gettext. The compiled files are committed, so that a clone works as it is.
"""

from io import BytesIO
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po
from django.utils.translation import templatize

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ("recipients/**/*.py", "templates/recipients/*.html")


def source_messages() -> Catalog:
    catalog = Catalog()
    for path in sorted(path for pattern in SOURCES for path in ROOT.glob(pattern)):
        code = path.read_text(encoding="utf-8")
        if path.suffix == ".html":  # Django makes it look like Python, apart from its indentation.
            code = "\n".join(line.strip() for line in templatize(code).splitlines())
        for _, message, _, context in extract("python", BytesIO(code.encode())):
            catalog.add(message, context=context)
    return catalog


def po_files() -> list[Path]:
    return sorted(ROOT.glob("notifykit/locale/*/LC_MESSAGES/django.po"))


def read_catalog(path: Path) -> Catalog:
    return read_po(BytesIO(path.read_bytes()))


def main() -> None:
    messages = source_messages()
    for path in po_files():
        catalog = read_catalog(path)
        catalog.update(messages, no_fuzzy_matching=True, update_creation_date=False)
        with path.open("wb") as po, path.with_suffix(".mo").open("wb") as mo:
            write_po(po, catalog, width=120, ignore_obsolete=True)
            write_mo(mo, catalog)


if __name__ == "__main__":
    main()
