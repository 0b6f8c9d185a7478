"""From a message that was submitted by SMTP to jobs. Its bytes change only where they must."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from email.utils import formatdate

from django.db import transaction
from django.utils.crypto import salted_hmac

from emails.fields import ASCII_HEADERS, HEADER_NAME, MAX_HEADER_WORD, MAX_HEADERS, MAX_RECIPIENTS, OWN_HEADERS
from emails.intake import Intake
from emails.message import CHANNEL, MAX_NAME, Email, Mailbox, parse_mailbox
from emails.mime.parts import CRLF, SAVED_PREFIX, Malformed, Part, decoded, parse, people_in, to_eight_bit
from emails.mime.reading import Reader
from emails.mime.writing import address_header
from emails.rendering import UNSUBSCRIBE_HEADERS
from jobs.channels import Caller
from jobs.idempotency import Receipt, Replay, RequestKey, refuse_replay
from jobs.intake import JobRequest, enqueue
from jobs.models import Recipient
from jobs.options import Options
from notifykit.core.api.fields import Fields, storable, validated
from notifykit.core.errors import Invalid, Problem, Refusal, TooLarge
from recipients.audience import AudienceFields
from recipients.models import Topic
from recipients.topics import topic_called
from tenants.limits import check_send_rate
from tenants.models import ApiKey, Tenant

MAX_MESSAGE_BYTES = 14 * 2**20  # What the API's 10 MB come to in base64.
MAX_ENVELOPE_RECIPIENTS = 500
MAX_STORED_BYTES = 64 * 2**20  # Each job of a message stores a copy of its bytes and of its text, in JSON.
MAX_SUBJECT = 998
REPEATS_WITHIN = timedelta(days=1)

OWN_PREFIX = "x-notifykit-"
OPTION_HEADERS = {
    "priority": "X-NotifyKit-Priority",
    "campaign": "X-NotifyKit-Campaign",
    "idempotencyKey": "X-NotifyKit-Idempotency-Key",
}
TOPIC_HEADER = "X-NotifyKit-Topic"
REMOVED_HEADERS = ("bcc", "resent-bcc", "return-path")


def submit(key: ApiKey, envelope_sender: str, recipients: Sequence[Mailbox], data: bytes) -> list[Receipt]:
    """Store a message as one or more jobs, or raise a `Refusal`. A repeat gets the first receipts."""
    check_send_rate(key.tenant, test=key.test)
    caller = Caller(key.tenant, key.test, key.id)
    try:
        message = parse(SAVED_PREFIX.sub(b"", data, count=1))
        request_key = repeat_key(key, recipients, data) if message.value("message-id") else None
        try:
            requests = job_requests(caller, message, mailbox_or_none(envelope_sender), recipients)
        except Refusal:
            if request_key:
                refuse_replay(caller, request_key)  # What was valid then need not be valid now.
            raise
        if "idempotencyKey" in requests[0].options:
            return enqueue_with_key(caller, requests, request_key)
        return enqueue(caller, requests, request_key=request_key)
    except Replay as replay:
        return [receipt._replace(duplicate=True) for receipt in replay.receipts]
    except Malformed as error:
        raise Invalid(f"The message {error}") from None


def repeat_key(key: ApiKey, recipients: Sequence[Mailbox], data: bytes) -> RequestKey:
    """Return the key that a client's repeat also has. It is keyed, or guesses at a short code could be checked."""
    submission = [str(key.id), hashlib.sha256(data).hexdigest(), *sorted(mailbox.key for mailbox in recipients)]
    digest = salted_hmac("emails.submission", " ".join(submission), algorithm="sha256").hexdigest()
    return RequestKey(f"smtp/{digest}", "", lasts=REPEATS_WITHIN)


