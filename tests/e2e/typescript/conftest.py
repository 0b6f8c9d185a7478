"""The TypeScript client, built and installed in an empty project by the manual's own commands."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.e2e.docs.manual import ROOT, blocks_in, make_clone
from tests.support.deployment import new_deployment

OLDEST_NODE = (20, 3)


def shell(script, folder, **env):
    """Run a script, and return its output. Fail with that if the script does."""
    __tracebackhide__ = True
    env = os.environ | {"npm_config_prefer_offline": "true", "npm_config_audit": "false"} | env
    ran = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, timeout=240)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def problem_with_node():
    if missing := [name for name in ("node", "npm") if not shutil.which(name)]:
        return f"{missing[0]} is missing"
    version = shell("node --version", ROOT).strip()
    return f"node is {version}" if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_NODE else None


@pytest.fixture(scope="package")
def source(tmp_path_factory):
    """The client's folder in a new clone, once it is built and packed."""
    if problem := problem_with_node():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"The TypeScript client cannot be tested: it needs Node.js 20.3 or later with npm, and {problem}.")
    clone = make_clone(tmp_path_factory.mktemp("clone"))
    built = shutil.ignore_patterns("node_modules", "dist", "generated", "*.tgz")
    folder = shutil.copytree(ROOT / "clients/typescript", clone / "clients/typescript", ignore=built)
    shell(blocks_in("docs/typescript-client.md", "sh")[0], clone)
    return folder


@pytest.fixture(scope="package")
def project(source, tmp_path_factory):
    """A user's project, with the files of `consumer`, in which only the client's archive is installed."""
    folder = shutil.copytree(Path(__file__).with_name("consumer"), tmp_path_factory.mktemp("user") / "project")
    [archive] = source.glob("*.tgz")
    shutil.copy(archive, folder)
    shell(blocks_in("docs/typescript-client.md", "sh")[1], folder)
    return folder


@pytest.fixture(scope="package")
def server(source, request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("typescript")
    return new_deployment(request, folder, NOTIFYKIT_URL="https://notify.example").up()  # For unsubscribe links.
