"""What a folder and a tenant held at their last pull or push. It tells which side has changed an item since."""

import json
from pathlib import Path
from typing import NamedTuple

from notifykit_client.errors import NotifyKitError
from notifykit_client.files.folder import Key, write_text
from notifykit_client.files.names import escape

FOLDER = ".notifykit"


class Synced(NamedTuple):
    revision: str  # The server's.
    digest: str  # Of the files.


Record = dict[Key, Synced]


def file_of(root: Path, tenant_id: str) -> Path:
    if (root / FOLDER).is_symlink():
        raise NotifyKitError(f"{root / FOLDER}: is a symbolic link, which is not followed")
    return root / FOLDER / f"{escape(tenant_id)}.json"


def read_record(root: Path, tenant_id: str) -> Record | None:
    """Return None if this copy of the folder has never been pulled from the tenant or pushed to it."""
    file = file_of(root, tenant_id)
    try:
        return {Key(kind, name): Synced(*synced) for kind, name, *synced in json.loads(file.read_bytes())}
    except FileNotFoundError:
        return None
    except (TypeError, ValueError):
        raise NotifyKitError(f"{file}: is damaged. Delete it, and try again") from None


def write_record(root: Path, tenant_id: str, record: Record) -> None:
    file = file_of(root, tenant_id)
    write_text(file.with_name(".gitignore"), "*\n")  # It is true only of this copy of the folder.
    write_text(file, json.dumps([[*key, *synced] for key, synced in sorted(record.items())]))
