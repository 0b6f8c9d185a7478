from urllib.parse import quote

from notifykit.core.fields import Fields
from providers.adapters import DnsRecord, ProviderUnreachable, RemoteDomain
from providers.resend.service import RESEND

MAX_PAGES = 50
# A verified domain is "temporary_failure" while Resend looks again for a record that it missed. It still sends.
CAN_SEND = {"verified", "temporary_failure"}
RECORD_STATES = {"verified": True, "failed": False}


@RESEND.reading()
def find_domain(credentials: Fields, name: str) -> RemoteDomain | None:
    after = ""
    for _ in range(MAX_PAGES):
        page = RESEND.ask(credentials, "GET", f"/domains?limit=100{after}").expect()
        for domain in page["data"]:
            if domain["name"].lower() == name:
                return fetch(credentials, domain["id"])
        if not page.get("has_more"):
            return None
        after = f"&after={quote(page['data'][-1]['id'])}"
    raise ProviderUnreachable("Resend's list of domains did not end")


@RESEND.reading()
def create_domain(credentials: Fields, name: str) -> RemoteDomain:
    return remote(RESEND.ask(credentials, "POST", "/domains", {"name": name}).expect())


@RESEND.reading()
def verify_domain(credentials: Fields, name: str, remote_id: str) -> RemoteDomain | None:
    # Resend checks in the background and shows "pending" meanwhile, so first read what its last check found.
    domain = fetch(credentials, remote_id)
    if domain is None or domain.verified:
        return domain
    RESEND.ask(credentials, "POST", f"{path_of(remote_id)}/verify").expect()
    return fetch(credentials, remote_id)


def delete_domain(credentials: Fields, remote_id: str) -> None:
    answer = RESEND.ask(credentials, "DELETE", path_of(remote_id))
    if answer.text("name") != "not_found":
        answer.expect()


def path_of(remote_id: str) -> str:
    return f"/domains/{quote(remote_id, safe='')}"


def fetch(credentials: Fields, remote_id: str) -> RemoteDomain | None:
    answer = RESEND.ask(credentials, "GET", path_of(remote_id))
    return None if answer.status == 404 and answer.message else remote(answer.expect())


def remote(domain: Fields) -> RemoteDomain:
    records = [
        DnsRecord(
            record["type"].upper(),
            full_name(record["name"].lower(), domain["name"].lower()),
            record["value"].strip('"'),
            record.get("priority"),
            RECORD_STATES.get(record.get("status")),
        )
        for record in domain["records"]
    ]
    # A domain is "partially" verified when it can send but not receive, or the other way round.
    sending = {record.get("status") for record in domain["records"] if record.get("record") in ("DKIM", "SPF")}
    partly = domain["status"].startswith("partially") and bool(sending) and sending <= CAN_SEND
    verified = domain["status"] in CAN_SEND or partly
    return RemoteDomain(str(domain["id"]), verified, records)


def full_name(name: str, domain: str) -> str:
    """Names are relative to the zone: for mail.shop.example, `send.mail` is send.mail.shop.example."""
    if name in ("", "@", domain):
        return domain
    if name.endswith(f".{domain}"):
        return name
    labels = domain.split(".")
    for shared in range(len(labels) - 2, 0, -1):
        if name.endswith("." + ".".join(labels[:shared])):
            return ".".join([name, *labels[shared:]])
    return f"{name}.{domain}"
