"""The preference page. It has no login and no cookies: the token in its URL is the proof."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import path
from django.utils import translation
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from jobs.channels import CHANNELS
from notifykit.core.api.fields import Fields, validated
from notifykit.core.db.outages import is_outage, log_outage
from notifykit.core.errors import Invalid, NotFound, Outdated, RateLimited
from notifykit.core.ids import new_id, parse_id
from notifykit.core.logging import note_tenant
from recipients.keys import KEY
from recipients.languages import labelled_channels, language_for, wanted_locales
from recipients.models import Subscriber
from recipients.page.actions import say_no, say_yes, set_quiet_hours
from recipients.page.rows import Row, sections_for
from recipients.page.visitors import LinkVisitor, SubscriberVisitor, Visitor
from recipients.preferences.choices import Kind, Source, Switch
from recipients.preferences.fields import QuietHoursFields
from recipients.preferences.people import QuietHours, quiet_hours_of
from recipients.preferences.reach import Obstacle
from recipients.tokens import FOR_PAGE, Grant, read_grant, subscriber_with
from recipients.unsubscribe import read_token
from tenants.models import Tenant

HEADERS = {"Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"}
BUTTONS = ("off", "on", "quiet")

logger = logging.getLogger(__name__)


class Result(NamedTuple):
    """What came of a POST. `value` is what was asked of `switch`, which the page confirms only if it is so."""

    switch: Switch | None = None
    value: bool = False
    message: str = ""
    status: int = 200


@csrf_exempt  # Another site cannot know the token, and mailbox providers post without cookies.
@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def preference_page(request: HttpRequest, token: str) -> HttpResponse:
    """Show the page, and act on a POST. Only that acts, because scanners follow every link in a mail."""
    form = request.POST
    try:
        response = respond(request, token, form)
    except Exception as error:  # The usual error page has our name on it, and is in English.
        if is_outage(error):
            log_outage(error)
        else:
            logger.exception("Unexpected error on the preference page")
        response = closed(request, "failed", 503 if is_outage(error) else 500)
    for name, value in HEADERS.items():
        response[name] = value
    return response


def respond(request: HttpRequest, token: str, form: QueryDict) -> HttpResponse:
    found = read_token(token)
    if (proof := found[0] if found else read_grant(token, FOR_PAGE)) is None:
        return closed(request, "unknown", 404)
    note_tenant(proof.tenant_id)
    tenant = Tenant.objects.get(id=proof.tenant_id)
    if tenant.deleted_at:  # It will never send again, so a "no" has what it asked for.
        return closed(request, "deleted", 200 if request.method == "POST" else 410)
    if found:
        return serve(request, LinkVisitor(tenant, *found), form)
    if isinstance(proof, Grant) and (subscriber := subscriber_with(proof)):
        with suppress(NotFound):  # They may be erased at this very moment.
            return serve(request, SubscriberVisitor(subscriber), form)
    return closed(request, "expired", 410, tenant)


def closed(request: HttpRequest, reason: str, status: int, tenant: Tenant | None = None) -> HttpResponse:
    with translation.override(language_for(wanted_locales(request))):
        return render(request, "recipients/closed.html", {"reason": reason, "tenant": tenant}, status=status)


def serve(request: HttpRequest, visitor: Visitor, form: QueryDict) -> HttpResponse:
    wanted = wanted_locales(request, visitor.locale)
    with translation.override(language_for(wanted)):
        result = act(visitor, form) if request.method == "POST" else Result()
        return render(request, "recipients/preferences.html", context_of(visitor, wanted, result), status=result.status)


def act(visitor: Visitor, form: QueryDict) -> Result:
    try:
        if visitor.link_switch and ("List-Unsubscribe" in form or form.keys().isdisjoint([*BUTTONS, "opened"])):
            say_no(visitor, visitor.link_switch, Source.ONE_CLICK)
            return Result(visitor.link_switch)
        return press_button(visitor, form, parse_id(form.get("opened", "")))
    except Outdated:
        return Result(message=_("Nothing was changed, because the page was out of date. Here it is again."), status=409)
    except RateLimited:
        message = _("You have made many changes today. You can still turn things off. For the rest, try tomorrow.")
        return Result(message=message, status=429)


def press_button(visitor: Visitor, form: QueryDict, opened: UUID | None) -> Result:
    if row := row_called(visitor, form.get("off", "")):
        # A link speaks for an address, and only a subscriber can turn off a whole channel.
        if row.switch.kind != Kind.CHANNEL or visitor.subscriber:
            say_no(visitor, row.switch, Source.PAGE, opened)
            return Result(row.switch)
    elif opened and (row := row_called(visitor, form.get("on", ""))) and row.can_turn_on:
        say_yes(visitor, row.switch, opened, on_by_default=row.on_by_default)
        return Result(row.switch, value=True)
    elif opened and visitor.subscriber and "quiet" in form:
        return change_quiet_hours(visitor, visitor.subscriber, form, opened)
    raise Outdated("The page has no such button")


def row_called(visitor: Visitor, key: str) -> Row | None:
    """Return the row that a button names. Its topic may have been deleted since the page was opened."""
    if not key:
        return None
    topic = key.rpartition("/")[2]
    sections = sections_for(visitor, [], [topic] if KEY.fullmatch(topic) else [])
    return next((row for section in sections for row in section.rows if row.switch.key == key), None)


def change_quiet_hours(visitor: Visitor, subscriber: Subscriber, form: QueryDict, opened: UUID) -> Result:
    times, hours = {name: form.get(name, "") for name in ("from", "to")}, None
    if form["quiet"] != "remove" and any(times.values()):
        try:
            fields = validated(QuietHoursFields, times)
        except Invalid:
            return Result(message=_("Quiet hours need two different times, such as 22:00 and 07:00."), status=400)
        hours = QuietHours(fields["from"], fields["to"])
    set_quiet_hours(visitor, subscriber, hours, opened)
    return Result(message=_("Your quiet hours are saved.") if hours else _("You have no quiet hours now."))


def context_of(visitor: Visitor, wanted: Sequence[str], result: Result) -> Fields:
    opened = new_id()  # Before anything is read, so that a change which the page misses is later than this.
    named = [switch.topic for switch in (visitor.link_switch, result.switch) if switch]
    sections = sections_for(visitor, wanted, named)
    rows = {row.switch: row for section in sections for row in section.rows}
    asked = rows.get(result.switch) if result.switch else None
    obstacles, labels = visitor.obstacles(), labelled_channels()
    offered = [channel for channel in visitor.channels if channel not in obstacles]
    held = [channel for channel in offered if CHANNELS[channel].obeys_quiet_hours]
    return {
        "tenant": visitor.tenant,
        "visitor": visitor,
        "opened": opened,
        "sections": [section for section in sections if section.whole.switch.channel in offered],
        "unreachable": [labels[name] for name in visitor.channels if obstacles.get(name) == Obstacle.NO_ADDRESS],
        "lead": rows.get(visitor.link_switch) if visitor.link_switch else None,
        "result": result,
        "asked": asked,
        "asked_name": asked and full_name(asked, offered),
        "changed": asked if asked and asked.is_on == result.value and not visitor.test else None,
        "quiet_channels": [labels[channel] for channel in held] if visitor.subscriber else [],
        "quiet_hours": visitor.subscriber and quiet_hours_of(visitor.subscriber),
    }


def full_name(row: Row, offered: Sequence[str]) -> str:
    """Return a row's name, with its channel if the page has several."""
    return f"{row.name} ({labelled_channels()[row.switch.channel]})" if len(offered) > 1 else row.name


urlpatterns = [path("u/<str:token>", preference_page, name="preference_page")]
