"""Sends the email that an upload's review shows to the person who is reviewing it."""

from dataclasses import replace

from campaigns.models import Upload
from campaigns.queuing import EXPIRED
from campaigns.uploads import OUTDATED
from emails.message import CHANNEL, Email, parse_mailbox
from jobs.channels import Caller
from jobs.intake import JobRequest, enqueue
from notifykit.core.errors import Conflict, Invalid
from recipients.preferences.consent import Send, reasons_to_stop
from tenants.limits import check_send_rate


def send_test(upload: Upload, address: str) -> None:
    """Queue a copy of the previewed email. It is no part of the campaign, and its unsubscribe link is the reader's."""
    preview = (upload.report or {}).get("preview")
    row = upload.rows.filter(number=preview["row"]).first() if preview else None
    if row is None:
        raise Conflict(EXPIRED)
    if upload.is_outdated:
        raise Conflict(OUTDATED, code="template_changed")
    try:
        reader = parse_mailbox(address)
    except ValueError:
        raise Invalid(f"A test cannot be sent to {address}. Give your account an address that receives mail") from None
    if reasons_to_stop(upload.tenant_id, CHANNEL, [Send(reader.key, marketing=True)]):
        raise Conflict(f"{address} is on the suppression list, so no test was sent")
    check_send_rate(upload.tenant)
    email = replace(Email.from_bytes(row.body), to=(reader,), subscriber="", subscriber_id="")
    if email.topic and reasons_to_stop(upload.tenant_id, CHANNEL, [Send(reader.key, True, email.topic)]):
        email = replace(email, topic="")  # They have asked for this one, though they do not get its topic.
    message = email.for_new_job(row.rendered_size)
    enqueue(Caller(upload.tenant), [JobRequest(CHANNEL, message, {})])
