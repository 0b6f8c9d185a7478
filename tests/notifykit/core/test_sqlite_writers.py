from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import IntegrityError, connection, transaction

from notifykit.core.db.sqlite.base import write_lock
from notifykit.core.models import EncryptionKey
from tenants.models import Member

pytestmark = pytest.mark.only_on("embedded")


def test_transactions_run_in_the_order_in_which_they_were_begun(clean_slate, wait_until):
    order = []

    def write(number):
        with transaction.atomic():
            order.append(number)
        connection.close()

    with ThreadPoolExecutor(5) as pool, transaction.atomic():
        for number in range(5):
            pool.submit(write, number)
            wait_until(lambda number=number: len(write_lock.queue) == number + 2)

    assert order == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("ending", ["commit", "rollback", "failed commit", "close"])
def test_the_queue_moves_on_however_a_transaction_ends(tenant, ending):
    with suppress(IntegrityError), transaction.atomic():
        EncryptionKey.objects.create(fingerprint="written")
        assert len(write_lock.queue) == 1
        if ending == "rollback":
            transaction.set_rollback(True)
        elif ending == "failed commit":
            Member.objects.create(tenant=tenant, user_id=404)  # Foreign keys are checked at the commit.
        elif ending == "close":
            connection.close()

    assert not write_lock.queue
    assert EncryptionKey.objects.filter(fingerprint="written").exists() == (ending == "commit")


def test_an_on_commit_callback_runs_after_the_queue_has_moved_on(clean_slate):
    lengths = []

    with transaction.atomic():
        transaction.on_commit(lambda: lengths.append(len(write_lock.queue)))

    assert lengths == [0]
