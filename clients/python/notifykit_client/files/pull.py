"""Brings a tenant's changes into a folder, and keeps the folder's own."""

from pathlib import Path
from typing import cast

from notifykit_client.client import NotifyKit
from notifykit_client.errors import ApiError
from notifykit_client.files.folder import Folder, Key
from notifykit_client.files.formats import digest_of, to_files
from notifykit_client.files.output import Exit, counted, say, show_diff, warn
from notifykit_client.files.record import Record, Synced, read_record, write_record
from notifykit_client.resources.configuration import KINDS, Entries, Entry, Item, Snapshot
from notifykit_client.wire import Fields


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
    same = find_same(client, folder, remote, record)
    kept, conflicts = find_local_edits(folder, snapshot, record, same)
    if conflicts and not force:
        for key in conflicts:
            theirs = to_files(key.kind, remote[key].definition) if key in remote else {}
            show_diff(
                folder.path_of(key), to_files(key.kind, folder.items[key].definition), theirs, ("files", "server")
            )
        warn(*(f"{folder.path_of(key)}: {reason}" for key, reason in conflicts.items()))
        warn("Nothing was changed. Commit your files, and pull with --force to replace these with the server's.")
        return Exit.CONFLICT

    changes = take_changes(folder, remote, same.union(kept))
    definitions = {key: (folder.items[key] if key in same else item).definition for key, item in remote.items()}
    synced = {key: Synced(item.revision, digest_of(key.kind, definitions[key])) for key, item in remote.items()}
    write_record(root, snapshot.tenant_id, synced | {key: record[key] for key in kept if key in record})
    for key in kept:
        say(f"kept    {folder.path_of(key)}: {'edited here' if key in remote else 'is not on the server'}")
    if snapshot.starter_layout and Key("layouts", snapshot.starter_layout) not in remote:
        say(f"skipped layouts/{snapshot.starter_layout}: until it is edited, each tenant has its own")
    say(f"Pulled {counted(changes, 'change')}." if changes else "Nothing to pull.")
    return Exit.DONE


def find_same(client: NotifyKit, folder: Folder, remote: dict[Key, Item], record: Record) -> set[Key]:
    """Return the items whose files mean what the server has, though they may be spelt as a person would."""
    same, unsure = set(), []
    for key in sorted(folder.items.keys() & remote.keys()):
        digest, synced = digest_of(key.kind, folder.items[key].definition), record.get(key)
        if digest == digest_of(key.kind, remote[key].definition) or synced == (remote[key].revision, digest):
            same.add(key)
        elif not (synced and digest == synced.digest):
            unsure.append(key)
    revisions = revisions_of(client, {key: folder.items[key].definition for key in unsure})
    return same | {key for key, revision in revisions.items() if revision == remote[key].revision}


def revisions_of(client: NotifyKit, definitions: dict[Key, Fields]) -> dict[Key, str]:
    """Return the revision that the server would give each definition, leaving out those that it rejects."""
    if not definitions:
        return {}
    entries: dict[str, list[Entry]] = {kind: [] for kind in KINDS}
    for key, definition in definitions.items():
        entries[key.kind].append({"name": key.name, "definition": definition})
    try:
        reply = client.configuration.apply(dry_run=True, **cast(Entries, entries))
    except ApiError as error:
        if error.status not in (400, 413):
            raise
        if len(definitions) == 1:
            return {}
        items = list(definitions.items())  # One bad definition fails them all, so ask about each half.
        middle = len(items) // 2
        return revisions_of(client, dict(items[:middle])) | revisions_of(client, dict(items[middle:]))
    return {Key(kind, change.name): change.revision for kind in KINDS for change in reply[kind]}


def find_local_edits(
    folder: Folder, snapshot: Snapshot, record: Record, same: set[Key]
) -> tuple[list[Key], dict[Key, str]]:
    """Return the items that only the folder has changed, and with a reason each, those that both sides may have."""
    kept, conflicts = [], {}
    for key, local in folder.items.items():
        item, synced = snapshot.items[key.kind].get(key.name), record.get(key)
        if key in same or (synced and synced.digest == digest_of(key.kind, local.definition)):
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


def take_changes(folder: Folder, remote: dict[Key, Item], kept: set[Key]) -> int:
    """Make every item but the `kept` ones as the server has it, and return how many that changed."""
    gone = sorted(folder.items.keys() - remote.keys() - kept)
    for key in gone:
        say(f"removed {folder.path_of(key)}")
        folder.remove(key)
    # Of names that differ only in case, the one in lower case goes first, and so gets the plain file name.
    for key in sorted(remote.keys() - kept, key=lambda key: (key.kind, key.name.swapcase())):
        action = "updated" if key in folder.items else "added  "
        folder.write(key, remote[key].definition)
        say(f"{action} {folder.path_of(key)}")
    return len(gone) + len(remote.keys() - kept)
