from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection, transaction
from django.db.models import Sum

from jobs.monitoring.counters import MOMENT, Key, add, fold_tallies
from jobs.monitoring.models import Tally

pytestmark = pytest.mark.only_on("production")

ROUNDS = 10


def test_two_workers_that_count_in_opposite_orders_and_fold_neither_deadlock_nor_miscount(tenant):
    keys = [Key(tenant.id, MOMENT, MOMENT, channel, 0, "completed", 0) for channel in ("email", "webhook")]
    both_hold_a_row = Barrier(2, timeout=30)

    def work(first, second):
        try:
            for _ in range(ROUNDS):
                with transaction.atomic():
                    add({first: 1})
                    both_hold_a_row.wait()
                    add({second: 1})
                list(fold_tallies())
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, keys, keys[::-1]))

    totals = Tally.objects.values_list("channel").annotate(Sum("count"))
    assert dict(totals) == {"email": 2 * ROUNDS, "webhook": 2 * ROUNDS}
