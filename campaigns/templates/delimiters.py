"""Liquid's lexer searches to the end again for each tag that is left open. One quick pass refuses those first."""

import re

from notifykit.core.errors import Invalid

CLOSING = {"{{": "}}", "{%": "%}"}
OPENING = re.compile(r"\{[{%]")
TAG = re.compile(r"\{\{.*?(?:\}\}|\Z)|\{%.*?(?:%\}|\Z)", re.DOTALL)
VERBATIM = re.compile(r"\{%-?\s*(raw|doc)\b")
LONG_BLANK = re.compile(r"(?<!\s)\s{101}")
MAX_VERBATIM = 50


def characters_in_tags(source: str) -> int:
    return sum(map(len, TAG.findall(source)))


def check_delimiters(part: str, source: str) -> None:
    def refusal(at: int, problem: str) -> Invalid:
        line = source.count("\n", 0, at) + 1
        return Invalid(f"line {line}: {problem}", field=part)

    at = 0
    while opening := OPENING.search(source, at):
        if (at := source.find(CLOSING[opening[0]], opening.end())) < 0:
            raise refusal(opening.start(), f"{opening[0]} is never closed with {CLOSING[opening[0]]}")
        if LONG_BLANK.search(source, opening.end(), at):
            raise refusal(opening.start(), "a tag has more than 100 blanks in a row")
    if len(VERBATIM.findall(source)) > MAX_VERBATIM:
        raise Invalid(f"has more than {MAX_VERBATIM} raw and doc blocks", field=part)
