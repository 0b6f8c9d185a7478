"""The channels on which a tenant can reach a subscriber, and why not the others."""

from enum import StrEnum

from jobs.monitoring.models import Tally
from recipients.channel import personal_channels
from recipients.models import DEFAULT_CHANNEL, Subscriber
from recipients.subscribers.search import all_addresses_of


class Obstacle(StrEnum):
    NOT_SET_UP = "not_set_up"
    NEVER_USED = "never_used"
    NO_ADDRESS = "no_address"


def obstacles_to(subscriber: Subscriber) -> dict[str, Obstacle]:
    """Return what keeps their tenant from them on each channel that cannot reach them.

    Email counts as set up and in use from the start, so that people can choose before the first message.
    """
    tenant, addresses, obstacles = subscriber.tenant, all_addresses_of(subscriber), {}
    used = {DEFAULT_CHANNEL, *Tally.objects.filter(tenant=tenant).values_list("channel", flat=True).distinct()}
    for name, channel in personal_channels().items():
        # Everyone has an id, so a channel that needs nothing else, such as the feed, counts only once it is used.
        needs_address = (channel.subscriber_column or channel.subscriber_relation) not in ("", "external_id")
        if name != DEFAULT_CHANNEL and not channel.is_set_up(tenant):
            obstacles[name] = Obstacle.NOT_SET_UP
        elif needs_address and name in addresses:
            continue
        elif name not in used:
            obstacles[name] = Obstacle.NEVER_USED
        elif needs_address:
            obstacles[name] = Obstacle.NO_ADDRESS
    return obstacles
