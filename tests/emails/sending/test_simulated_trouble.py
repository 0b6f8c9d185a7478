from recipients.models import Suppression

EXPECTED = {
    "ada@example.com": ("completed", 1, ["delivered"]),
    "Bounce+7@notifykit.test": ("completed", 1, ["bounced"]),
    "soft-bounce@notifykit.test": ("completed", 1, ["deferred", "failed"]),
    "complaint@notifykit.test": ("completed", 1, ["delivered", "complained"]),
    "open@notifykit.test": ("completed", 1, ["delivered", "opened", "clicked"]),
    "retry@notifykit.test": ("completed", 2, ["delivered"]),
    "outage@notifykit.test": ("failed", 3, []),
    "fail@notifykit.test": ("failed", 1, []),
}


def test_a_test_key_rehearses_trouble_with_no_effect_on_live_mail(test_api, server, worker):
    job_ids = {to: test_api.send_email(to=to)["jobId"] for to in EXPECTED}
    worker.drain()

    jobs = {to: test_api.job(job_id) for to, job_id in job_ids.items()}
    seen = {to: (job["status"], job["attempts"], [one["type"] for one in job["events"]]) for to, job in jobs.items()}
    assert seen == EXPECTED
    assert (server.received, Suppression.objects.count()) == ([], 0)
