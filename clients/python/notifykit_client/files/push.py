"""Shows how a folder differs from a tenant, has the server check it, and then applies it, all or nothing."""

import re
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import cast

from notifykit_client.client import NotifyKit
from notifykit_client.errors import ApiError, NoReply
from notifykit_client.files.folder import FOLDERS, Folder, Key, joined
from notifykit_client.files.formats import Files, digest_of, locate, to_files
from notifykit_client.files.output import Exit, counted, say, show_diff, warn
from notifykit_client.files.pull import is_starter, items_of
from notifykit_client.files.record import Record, Synced, read_record, write_record
from notifykit_client.resources.configuration import KINDS, Change, Entries, Entry, Snapshot
from notifykit_client.wire import Fields, snake

ENTRY_FIELD = re.compile(r"(\w+)\.(\d+)(?:\.definition)?\.?(.*)", re.DOTALL)
MAX_DETAILS = 100


def push(client: NotifyKit, root: Path, *, yes: bool, dry_run: bool, delete: bool, force: bool) -> Exit:
    folder = Folder(root)
    if not (folder.items or folder.problems):
        warn(f"{root} has no items to push. They go in {', '.join(FOLDERS.values())}. To fill it, pull first.")
        return Exit.FAILED
    plan = Push(client, folder, delete=delete)
    target = f"{plan.snapshot.tenant_name} at {client.transport.host}"
    say(f"Comparing {root} with {target}.")
    try:
        problems = folder.problems + plan.check()
        plan.show()
        if problems:
            more = " There may be more, which show once these are fixed." if plan.has_more_problems else ""
            warn(*problems, f"Nothing was changed, because of {counted(len(problems), 'problem')}.{more}")
            return Exit.FAILED
        if conflicts := plan.conflicts():
            warn(*conflicts)
            if not force:
                warn("Nothing was changed. Pull to get the server's changes, or push with --force to undo them.")
                return Exit.CONFLICT
        changes = counted(len(plan.changed), "change")
        if dry_run:
            say(f"A push would make {changes}. This was a dry run." if plan.changed else "Nothing to push.")
            return Exit.DONE
        if plan.changed and not (yes or confirm(f"Make {changes} in {target}?")):
            return Exit.NOT_CONFIRMED
        plan.apply()
    except ApiError as error:
        if error.status != 409:
            raise
        warn(*(line for _, line in plan.problems_in(error)))
        warn("Nothing was changed, because the server changed meanwhile. Push again.")
        return Exit.CONFLICT
    say(f"Pushed {changes}." if plan.changed else "Nothing to push.")
    return Exit.DONE


def confirm(question: str) -> bool:
    if not sys.stdin.isatty():
        warn("Nothing was changed, because there is no terminal to ask at. Add --yes to push without asking.")
        return False
    warn(f"{question} [y/N]")
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    warn("Nothing was changed.")
    return False


def last_pushed(snapshot: Snapshot) -> Record:
    """Return the server's own record, for a copy of the folder that has none, such as a fresh checkout in CI."""
    return {
        Key(kind, name): Synced(revision, digest="")
        for kind, revisions in snapshot.applied.items()
        for name, revision in revisions.items()
    }


