"""Writes plain text in each service's form, so that it is shown as it was written, and mentions and formats nothing."""

import re
from collections.abc import Iterator

from notifykit.core.api.fields import Fields

# It ends before "](" and braces, so that no service can find a labelled link or a function inside one.
URL = re.compile(r'https?://(?=[\w\[])(?:[^\s<>"{}\\\]]|\](?!\())+', re.IGNORECASE)
SENTENCE_MARKS = ".,:;!?'*`|"
OPENERS = {")": "(", "]": "["}

DISCORD_MARKUP = re.compile(
    r"""
    [\\*_~`|\[\]<]
    | @(?=everyone|here)
    | :(?=//|[\w+-]+:)  # A link that Discord would find by itself, or an emoji's name
    """,
    re.VERBOSE,
)
DISCORD_BLOCK = re.compile(r"^([^\S\n]*(?:\d+(?=\.))?)([#>+.-])", re.MULTILINE)  # A heading, a quote or a list

# Teams reads {{DATE()}}, ${…} and <at> within one run of text, so a new run starts in the middle of each.
TEAMS_MARKUP = re.compile(r"(?<=[{$])(?=\{)|(?<=<)(?=/?at)", re.IGNORECASE)
TEAMS_BLANK_LINE = "\N{NO-BREAK SPACE}"  # A block without text takes no room.


def slack_payload(text: str) -> Fields:
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # A preview would show the linked page's own words, and fetching it could use up a one-time link.
    return {"text": escaped, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def discord_payload(text: str) -> Fields:
    # Angle brackets are not shown. They mark where a link ends, and turn off its preview.
    content = "".join(f"<{piece}>" if is_url else discord_escaped(piece) for piece, is_url in split_urls(text))
    return {"content": content, "allowed_mentions": {"parse": []}}


def discord_escaped(text: str) -> str:
    return DISCORD_BLOCK.sub(r"\1\\\2", DISCORD_MARKUP.sub(r"\\\g<0>", text))


def teams_payload(text: str) -> Fields:
    """Return an Adaptive Card with a RichTextBlock for each line. Unlike a TextBlock, that has no Markdown."""
    lines = [line or TEAMS_BLANK_LINE for line in text.split("\n")]
    body = [{"type": "RichTextBlock", "spacing": "None", "inlines": list(teams_runs(line))} for line in lines]
    card = {"type": "AdaptiveCard", "version": "1.4", "body": body}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def teams_runs(line: str) -> Iterator[Fields]:
    for piece, is_url in split_urls(line):
        if is_url:
            yield {"type": "TextRun", "text": piece, "selectAction": {"type": "Action.OpenUrl", "url": piece}}
        else:
            yield from ({"type": "TextRun", "text": run} for run in TEAMS_MARKUP.split(piece) if run)


def split_urls(text: str) -> Iterator[tuple[str, bool]]:
    """Yield the text in pieces, each with whether it is a bare URL."""
    done = 0
    for match in URL.finditer(text):
        url = without_punctuation(match[0])
        yield text[done : match.start()], False
        yield url, True
        done = match.start() + len(url)
    yield text[done:], False


def without_punctuation(url: str) -> str:
    """Drop the marks at a URL's end that belong to its sentence. A bracket that it opened itself stays."""
    unopened = {closer: url.count(closer) - url.count(opener) for closer, opener in OPENERS.items()}
    end = len(url)
    while (last := url[end - 1]) in SENTENCE_MARKS or unopened.get(last, 0) > 0:
        if last in unopened:
            unopened[last] -= 1
        end -= 1
    return url[:end]
