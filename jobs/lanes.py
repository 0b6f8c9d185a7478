from typing import NamedTuple
from uuid import UUID

from jobs.options import Priority
from tenants.tenants import PLATFORM_ID

PLATFORM_QUEUE = "platform"


class Lane(NamedTuple):
    """A tenant's jobs of one channel and one priority."""

    tenant_id: UUID
    channel: str
    priority: int

    @property
    def queue(self) -> str:
        return PLATFORM_QUEUE if self.tenant_id == PLATFORM_ID else queue_for(self.channel, self.priority)


def queue_for(channel: str, priority: int) -> str:
    return f"{channel}.{Priority(priority).name.lower()}"


def lanes_of(tenant_id: UUID, channel: str) -> list[Lane]:
    return [Lane(tenant_id, channel, priority) for priority in Priority.values]