class Push:
    """One push. Each entry carries the revision that was compared, so the server refuses it if that has passed."""

    def __init__(self, client: NotifyKit, folder: Folder, *, delete: bool) -> None:
        self.client, self.folder = client, folder
        self.snapshot = client.configuration.get()
        self.remote = items_of(self.snapshot, folder)
        record = read_record(folder.root, self.snapshot.tenant_id)
        self.since = "the last push" if record is None else "this folder's last pull or push"
        self.record = last_pushed(self.snapshot) if record is None else record
        self.has_more_problems = False
        self.entries: dict[Key, Entry] = {}
        for key, local in folder.items.items():
            self.entries[key] = {"name": key.name, "revision": self.revision_of(key)}
            if local.is_readable and self.differs(key, local.definition):
                self.entries[key]["definition"] = local.definition
        for key in sorted(self.remote.keys() - folder.items.keys()) if delete else ():
            self.entries[key] = {"name": key.name, "revision": self.revision_of(key), "delete": True}

    def revision_of(self, key: Key) -> str:
        return self.remote[key].revision if key in self.remote else ""

    def remote_files(self, key: Key) -> Files:
        return to_files(key.kind, self.remote[key].definition) if key in self.remote else {}

    def differs(self, key: Key, definition: Fields) -> bool:
        remote = self.remote.get(key)
        return remote is None or digest_of(key.kind, definition) != digest_of(key.kind, remote.definition)

    @property
    def changed(self) -> list[Key]:
        return [key for key, entry in self.entries.items() if "definition" in entry or "delete" in entry]

    def keys_of(self, kind: str) -> list[Key]:
        return [key for key in self.entries if key.kind == kind]

    def send(self, *, dry_run: bool, emptied: Collection[Key] = ()) -> dict[Key, Change]:
        """Send every entry, those in `emptied` with an empty definition. The server blames no item that names one."""
        sent = self.entries | {key: {**self.entries[key], "definition": {}} for key in emptied}
        entries = cast(Entries, {kind: [sent[key] for key in self.keys_of(kind)] for kind in KINDS})
        reply = self.client.configuration.apply(dry_run=dry_run, **entries)
        return {key: change for kind in KINDS for key, change in zip(self.keys_of(kind), reply[kind], strict=True)}

    def check(self) -> list[str]:
        """Return the server's problems. If it has none, take its spelling of each definition, for a true diff.

        A definition that the server cannot parse hides the problems of the others, so it is asked again without that.
        """
        problems: list[str] = []
        emptied = {key for key, local in self.folder.items.items() if not local.is_readable}
        while True:
            try:
                changes = self.send(dry_run=True, emptied=emptied)
            except ApiError as error:
                if error.status not in (400, 413):
                    raise
                found = list(self.problems_in(error, ignoring=emptied))
                problems += [line for _, line in found if line not in problems]
                self.has_more_problems = len(error.details) == MAX_DETAILS
                if not (faulty := {key for key, _ in found if key and "definition" in self.entries[key]}):
                    return problems
                emptied |= faulty
            else:
                self.respell({key: change for key, change in changes.items() if key not in emptied})
                return problems

    def respell(self, changes: dict[Key, Change]) -> None:
        for key, change in changes.items():
            if change.definition is None:
                continue
            if self.differs(key, change.definition):
                self.entries[key]["definition"] = change.definition
            else:
                del self.entries[key]["definition"]

    def problems_in(self, error: ApiError, ignoring: Collection[Key] = ()) -> Iterator[tuple[Key | None, str]]:
        """Yield each problem in the server's reply: its item, if it has one, and a line that starts with its file."""
        if not error.details:
            yield None, error.message
        for detail in error.details:
            if not (found := ENTRY_FIELD.fullmatch(detail["field"])):
                yield None, f"{FOLDERS.get(snake(detail['field']), detail['field'])}: {detail['message']}"
                continue
            if (key := self.keys_of(snake(found[1]))[int(found[2])]) in ignoring:
                continue
            local = self.folder.items.get(key)
            is_about_content = local and ".definition" in detail["field"]
            file, field = locate(key.kind, local.files, found[3]) if local and is_about_content else ("", found[3])
            yield key, ": ".join(filter(None, [joined(self.folder.path_of(key), file), field, detail["message"]]))

    def show(self) -> None:
        actions = {}
        for key in self.changed:
            definition = self.entries[key].get("definition")
            files = {} if definition is None else to_files(key.kind, definition)
            show_diff(self.folder.path_of(key), self.remote_files(key), files, ("server", "files"))
            actions[key] = "delete" if definition is None else "update" if key in self.remote else "create"
        for key, action in actions.items():
            say(f"{action} {self.folder.path_of(key)}")
        for key in sorted(self.remote.keys() - self.entries.keys()):
            say(f"{key.usual_path} is only on the server. Pull to get it, or push with --delete to delete it.")

    def conflicts(self) -> list[str]:
        """Return a line for each change that would undo one on the server that this folder has not seen."""
        lines = []
        for key in self.changed:
            path, synced = self.folder.path_of(key), self.record.get(key)
            if synced is None and key in self.remote and not is_starter(self.snapshot, key):
                lines.append(f"{path}: was made on the server, and did not come from this folder")
            elif synced and synced.revision != self.revision_of(key):
                what = "changed" if key in self.remote else "deleted"
                lines.append(f"{path}: was {what} on the server after {self.since}")
        return lines

    def apply(self) -> None:
        """Make the changes. Even with none, both sides note that they now agree."""
        try:
            changes = self.send(dry_run=False)
        except NoReply as error:
            raise NoReply(f"{error}. The push was applied whole or not at all: push again to see which") from None
        record = {key: synced for key, synced in self.record.items() if key in self.remote}
        for key, change in changes.items():
            if key in self.folder.items:
                record[key] = Synced(change.revision, digest_of(key.kind, self.folder.items[key].definition))
            else:
                record.pop(key, None)
        try:
            write_record(self.folder.root, self.snapshot.tenant_id, record)
        except OSError as error:  # A checkout may be read-only, and the push itself has succeeded.
            warn(f"The push could not be noted in the folder: {error}")
