import pytest

pytestmark = pytest.mark.both_setups


def test_a_mangled_id_or_filter_is_never_a_server_error(operator, act, add_jobs):
    add_jobs(state="failed")

    assert act("/admin/jobs/deadletter/", "retry", "not-an-id").status_code == 400
    for path in "jobs/deadletter/?channel=%00", "tenants/tenant/?plan__exact=%00", f"admin/logentry/?id__in={'9' * 30}":
        assert operator.get(f"/admin/{path}").status_code < 500, path