def job_requests(
    caller: Caller, message: Part, envelope_sender: Mailbox | None, recipients: Sequence[Mailbox]
) -> list[JobRequest]:
    """Return a job for each 50 recipients or, if they can leave its topic, for each one, with a link of their own."""
    options, topic, intake = options_in(message), topic_in(message, caller.tenant), Intake(caller)
    email = replace(email_in(message, intake, envelope_sender), topic=topic.key if topic else "")
    has_links = topic is not None and not topic.required
    if has_links and (own := next((each for each in message.headers if each.key in UNSUBSCRIBE_HEADERS), None)):
        raise Invalid(f"is written by NotifyKit on mail with a topic. Remove it, or {TOPIC_HEADER}", field=own.name)
    per_job = 1 if has_links else MAX_RECIPIENTS
    named = {key: {mailbox.key: mailbox for mailbox in mailboxes_in(message, key)} for key in ("to", "cc")}
    most = MAX_STORED_BYTES // sum(map(len, email.stored_pieces())) * per_job
    if not most:
        raise TooLarge(f"The message would take over {MAX_STORED_BYTES // 2**20} MB to store")
    if len(recipients) > most:
        raise TooLarge(f"A message of this size takes at most {most} recipients at a time")
    copies = [addressed(email, recipients[at : at + per_job], named) for at in range(0, len(recipients), per_job)]
    if has_links:
        copies = [intake.drafter.with_link(copy) for copy in copies]
    return [JobRequest(CHANNEL, copy.for_job(email.size), options) for copy in copies]


def enqueue_with_key(caller: Caller, requests: Sequence[JobRequest], request_key: RequestKey | None) -> list[Receipt]:
    """Store a message that has an idempotency key. It is a repeat only if it is for the same recipients.

    Clients and relays send a long list in several transactions, and each has the same header.
    """
    everyone = {address for request in requests for address in request.message.recipients}
    digest = hashlib.sha256(" ".join([requests[0].options["idempotencyKey"], *sorted(everyone)]).encode()).hexdigest()
    with_own_keys = [
        replace(request, options=request.options | {"idempotencyKey": f"{digest}/{number}"})
        for number, request in enumerate(requests)
    ]
    with transaction.atomic():
        # The first job tries the key as it was given, which the API shares.
        receipts = enqueue(caller, [requests[0], *with_own_keys[1:]], request_key=request_key)
        if not receipts[0].duplicate or is_repeat(receipts, everyone, len(requests[0].message.recipients)):
            return receipts
        transaction.set_rollback(True)
    return enqueue(caller, with_own_keys, request_key=request_key)


def is_repeat(receipts: Sequence[Receipt], everyone: set[str], in_first_job: int) -> bool:
    """Return whether these are earlier jobs for the same people. If the first no longer says whom, its key decides."""
    earlier = set(Recipient.objects.filter(job=receipts[0].job_id, job__redacted=False).values_list("key", flat=True))
    are_the_same = earlier <= everyone and len(earlier) in (0, in_first_job)
    return are_the_same and all(receipt.duplicate for receipt in receipts)


def options_in(message: Part) -> Fields:
    known = {name.lower(): option for option, name in OPTION_HEADERS.items()}
    given: Fields = {}
    for header in message.headers:
        if header.key in known:
            option, value = known[header.key], decoded(header.value)
            given[option] = int(value) if option == "priority" and value in ("1", "5", "10") else value
        elif header.key.startswith(OWN_PREFIX) and header.key != TOPIC_HEADER.lower():
            raise Invalid(f"is not one of {', '.join(OPTION_HEADERS.values())}, {TOPIC_HEADER}", field=header.name)
    try:
        return validated(Options, given)
    except Invalid as refusal:
        raise Invalid.of(Problem(OPTION_HEADERS[each.field], each.message) for each in refusal.problems) from None


def topic_in(message: Part, tenant: Tenant) -> Topic | None:
    keys = set(map(decoded, message.values(TOPIC_HEADER.lower())))
    if not keys:
        return None
    if len(keys) > 1:
        raise Invalid("must name one topic", field=TOPIC_HEADER)
    try:
        key = validated(AudienceFields, {"topic": keys.pop()})["topic"]
    except Invalid as refusal:
        raise Invalid.of(Problem(TOPIC_HEADER, each.message) for each in refusal.problems) from None
    return topic_called(tenant, key, field=TOPIC_HEADER)


