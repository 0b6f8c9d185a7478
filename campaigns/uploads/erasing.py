import json
from collections.abc import Iterator

from django.db import transaction

from campaigns.models.uploads import StagedRow, Upload
from campaigns.uploads.queuing import discard, queue
from notifykit.core.batches import batches_of_ids, delete_in_batches
from operations.kinds import Run, Steps
from providers.erasure.history import erase_from_jobs
from providers.erasure.person import Person


def erase_from_uploads(person: Person) -> Iterator[None]:
    uploads = Upload.objects.filter(tenant=person.tenant)
    with transaction.atomic():
        StagedRow.objects.filter(upload__in=uploads, email=person.key).delete()
    for upload in list(uploads.filter(state=Upload.State.STAGED)):
        if (yield from mentions(upload, person)):
            discard(upload)
    for upload_id in list(uploads.filter(state=Upload.State.ACCEPTED).values_list("id", flat=True)):
        yield from queue(upload_id)
    yield from delete_in_batches(StagedRow.objects.filter(upload__in=uploads.filter(state=Upload.State.CLOSED)))
    # Rows may have become jobs since the jobs were searched.
    if uploads.filter(accepted_at__isnull=False, touched_at__gte=person.asked_at).exists():
        yield from erase_from_jobs(person, Run(person.tenant, {}))


def mentions(upload: Upload, person: Person) -> Steps[bool]:
    if person.is_in(json.dumps(upload.report, ensure_ascii=False)):
        return True
    for ids in batches_of_ids(upload.rows.all()):
        if any(person.is_in(bytes(body)) for body in upload.rows.filter(pk__in=ids).values_list("body", flat=True)):
            return True
        yield
    return False
