"""What the page's buttons do. Each changes one thing, so a form never overwrites what the person left alone.

A form carries `opened`, an id that is made with its page and sorts by time, as the ids of recorded changes do. A "no"
is always taken. Anything else is refused if its subject has changed since `opened`, which also makes it act once.
"""

from datetime import timedelta
from uuid import UUID

from django.core.cache import cache
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from notifykit.core.errors import Outdated, RateLimited
from notifykit.core.ids import first_id_at, new_id
from recipients.models import HashKey, Subscriber
from recipients.page.visitors import Visitor
from recipients.preferences.choices import FORM_LIFE, VALUES, Kind, Source, Switch, is_no_repeated_since
from recipients.preferences.people import QuietHours, quiet_hours_of, save_quiet_hours

SENT_FORM_SECONDS = 30 * 86_400
MAX_YESES_A_DAY = 100  # This bounds the noes too, because one is recorded only if its switch was on.
QUIET_HOURS = Switch(Kind.QUIET_HOURS, "")


@transaction.atomic
def say_no(visitor: Visitor, switch: Switch, source: str, opened: UUID | None = None) -> None:
    """Turn a switch off, unless this very form has done so before. A mailbox's click has no form, and always acts."""
    if visitor.test:
        visitor.turn_off(switch, source)
        return
    take_turn(visitor)
    form_key = f"preference-form:{visitor.pseudonym(switch.channel)}:{switch.key}:{opened}"
    if opened and cache.has_key(form_key):
        return
    started = new_id()
    visitor.turn_off(switch, source)
    if opened and is_recorded_since(visitor, switch, started):
        cache.set(form_key, True, SENT_FORM_SECONDS)


@transaction.atomic
def say_yes(visitor: Visitor, switch: Switch, opened: UUID, *, on_by_default: bool) -> None:
    """Turn a switch on, unless it is. Raises `Outdated` or `RateLimited`."""
    if visitor.test:
        return
    take_turn(visitor)
    visitor.lock()
    if not visitor.choices().get(switch, on_by_default):
        check_may_change(visitor, switch, opened)
        visitor.turn_on(switch)


@transaction.atomic
def set_quiet_hours(visitor: Visitor, subscriber: Subscriber, hours: QuietHours | None, opened: UUID) -> None:
    """Set or remove quiet hours. Raises `Outdated` or `RateLimited`."""
    visitor.lock()
    if hours != quiet_hours_of(subscriber):
        check_may_change(visitor, QUIET_HOURS, opened)
        save_quiet_hours(subscriber, hours, Source.PAGE)


def take_turn(visitor: Visitor) -> None:
    """Wait for the tenant's other visitors to finish. An address that no subscriber has offers no row to lock."""
    HashKey.objects.select_for_update(no_key=True).filter(tenant=visitor.tenant).first()


def check_may_change(visitor: Visitor, switch: Switch, opened: UUID) -> None:
    now = timezone.now()
    people: list[UUID | str] = [subscriber.id for subscriber in visitor.subscribers]
    is_overruled = is_no_repeated_since([*people, visitor.pseudonym(switch.channel)], switch, opened)
    if opened < first_id_at(now - FORM_LIFE) or is_overruled or is_recorded_since(visitor, switch, opened):
        raise Outdated("The form is older than the last change")
    today = visitor.changes().filter(source=Source.PAGE, created_at__gt=now - timedelta(days=1))
    yeses = today.filter(Q(value=VALUES[True]) | Q(kind=Kind.QUIET_HOURS))
    # One yes leaves a record for each subscriber at the address, all with the same time.
    if yeses.values("created_at").distinct().count() >= MAX_YESES_A_DAY:
        raise RateLimited("Too many changes in a day")


def is_recorded_since(visitor: Visitor, switch: Switch, since: UUID) -> bool:
    return visitor.changes().filter(**switch._asdict(), id__gt=since).exists()