def email_in(message: Part, intake: Intake, envelope_sender: Mailbox | None) -> Email:
    """Return the email, as yet without recipients."""
    intake.routes.choose(intake.caller, {}, shared=intake.shared)
    written = sender_in(message)
    sender = intake.sender_for({"from": written or envelope_sender}, ())
    # The platform's sender is written afresh, so that no comment or second reading of the header can show another.
    keeps_sender = written and written.key == sender.key and not intake.shared
    mime = to_eight_bit(with_headers_to_send(message, None if keeps_sender else sender, intake))
    reader = Reader(message)
    for file in reader.files:
        file.content()  # Damage is better found now than by a provider.
    has_return_path = envelope_sender and written and envelope_sender.key != written.key
    return Email(
        sender=sender,
        to=(),
        reply_to=mailboxes_in(message, "reply-to")[:MAX_RECIPIENTS],
        subject=decoded(message.value("subject"))[:MAX_SUBJECT],
        text=reader.bodies.text,
        html=reader.bodies.html,
        headers=tuple((name, value) for name, value in custom_headers(message) if intake.allows_header(name)),
        return_path=intake.allowed_return_path(envelope_sender.address if envelope_sender and has_return_path else ""),
        message_id=storable(message.value("message-id"), MAX_HEADER_WORD),
        mime=mime.decode("latin-1"),
        shared=intake.shared,
    )


def sender_in(message: Part) -> Mailbox | None:
    values = [value for value in message.values("from") if value]
    if not values:
        return None
    people = people_in(values)
    if len(people) != 1 or len(message.values("from")) > 1:
        raise Invalid("must be one address. Put a name that has a comma in double quotes", field="From")
    name, address = people[0]
    try:
        return parse_mailbox(address)._replace(name=name[:MAX_NAME])
    except ValueError as error:
        raise Invalid(str(error), field="From") from None


def with_headers_to_send(message: Part, new_sender: Mailbox | None, intake: Intake) -> bytes:
    """Return the message without what recipients must not see, and with what it must have."""

    def is_kept(key: str, value: str) -> bool:
        if key in REMOVED_HEADERS or key.startswith(OWN_PREFIX) or (key == "from" and new_sender):
            return False
        return intake.allows_header(key) and (bool(value) or key not in ("date", "message-id"))

    head = [address_header("From", [new_sender])] if new_sender else []
    if not any(message.values("date")):
        head.append(f"Date: {formatdate()}\r\n".replace("-0000", "+0000").encode())
    head += [header.raw for header in message.headers if is_kept(header.key, header.value)]
    return b"".join([*head, CRLF, message.body])


def custom_headers(message: Part) -> tuple[tuple[str, str], ...]:
    """Return the headers for a provider that writes the MIME itself. It takes each name once."""
    headers: dict[str, tuple[str, str]] = {}
    for header in message.headers:
        is_own = OWN_HEADERS.fullmatch(header.name) or header.key.startswith((OWN_PREFIX, "content-", "arc-"))
        if len(headers) < MAX_HEADERS and HEADER_NAME.fullmatch(header.name) and not is_own:
            value = header.value if ASCII_HEADERS.fullmatch(header.name) else decoded(header.value)
            if value and value.replace("\t", " ").isprintable():
                headers.setdefault(header.key, (header.name, value))
    return tuple(headers.values())


def mailboxes_in(message: Part, key: str) -> tuple[Mailbox, ...]:
    people = people_in(message.values(key))[: 2 * MAX_ENVELOPE_RECIPIENTS]
    found = ((name, mailbox_or_none(address)) for name, address in people)
    return tuple(mailbox._replace(name=name[:MAX_NAME]) for name, mailbox in found if mailbox)


def mailbox_or_none(address: str) -> Mailbox | None:
    try:
        return parse_mailbox(address)
    except ValueError:
        return None


def addressed(email: Email, recipients: Sequence[Mailbox], named: Mapping[str, Mapping[str, Mailbox]]) -> Email:
    """Return the email for these recipients. The headers only say which are shown, and under what name."""
    fields: dict[str, list[Mailbox]] = {"to": [], "cc": [], "bcc": []}
    for mailbox in recipients:
        key = next((key for key, shown in named.items() if mailbox.key in shown), "bcc")
        fields[key].append(mailbox._replace(name=named[key][mailbox.key].name) if key in named else mailbox)
    return replace(email, to=tuple(fields["to"]), cc=tuple(fields["cc"]), bcc=tuple(fields["bcc"]))
