"""Reads a tenant's configuration, a page at a time."""

from collections.abc import Iterator
from datetime import timedelta

from configuration.kinds import KINDS, Kind, revision_of
from configuration.models import Applied
from content.models import Layout
from content.starter import STARTER_NAME, starter_parts
from notifykit.core.api.envelope import to_json
from notifykit.core.api.fields import Fields
from notifykit.core.errors import Invalid
from tenants.models import Tenant

PAGE_BYTES = 2 * 2**20  # A page ends with the item that passes this.
SETUP_TIME = timedelta(minutes=1)

Revisions = dict[str, dict[str, str]]  # By kind, and then by name.


def read_page(tenant: Tenant, after: str) -> Fields:
    """Return the items that follow `after`, which is empty or the `next` of the page before."""
    page: Fields = {kind.field: [] for kind in KINDS}
    size = 0
    for kind, name, definition in items_after(tenant, after):
        page[kind.field].append({"name": name, "revision": revision_of(definition), "definition": definition})
        if (size := size + len(to_json(definition))) > PAGE_BYTES:
            return page | {"next": f"{kind.field}/{name}"}
    return page | {"next": None}


def items_after(tenant: Tenant, after: str) -> Iterator[tuple[Kind, str, Fields]]:
    fields = [kind.field for kind in KINDS]
    first, _, last_name = (after or fields[0]).partition("/")
    if first not in fields:
        raise Invalid("must be the next of an earlier page", field="after")
    for kind in KINDS[fields.index(first) :]:
        rows = kind.rows(tenant).filter(**{f"{kind.name_column}__gt": last_name if kind.field == first else ""})
        for row in rows.iterator(chunk_size=10):
            yield kind, kind.name_of(row), kind.definition_of(row)


def applied_revisions(tenant: Tenant) -> Revisions:
    stored = Applied.objects.filter(tenant=tenant).values_list("revisions", flat=True).first() or {}
    return {kind.field: stored.get(kind.field, {}) for kind in KINDS}


def unedited_starter(tenant: Tenant) -> str | None:
    """Return the name of the layout that the tenant started with, unless that has been edited or deleted.

    Its header has the name that the tenant had then, which is not recorded, so any name is accepted there.
    """
    first = Layout.objects.filter(tenant=tenant, name=STARTER_NAME).order_by("created_at").first()
    # Old versions are purged, so the oldest row is not always the one that was made with the tenant.
    if first is None or first.retired_at or first.created_at > tenant.created_at + SETUP_TIME:
        return None
    starter = starter_parts(Tenant(name="\0"))
    before, _, after = starter["html"].partition("\0")
    is_same = first.html.startswith(before) and first.html.endswith(after) and first.text == starter["text"]
    return STARTER_NAME if is_same and not first.locales else None
