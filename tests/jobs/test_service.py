import re

import pytest

from jobs.monitoring.health import check_health
from tests.support.client import Api

pytestmark = pytest.mark.both_setups


def test_ping_and_info_need_no_key(clean_slate):
    ping, info = Api(None).get("/ping").body, Api(None).get("/info").data

    assert (ping["success"], ping["data"]) == (True, {"message": "pong"})
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", ping["timestamp"])
    assert set(info) == {"name", "version", "description", "documentation"}


def test_health_counts_the_workers_that_are_running(worker, wait_until):
    def health():
        check_health.cache_clear()
        return Api(None).get("/health").data

    assert health() == {"status": "degraded", "database": "up", "broker": "up", "workers": 0}
    worker.start()
    wait_until(lambda: health() == {"status": "ok", "database": "up", "broker": "up", "workers": 1})
    worker.stop()
    assert health()["workers"] == 0
