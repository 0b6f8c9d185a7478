import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks_in(page, language):
    return [code for name, code in FENCED.findall((ROOT / page).read_text()) if name == language]


def prose_of(path):
    return FENCED.sub("", path.read_text())
