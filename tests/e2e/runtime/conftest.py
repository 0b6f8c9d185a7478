import re

import pytest

from tests.support.deployment import new_deployment


@pytest.fixture(scope="package")
def first_start(request, tmp_path_factory):
    """Run one `notifykit start` in an empty folder. With the default waits, it costs little while it is idle."""
    deployment = new_deployment(request, tmp_path_factory.mktemp("first-start"), NOTIFYKIT_RETRY_BASE_SECONDS=None)
    deployment.start()
    deployment.printed = dict(re.findall(r"^  (\w[\w ]*?)  +(\S+)$", deployment.server.log, re.MULTILINE))
    return deployment


@pytest.fixture
def refusal():
    """Return the one line with which a command refused to run."""

    def refusal(finished):
        assert (finished.returncode, finished.stdout) == (1, ""), finished.stderr
        [line] = finished.stderr.splitlines()
        return line

    return refusal
