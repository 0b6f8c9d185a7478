"""What the page lists: a section for each channel, with a row for each thing that can be on or off."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from django.db.models import Q
from django.utils.translation import gettext as _

from recipients.languages import labelled_channels, locale_for_topics
from recipients.models import Topic
from recipients.page.visitors import Visitor
from recipients.preferences.choices import Kind, Switch
from recipients.topics import translated


@dataclass(frozen=True)
class Row:
    switch: Switch
    name: str
    description: str
    is_on: bool
    on_by_default: bool = True
    can_turn_on: bool = True
    required: bool = False
    deleted: bool = False


@dataclass(frozen=True)
class Section:
    label: str
    blocked: bool
    whole: Row
    topics: list[Row]
    marketing: Row

    @property
    def rows(self) -> list[Row]:
        return [self.whole, *self.topics, self.marketing]


def sections_for(visitor: Visitor, wanted: Sequence[str], named: Collection[str]) -> list[Section]:
    """Return a section for each of the visitor's channels. A deleted topic is in it only if it is `named`."""
    topics = list(Topic.objects.filter(Q(deleted_at=None) | Q(key__in=named), tenant=visitor.tenant).order_by("key"))
    locale, choices, labels = locale_for_topics(wanted, topics), visitor.choices(), labelled_channels()

    def topic_row(channel: str, topic: Topic) -> Row:
        switch = Switch(Kind.TOPIC, channel, topic.key)
        return Row(
            switch,
            translated(topic, "name", locale),
            translated(topic, "description", locale),
            is_on=topic.required or choices.get(switch, topic.on_by_default),
            on_by_default=topic.on_by_default,
            can_turn_on=topic.on_by_default or bool(visitor.subscribers),  # A yes is saved only on subscribers.
            required=topic.required,
            deleted=topic.deleted_at is not None,
        )

    def section(channel: str) -> Section:
        whole, marketing = Switch(Kind.CHANNEL, channel), Switch(Kind.MARKETING, channel)
        return Section(
            labels[channel],
            visitor.is_blocked(channel),
            Row(whole, _("All optional messages"), "", choices.get(whole, True)),
            sorted((topic_row(channel, topic) for topic in topics), key=lambda row: row.required),
            Row(marketing, _("All marketing"), _("Newsletters and offers"), choices.get(marketing, True)),
        )

    return [section(channel) for channel in visitor.channels]
