"""Finds, reads and writes the items in a folder. It follows no link inside it, and touches no file but an item's."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from notifykit_client.files.formats import SETTINGS_FILES, BadFile, add_file, decode, to_files
from notifykit_client.files.names import escape, folded, stem_for, unescape
from notifykit_client.resources.configuration import KINDS
from notifykit_client.wire import Fields

FOLDERS = {kind: kind.replace("_", "-") for kind in KINDS}
NAME_FIELD = "$name"  # Holds a name that is too long for a file's.
MAX_FILE_BYTES = 8 * 2**20
IGNORED_FILE = re.compile(
    r".*(~|\.(bak|orig|rej|swp|tmp|md))|#.*#|readme(\.txt)?|thumbs\.db|desktop\.ini", re.IGNORECASE | re.DOTALL
)


class Key(NamedTuple):
    kind: str
    name: str

    @property
    def usual_path(self) -> str:
        return f"{FOLDERS[self.kind]}/{escape(self.name)}{suffix_of(self.kind)}"


@dataclass
class LocalItem:
    path: str  # Of its file or folder, from the root.
    files: list[str] = field(default_factory=list)  # From `path`.
    definition: Fields = field(default_factory=dict)
    is_readable: bool = True


def suffix_of(kind: str) -> str:
    return "" if kind in SETTINGS_FILES else ".json"


def joined(path: str, file: str) -> str:
    return f"{path}/{file}" if file else path


class Folder:
    """`problems` has a line for each file that cannot be read."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.items: dict[Key, LocalItem] = {}
        self.problems: list[str] = []
        for entry in sorted(root.iterdir()) if root.exists() else ():
            close = get_close_matches(entry.name.lower(), FOLDERS.values(), n=1, cutoff=0.8)
            if close and entry.name != close[0] and entry.is_dir() and not entry.name.startswith("."):
                self.problems.append(f"{entry.name}: is not a known folder. Did you mean {close[0]}?")
        for kind, name in FOLDERS.items():
            if os.path.lexists(root / name) and not self.is_link(root / name):
                for entry in self.entries_in(root / name):
                    self.read_item(kind, entry)

    def path_of(self, key: Key) -> str:
        return self.items[key].path if key in self.items else key.usual_path

    def note(self, path: Path, problem: object) -> None:
        self.problems.append(f"{path.relative_to(self.root).as_posix()}: {problem}")

    def is_link(self, path: Path) -> bool:
        """Return whether it is a link, and note that as a problem: it could lead to any file on the machine."""
        if is_link := path.is_symlink():
            self.note(path, "is a symbolic link, which is not followed")
        return is_link

    def entries_in(self, folder: Path) -> Iterator[Path]:
        for entry in sorted(folder.iterdir()):
            is_ignored = entry.name.startswith(".") or (IGNORED_FILE.fullmatch(entry.name) and not entry.is_dir())
            if not is_ignored and not self.is_link(entry):
                yield entry

    def files_under(self, folder: Path) -> Iterator[Path]:
        for entry in self.entries_in(folder):
            yield from self.files_under(entry) if entry.is_dir() else [entry]

    def read_item(self, kind: str, entry: Path) -> None:
        if kind in SETTINGS_FILES:
            if not entry.is_dir():
                return self.note(entry, "is not a folder. Each item here is a folder of files, such as body.html")
            files = [file.relative_to(entry).as_posix() for file in self.files_under(entry)]
        elif entry.suffix == ".json":
            files = [""]
        else:
            return self.note(entry, "is not a known file. Each item here is one file, whose name ends in .json")
        item = LocalItem(entry.relative_to(self.root).as_posix(), files)
        for file in files:
            try:
                add_file(kind, item.definition, file, read_text(entry / file))
            except BadFile as problem:
                item.is_readable = False
                self.note(entry / file, problem)
        key = Key(kind, str(item.definition.pop(NAME_FIELD, unescape(entry.name.removesuffix(suffix_of(kind))))))
        if files and self.items.setdefault(key, item) is not item:
            self.note(entry, f"has the same name as {self.items[key].path}")
        return None

    def write(self, key: Key, definition: Fields) -> None:
        old = self.items.get(key) or LocalItem(self.free_path(key))
        path = self.root / old.path
        if unescape(path.name.removesuffix(suffix_of(key.kind))) != key.name:
            definition = {NAME_FIELD: key.name} | definition
        files = to_files(key.kind, definition)
        for file in old.files:
            if file not in files:
                self.remove_file(path / file)
        for file, text in files.items():
            if file not in old.files or read_text(path / file) != text:
                write_text(path / file, text)
        self.items[key] = LocalItem(old.path, list(files), definition)

    def free_path(self, key: Key) -> str:
        folder, suffix = self.root / FOLDERS[key.kind], suffix_of(key.kind)
        names = {folded(entry.name): entry for entry in folder.iterdir()} if folder.exists() else {}

        def is_taken(stem: str) -> bool:
            entry = names.get(folded(stem + suffix))
            # A deleted item's folder stays if it holds another file, such as a README.
            return entry is not None and not (entry.name == stem and entry.is_dir())

        return f"{folder.name}/{stem_for(key.name, is_taken)}{suffix}"

    def remove(self, key: Key) -> None:
        item = self.items.pop(key)
        for file in item.files:
            self.remove_file(self.root / item.path / file)

    def remove_file(self, file: Path) -> None:
        """Delete a file, and the folders that this leaves empty."""
        file.unlink()
        with suppress(OSError):
            for parent in file.relative_to(self.root).parents[:-1]:
                (self.root / parent).rmdir()


def read_text(file: Path) -> str:
    if not file.is_file():
        raise BadFile("is not an ordinary file")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise BadFile(f"is larger than {MAX_FILE_BYTES // 2**20} MB")
    return decode(file.read_bytes())


def write_text(file: Path, text: str) -> None:
    """Replace a file in one step, so that an interruption never leaves half of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        unfinished.write_bytes(text.encode())
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)
