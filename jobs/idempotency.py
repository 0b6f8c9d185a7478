"""Idempotency keys. A unique constraint decides between requests that race."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple, Self
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from jobs.channels import Caller
from jobs.models import IdempotencyKey
from notifykit.core.api.envelope import string_pieces
from notifykit.core.api.fields import CONTROL, UNSTORABLE
from notifykit.core.api.parsing import PIECE_BYTES, BatchItem, RawJson
from notifykit.core.db.sql import insert_new, load
from notifykit.core.errors import Conflict, Invalid

MAX_KEY_LENGTH = 255
COMPACT = json.JSONEncoder(separators=(",", ":"))
Kind = IdempotencyKey.Kind


class Receipt(NamedTuple):
    job_id: UUID
    channel: str
    duplicate: bool = False


@dataclass(frozen=True)
class RequestKey:
    """An `Idempotency-Key` header, and the request that it covers. Without `lasts`, it counts until it is purged."""

    key: str
    request_hash: str
    lasts: timedelta | None = None

    @classmethod
    def of(cls, key: str, *request: object) -> Self:
        if len(key) > MAX_KEY_LENGTH or CONTROL.search(key) or UNSTORABLE.search(key):
            raise Invalid(f"must be at most {MAX_KEY_LENGTH} printable characters", field="Idempotency-Key")
        digest = hashlib.sha256()
        for piece in json_pieces(request):
            digest.update(piece.encode())
        return cls(key, digest.hexdigest())


class Replay(Exception):
    """This request has been answered before. Raising it rolls back whatever the repeat has written."""

    def __init__(self, receipts: list[Receipt]) -> None:
        self.receipts = receipts


def refuse_replay(caller: Caller, request: RequestKey) -> None:
    """Raise `Replay` if this request has been answered, or `Conflict` if its key was used for a different one."""
    sql = 'SELECT * FROM jobs_idempotencykey WHERE tenant_id = %s AND test = %s AND kind = %s AND "key" = %s'
    for first in load(IdempotencyKey, sql, caller.tenant.id, caller.test, Kind.HEADER.value, request.key):
        if request.lasts and first.created_at < timezone.now() - request.lasts:
            with transaction.atomic():  # On SQLite, only a transaction waits its turn to write.
                IdempotencyKey.objects.filter(id=first.id).delete()
        elif first.request_hash == request.request_hash:
            raise Replay(receipts_in(first))
        else:
            message = "was already used for a different request"
            raise Conflict(message, field="Idempotency-Key", code="idempotency_conflict")


def take_request_key(caller: Caller, request: RequestKey, receipts: Sequence[Receipt]) -> None:
    """Store the key, or raise as `refuse_replay` does. This waits for any transaction that is inserting it too."""
    while not insert_new([new_row(caller, Kind.HEADER, request.key, receipts, request.request_hash)]):
        refuse_replay(caller, request)


def take_field_keys(caller: Caller, keys: Sequence[str | None], receipts: Sequence[Receipt]) -> list[Receipt]:
    """Store the keys and return the receipts. A key that was already used gets its first job's receipt."""
    firsts = {key: [receipt] for key, receipt in reversed(list(zip(keys, receipts, strict=True))) if key}
    if not firsts:
        return list(receipts)
    # In one order, so that two batches cannot deadlock. It waits for any transaction that is inserting the same key.
    rows = [new_row(caller, Kind.FIELD, key, firsts[key]) for key in sorted(firsts)]
    IdempotencyKey.objects.bulk_create(rows, ignore_conflicts=True)
    stored = {row.key: receipts_in(row)[0] for row in keys_of(caller, Kind.FIELD).filter(key__in=firsts)}
    return [
        stored[key]._replace(duplicate=True) if key and stored[key] != receipt else receipt
        for key, receipt in zip(keys, receipts, strict=True)
    ]


def json_pieces(value: object) -> Iterator[str]:
    """Yield a parsed request as compact JSON, a piece at a time. Stored hashes depend on the exact text."""
    match value:
        case BatchItem():
            yield from json_pieces(value.read())
        case RawJson():
            yield value.text
        case str() if len(value) > PIECE_BYTES:
            yield from string_pieces(value, COMPACT)
        case dict() if any(map(needs_pieces, value.values())):
            for index, (name, inner) in enumerate(value.items()):
                yield f"{',' if index else '{'}{COMPACT.encode(name)}:"
                yield from json_pieces(inner)
            yield "}"
        case tuple() | [BatchItem(), *_]:
            for index, inner in enumerate(value):
                yield "," if index else "["
                yield from json_pieces(inner)
            yield "]"
        case _:
            yield COMPACT.encode(value)


def needs_pieces(value: object) -> bool:
    return isinstance(value, RawJson | list) or (isinstance(value, str) and len(value) > PIECE_BYTES)


def new_row(
    caller: Caller, kind: IdempotencyKey.Kind, key: str, receipts: Sequence[Receipt], request_hash: str = ""
) -> IdempotencyKey:
    stored = [(job_id.hex, channel, duplicate) for job_id, channel, duplicate in receipts]
    row = IdempotencyKey(tenant_id=caller.tenant.id, test=caller.test, kind=kind.value, key=key, receipts=stored)
    row.request_hash = request_hash
    return row


def keys_of(caller: Caller, kind: str) -> QuerySet[IdempotencyKey]:
    return IdempotencyKey.objects.filter(tenant=caller.tenant, test=caller.test, kind=kind)


def receipts_in(row: IdempotencyKey) -> list[Receipt]:
    return [Receipt(UUID(job_id), channel, duplicate) for job_id, channel, duplicate in row.receipts]
