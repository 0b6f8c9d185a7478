"""What the command prints, and how it ends."""

import sys
from difflib import unified_diff
from enum import IntEnum
from typing import TextIO

from notifykit_client.files.folder import joined
from notifykit_client.files.formats import Files


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    CONFLICT = 3
    NOT_CONFIRMED = 4


def say(line: str = "", stream: TextIO | None = None) -> None:
    """Print one line, with escapes in place of any character that could steer a terminal or hide text."""
    shown = "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in line)
    print(shown, file=stream)


def warn(*lines: str) -> None:
    sys.stdout.flush()  # So that a log of both streams has them in order.
    for line in lines:
        say(line, sys.stderr)


def show_diff(path: str, old: Files, new: Files, sides: tuple[str, str]) -> None:
    for file in sorted(old.keys() | new.keys()):
        labels = [f"{side}/{joined(path, file)}" for side in sides]
        old_label, new_label = labels[0] if file in old else "/dev/null", labels[1] if file in new else "/dev/null"
        old_lines, new_lines = (files.get(file, "").split("\n")[:-1] for files in (old, new))
        for line in unified_diff(old_lines, new_lines, old_label, new_label, lineterm=""):
            say(line)
    say()


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
