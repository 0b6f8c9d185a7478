"""Keep keys out of the suite's reports, and make wrong ones."""

import os
import re

SECRET_NAME = re.compile(r"LIVE_\w*(KEY|TOKEN|SECRET|USERNAME|PASSWORD|SUBSCRIPTION)\w*")
PIECE = 8  # pytest shortens long values, so part of a key must be found too.


def masked(text):
    """Return the text with a star for each character that is part of a key in the environment."""
    characters = list(text)
    for key in (value.strip() for name, value in os.environ.items() if SECRET_NAME.fullmatch(name)):
        size = min(len(key), PIECE)
        pieces = {key[start : start + size] for start in range(len(key) - size + 1)}
        for start in range(len(text) - size + 1):
            if text[start : start + size] in pieces:
                characters[start : start + size] = "*" * size
    return "".join(characters)


def spoiled(key):
    """Return a wrong key of the same form."""
    return key[:-6] + "000000"
