from datetime import UTC, datetime, timedelta

import pytest
from django.db.models import F

from tests.webhooks.verifying import signed_with
from webhooks.models import SigningSecret

pytestmark = pytest.mark.both_setups


@pytest.fixture
def next_webhook(api, receiver, worker):
    def next_webhook():
        api.send_webhook(url=receiver.url)
        worker.drain()
        return receiver.received.pop()

    return next_webhook


def rotate(api, **fields):
    return api.post("/signing-secret", fields or None).data["secret"]


def test_after_a_rotation_both_secrets_sign_for_a_day(api, tenant, next_webhook):
    new = rotate(api)

    assert signed_with(next_webhook(), tenant.signing_secret, new)
    overlap = datetime.fromisoformat(api.get("/signing-secret").data["previousExpiresAt"]) - datetime.now(UTC)
    assert timedelta(hours=23) < overlap <= timedelta(hours=24)

    SigningSecret.objects.update(expires_at=F("expires_at") - timedelta(hours=24))
    assert signed_with(next_webhook(), new)
    assert api.get("/signing-secret").data["previousExpiresAt"] is None


def test_a_rotation_sent_twice_does_not_cut_off_the_secret_in_use(api, tenant, next_webhook):
    secrets = [tenant.signing_secret, rotate(api), rotate(api)]

    assert signed_with(next_webhook(), *secrets)


def test_at_most_five_secrets_sign(api, next_webhook):
    secrets = [rotate(api) for _ in range(6)]

    assert signed_with(next_webhook(), *secrets[1:])


def test_an_immediate_rotation_drops_every_older_secret(api, next_webhook):
    rotate(api)
    new = rotate(api, immediately=True)

    assert signed_with(next_webhook(), new)


@pytest.mark.parametrize("secret", ["whsec_" + "0f" * 32, "whsec_" + "Ab+/" * 8, "whsec_" + "A" * 43 + "="])
def test_a_tenant_can_bring_its_own_secret(api, tenant, next_webhook, secret):
    assert rotate(api, secret=secret) == rotate(api, secret=secret) == secret

    assert signed_with(next_webhook(), tenant.signing_secret, secret)


def test_a_weak_or_malformed_secret_is_refused_and_changes_nothing(api, tenant, next_webhook):
    for secret in ["", 7, "0f" * 32, "whsec_c2hvcnQ=", "whsec_" + "A" * 41, "whsec_" + "A" * 100, "whsec_" + "é" * 44]:
        reply = api.post("/signing-secret", {"secret": secret, "immediately": True})
        assert (reply.status_code, reply.body["details"][0]["field"]) == (400, "secret")

    assert signed_with(next_webhook(), tenant.signing_secret)


def test_without_a_secret_webhooks_go_unsigned_but_keep_their_id(api, next_webhook):
    assert api.delete("/signing-secret").data == {"configured": False, "createdAt": None, "previousExpiresAt": None}

    headers = next_webhook().headers
    assert "webhook-id" in headers
    assert not [name for name in headers if "signature" in name.lower()]


def test_a_secret_is_neither_shown_again_nor_stored_readable(api, tenant):
    status = api.get("/signing-secret")

    assert status.data["configured"] is True
    assert b"whsec_" not in status.content + bytes(SigningSecret.objects.get().sealed)


def test_only_the_tenants_own_full_key_changes_its_secret(make_api, tenant, next_webhook):
    assert make_api(tenant=tenant, scope="send").post("/signing-secret").status_code == 403
    stranger = make_api()
    rotate(stranger, immediately=True)
    stranger.delete("/signing-secret")

    assert signed_with(next_webhook(), tenant.signing_secret)


def test_a_replaced_secret_is_deleted_once_it_has_expired(api, next_webhook, worker, wait_until):
    kept = [rotate(api), rotate(api)]
    SigningSecret.objects.filter(id=SigningSecret.objects.earliest("id").id).update(expires_at=datetime.now(UTC))

    worker.start()
    wait_until(lambda: SigningSecret.objects.count() == 2)

    assert signed_with(next_webhook(), *kept)
