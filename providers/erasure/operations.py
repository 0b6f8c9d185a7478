"""Erase a person from operations: their input, their checkpoints, and their results and errors."""

import json
from collections.abc import Iterator
from typing import Any

from django.db import transaction

from notifykit.core.errors import Conflict
from operations.models import Operation
from operations.storing import fail, read_input, seal, unseal
from providers.erasure.person import Person

KIND = "erasure"
STOPPED = "It was stopped, because it mentioned a person who has since been erased. Start it again without them"


def erase_from_operations(person: Person) -> Iterator[None]:
    """An erasure's own input is left: it is needed to finish that erasure, and is dropped then."""
    operations = Operation.objects.filter(tenant=person.tenant).exclude(kind=KIND)
    for operation_id in list(operations.values_list("id", flat=True)):
        # Searched before the lock is taken, because a file can be large.
        if operation := operations.filter(id=operation_id).first():
            fields, file = read_input(operation)
            in_input = mentions(fields, person) or person.is_in(file)
            if in_input or mentions(unseal(operation), person):
                erase_from(operation, person, in_input=in_input)
        yield


@transaction.atomic
def erase_from(found: Operation, person: Person, *, in_input: bool) -> None:
    operation = Operation.objects.select_for_update().filter(id=found.id).first()
    if operation is None:
        return
    if in_input and hasattr(operation, "input"):
        fail(operation, Conflict(STOPPED, code="erased"), unseal(operation))
    else:
        # Without its lease, a worker cannot write back the checkpoint that it has in memory.
        operation.sealed, operation.lease = seal(operation, without(unseal(operation), person)), None
        operation.save(update_fields=["sealed", "lease"])


def mentions(document: Any, person: Person) -> bool:
    return person.is_in(json.dumps(document, ensure_ascii=False))


def without(document: Any, person: Person) -> Any:
    """Return the document without the address. A preview that has it goes whole, as a message's content does."""
    match document:
        case str():
            return person.removed_from(document)
        case list():
            return [without(item, person) for item in document]
        case dict():
            return {
                name: None if name == "preview" and mentions(value, person) else without(value, person)
                for name, value in document.items()
            }
        case _:
            return document
