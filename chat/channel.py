"""The chat channel, as the engine and the dashboard see it. A room's name is both its address and its destination."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from uuid import UUID

from chat.intake import Chat, ChatFields, to_message, with_plain_line_breaks
from chat.refusals import count_refusals, is_at_discord, wait_for_discord
from chat.services import ROOM_GONE, SERVICES, service_at
from content.composing import Composer
from jobs.channels import Allowlist, Caller, Delivery, Message
from jobs.excerpts import MASK
from jobs.outcomes import Accepted, AttemptResult, Call, Event, Failure, Outcome, Rejected, TryLater
from notifykit.core.api.fields import Fields
from notifykit.core.net.guard import parse_url
from notifykit.core.rates import Rate
from recipients.channel import Parcel, PersonalChannel
from recipients.subscribers.rooms import host_and_port, normalize_room
from recipients.suppressions.lists import Entry, Reason, suppress_reported
from tenants.models import Tenant

TEST_HOST = "notifykit.test"
TEST_FAILURES: dict[str, Outcome] = {
    "/gone": Rejected(ROOM_GONE, "The test room is gone. A real one would now be suppressed"),
    "/fail": Rejected("http_400", "The test room refuses every message"),
    "/outage": TryLater("http_503", "The test room is always down"),
    "/retry": TryLater("http_500", "The test room fails the first attempt"),
}


class ChatChannel(PersonalChannel[Chat, Parcel[Chat]]):
    name = "chat"
    label = "Chat"
    address_label = "Room name or webhook URL"
    schema = ChatFields
    message_class = Chat
    event_types = ("failed",)
    detail_template = "chat/detail.html"
    subscriber_column = "chat_room"
    obeys_quiet_hours = True
    has_written_addresses = False
    has_shared_addresses = True

    def validator(self, caller: Caller) -> Callable[[Fields], Message]:
        return partial(to_message, Composer(caller, self.name))

    def prepare(self, tenant: Tenant, deliveries: Sequence[Delivery]) -> list[Parcel[Chat]]:
        parcels = self.screened(tenant, deliveries)
        rooms = {parcel.message.room for parcel in parcels if parcel.will_leave and is_at_discord(parcel.message.room)}
        if not (rooms and (wait := wait_for_discord(tenant.id))):
            return parcels
        return [
            replace(each, hold=wait) if each.will_leave and each.message.room in rooms else each for each in parcels
        ]

    def deliver(self, parcel: Parcel[Chat]) -> AttemptResult:
        chat = parcel.message
        return result_of(SERVICES[chat.service].post(parcel.delivery.secret.decode(), chat.text), chat.room)

    def simulate_delivery(self, parcel: Parcel[Chat]) -> AttemptResult:
        target = parse_url(parcel.delivery.secret.decode())
        if target.origin.host != TEST_HOST or (target.path == "/retry" and parcel.delivery.tried_before):
            return AttemptResult(Accepted())
        return result_of(Call(TEST_FAILURES.get(target.path, Accepted())), parcel.message.room)

    def record(self, tenant: Tenant, sent: Sequence[tuple[Parcel[Chat], AttemptResult]]) -> None:
        """Count Discord's refusals, and suppress the rooms that are gone."""
        at_discord = (result for parcel, result in sent if is_at_discord(parcel.message.room))
        count_refusals(tenant.id, (call for result in at_discord for call in result.calls))
        if gone := [parcel for parcel, result in sent if is_gone(result.outcome)]:
            reports = [(parcel.delivery.job_id, Entry(parcel.message.room, Reason.HARD_BOUNCE)) for parcel in gone]
            suppress_reported(tenant.id, self.name, reports)

    def rate_limit(self, destination: str) -> Rate | None:
        """Return the service's rate for a room on its own hosts. Any other host's is learnt from its 429s."""
        service = service_at(host_and_port(destination)[0])
        return service.rate if service else None

    def listed_among(self, tenant_id: UUID, targets: Collection[str], allowlist: Allowlist) -> set[str]:
        def is_listed(room: str) -> bool:
            host, port = host_and_port(room)
            return not allowlist.isdisjoint((room, host, f"{host}:{port}"))

        return set(filter(is_listed, targets))

    def describe(self, body: bytes, private: bytes) -> Fields:
        chat = Chat.from_bytes(body)
        return {"url": MASK, "room": chat.room, "service": chat.service, "text": chat.text, **chat.audience}

    def describe_parts(self, parts: Fields) -> Fields:
        text = with_plain_line_breaks(parts.get("text", ""))
        too_long = (each for each in SERVICES.values() if len(text) > each.max_size or each.size(text) > each.max_size)
        return {"tooLongFor": [service.name for service in too_long]}

    def normalize_address(self, text: str) -> str:
        return normalize_room(text)

    def destination_named(self, text: str, tenant_id: UUID | None) -> str | None:
        return self.address_in(text)


def result_of(call: Call, room: str) -> AttemptResult:
    outcome = call.outcome
    if isinstance(outcome, Failure) and is_gone(outcome):
        return AttemptResult(outcome, (call,), (Event("failed", room, f"gone/{room}", outcome.reason),))
    return AttemptResult(outcome, (call,))


def is_gone(outcome: Outcome) -> bool:
    return isinstance(outcome, Failure) and outcome.code == ROOM_GONE
