import os
import subprocess
import sys

import pytest
from cryptography.exceptions import InvalidTag

from notifykit.core.encryption import WrongKey, decrypt, encrypt
from tests.support.migrated import ROOT


def test_a_secret_opens_only_for_its_owner():
    sealed = encrypt(b"hunter2", owner="acme/provider")

    assert b"hunter2" not in sealed
    assert sealed != encrypt(b"hunter2", owner="acme/provider")
    assert decrypt(sealed, owner="acme/provider") == b"hunter2"
    with pytest.raises(InvalidTag):
        decrypt(sealed, owner="globex/provider")


def test_the_first_key_encrypts_and_all_decrypt(settings):
    old, new = os.urandom(32), os.urandom(32)
    settings.ENCRYPTION_KEYS = [old]
    before = encrypt(b"before", owner="acme")
    settings.ENCRYPTION_KEYS = [new, old]
    after = encrypt(b"after", owner="acme")

    assert decrypt(before, owner="acme") == b"before"
    settings.ENCRYPTION_KEYS = [new]
    assert decrypt(after, owner="acme") == b"after"
    with pytest.raises(WrongKey):
        decrypt(before, owner="acme")


def test_forked_processes_do_not_repeat_each_others_nonces():
    forking = """
import os
from notifykit.core.ids import random_bytes
random_bytes(12)
os.fork(), os.fork()
os.write(1, random_bytes(12).hex().encode() + b" ")
"""
    printed = subprocess.run([sys.executable, "-c", forking], cwd=ROOT, capture_output=True, check=True).stdout

    assert len(set(printed.split())) == 4
