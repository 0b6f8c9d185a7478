"""Brings a tenant's changes into a folder, and keeps the folder's own."""

from pathlib import Path

from notifykit_client.client import NotifyKit
from notifykit_client.files.folder import Folder, Key
from notifykit_client.files.formats import digest_of, to_files
from notifykit_client.files.output import Exit, counted, say, show_diff, warn
from notifykit_client.files.record import Record, Synced, read_record, write_record
from notifykit_client.resources.configuration import Item, Snapshot


def is_starter(snapshot: Snapshot, key: Key) -> bool:
    return key == ("layouts", snapshot.starter_layout)


def items_of(snapshot: Snapshot, folder: Folder) -> dict[Key, Item]:
    """Return the server's items. An unedited starter layout has its tenant's name, so it stays out of the folder."""
    items = {Key(kind, name): item for kind, items in snapshot.items.items() for name, item in items.items()}
    return {key: item for key, item in items.items() if key in folder.items or not is_starter(snapshot, key)}


def pull(client: NotifyKit, root: Path, *, force: bool) -> Exit:
    snapshot = client.configuration.get()
    say(f"Pulling from {snapshot.tenant_name} at {client.transport.host}.")
    folder = Folder(root)
    remote = items_of(snapshot, folder)
    if folder.problems:
        warn(*folder.problems, "Nothing was changed. Fix or remove these, and pull again.")
        return Exit.FAILED
    record = read_record(root, snapshot.tenant_id) or {}
    kept, conflicts = find_local_edits(folder, snapshot, record)
    if conflicts and not force:
        for key in conflicts:
            theirs = to_files(key.kind, remote[key].definition) if key in remote else {}
            show_diff(
                folder.path_of(key), to_files(key.kind, folder.items[key].definition), theirs, ("files", "server")
            )
        warn(*(f"{folder.path_of(key)}: {reason}" for key, reason in conflicts.items()))
        warn("Nothing was changed. Commit your files, and pull with --force to replace these with the server's.")
        return Exit.CONFLICT

    changes = take_changes(folder, remote, kept)
    synced = {key: Synced(item.revision, digest_of(key.kind, item.definition)) for key, item in remote.items()}
    write_record(root, snapshot.tenant_id, synced | {key: record[key] for key in kept if key in record})
    for key in kept:
        say(f"kept    {folder.path_of(key)}: {'edited here' if key in remote else 'is not on the server'}")
    if snapshot.starter_layout and Key("layouts", snapshot.starter_layout) not in remote:
        say(f"skipped layouts/{snapshot.starter_layout}: until it is edited, each tenant has its own")
    say(f"Pulled {counted(changes, 'change')}." if changes else "Nothing to pull.")
    return Exit.DONE


def find_local_edits(folder: Folder, snapshot: Snapshot, record: Record) -> tuple[list[Key], dict[Key, str]]:
    """Return the items that only the folder has changed, and with a reason each, those that both sides may have."""
    kept, conflicts = [], {}
    for key, local in folder.items.items():
        item, synced = snapshot.items[key.kind].get(key.name), record.get(key)
        digest = digest_of(key.kind, local.definition)
        if (item and digest == digest_of(key.kind, item.definition)) or (synced and digest == synced.digest):
            continue
        if item is None and (synced or key.name in snapshot.applied[key.kind]):
            conflicts[key] = "was deleted on the server, and may have edits here"
        elif item is None or is_starter(snapshot, key) or (synced and item.revision == synced.revision):
            kept.append(key)
        elif synced:
            conflicts[key] = "was changed both here and on the server"
        else:
            conflicts[key] = "differs from the server's, and this copy of the folder has no record of which is newer"
    return kept, conflicts


def take_changes(folder: Folder, remote: dict[Key, Item], kept: list[Key]) -> int:
    """Make every item but the `kept` ones as the server has it, and return how many that changed."""
    gone = sorted(folder.items.keys() - remote.keys() - set(kept))
    for key in gone:
        say(f"removed {folder.path_of(key)}")
        folder.remove(key)
    changes = len(gone)
    # Of names that differ only in case, the one in lower case goes first, and so gets the plain file name.
    for key in sorted(remote.keys() - set(kept), key=lambda key: (key.kind, key.name.swapcase())):
        local, definition = folder.items.get(key), remote[key].definition
        if local is None or digest_of(key.kind, local.definition) != digest_of(key.kind, definition):
            folder.write(key, definition)
            say(f"{'updated' if local else 'added  '} {folder.path_of(key)}")
            changes += 1
    return changes
