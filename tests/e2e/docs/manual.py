import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks_in(page, language):
    return [code for name, code in FENCED.findall((ROOT / page).read_text()) if name == language]


def prose_of(path):
    return FENCED.sub("", path.read_text())


def make_clone(folder):
    """Make a folder act as the checkout does once `bin/install` has run, and return it."""
    shutil.copytree(ROOT / "bin", folder / "bin")
    (folder / "manage.py").symlink_to(ROOT / "manage.py")
    (python := folder / ".venv/bin/python").parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    for name in "requirements.txt", ".venv/installed-requirements.txt":
        shutil.copy(ROOT / "requirements.txt", folder / name)
    return folder


def printed_keys(log):
    return dict(re.findall(r"^  (API key|Test API key|Signing secret) +(\S+)", log, re.MULTILINE))


def replies_to(script, substitutes, folder=None):
    """Run a page's commands with our addresses and keys in place of its own, and return the data of each reply."""
    for written, ours in substitutes.items():
        script = script.replace(written, ours)
    assert set(re.findall(r'(?:://|"host": ")([\w.-]+)', script)) == {"127.0.0.1"}
    output = subprocess.run(
        ["sh", "-ec", script], cwd=folder, capture_output=True, text=True, check=True, timeout=90
    ).stdout
    replies = []
    while output := output.strip():
        reply, end = json.JSONDecoder().raw_decode(output)
        assert reply["success"], reply
        replies.append(reply["data"])
        output = output[end:]
    return replies
