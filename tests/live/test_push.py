"""FCM and Web Push. Each sends one push, to the maintainer's own device."""

import json

from tests.live.services import FCM, WEBPUSH, for_each
from tests.support.contracts import assert_key_is_refused
from tests.support.push import EVERY_PART, send_push


@for_each([FCM])
def test_an_unknown_service_account_is_refused(api, service):
    key_file = json.loads(service.read("SERVICE_ACCOUNT_KEY"))
    key_file["client_email"] = f"not-{key_file['client_email']}"

    assert_key_is_refused(api, {"type": "FCM", "serviceAccount": key_file})


@for_each([FCM, WEBPUSH])
def test_a_push_with_every_part_is_accepted(api, worker, service):
    if service is FCM:
        credentials, device = {"serviceAccount": service.read("SERVICE_ACCOUNT_KEY")}, {"token": service.read("TOKEN")}
    else:
        credentials = {"subject": service.read("SUBJECT"), "privateKey": service.read("PRIVATE_KEY")}
        device = {"subscription": json.loads(service.read("SUBSCRIPTION"))}
    added = api.post("/providers", {"type": service.type, **credentials})
    assert added.status_code == 201, added

    job_id = send_push(api, **device, **EVERY_PART, data={"order": 17}, atMostOnce=True)
    worker.drain(timeout=60)

    job = api.job(job_id)
    assert job["status"] == "completed", [log["errorMessage"] for log in job["deliveryLogs"]]
