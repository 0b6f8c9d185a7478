import os
import pty
import re

import pytest

pytestmark = pytest.mark.both_setups


@pytest.fixture
def in_a_terminal(deployment):
    def in_a_terminal(*arguments):
        screen, terminal = pty.openpty()
        with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb", buffering=0) as output:
            assert deployment.run(*arguments, stdout=output).returncode == 0
            output.write(b"end\n")
            return b"".join(iter(shown.readline, b"end\r\n")).decode()

    return in_a_terminal


def test_migrate_prints_a_first_login_once_and_only_to_a_terminal(deployment, in_a_terminal):
    logged = deployment.run("migrate").stdout
    assert "The keys are in" in logged
    first, later = in_a_terminal("migrate"), in_a_terminal("migrate")

    assert "Run `notifykit migrate` in a terminal" in logged
    assert not re.search("Password|nh_", logged + later)
    email, password = re.findall(r"(?:Email|Password) +(\S+)", first)
    log_in = (
        f"from django.contrib import auth; print(auth.authenticate(email={email!r}, password={password!r}).is_staff)"
    )
    assert deployment.run("shell", "--no-imports", "--command", log_in).stdout == "True\n"
