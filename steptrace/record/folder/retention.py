"""Holds each hook to its own limits. A file that another hook still keeps, or that no hook owns, is never deleted."""

import hashlib
import posixpath
from typing import Dict, Iterable, NamedTuple, Optional

from steptrace.record import layout
from steptrace.record.folder.inventory import Inventory
from steptrace.record.manifest import StepEntry

_BLOCK_BYTES = 4096


class Owner(NamedTuple):
    """A hook, known by its settings, so that it finds its own files again when its job resumes."""

    settings: str
    keep_last: Optional[int]
    max_bytes: Optional[int]

    @property
    def description(self) -> str:
        return f"{self.settings}, keep_last={self.keep_last}, max_bytes={self.max_bytes}"

    @property
    def key(self) -> str:
        return hashlib.sha1(self.description.encode(errors="replace")).hexdigest()[:8]


def make_room(inventory: Inventory, owner: Owner, sizes: Iterable[int]) -> bool:
    """Lets the owner's oldest steps go until one with files of these sizes is within its limits. False if none is."""
    manifest, key = inventory.manifest, owner.key
    kept, used = 1, _BLOCK_BYTES + _on_disk(sizes)  # The folder's own entries take room too.
    if used > (owner.max_bytes or used):
        return False
    graph_folders = {entry.graph_in for entry in manifest.entries()}
    for entry in reversed(manifest.entries()):
        if key in entry.owners:
            files = _files_of(entry, key)
            kept, used = kept + bool(files), used + _on_disk(files.values())
            if kept > (owner.keep_last or kept) or used > (owner.max_bytes or used):
                del entry.owners[key]
                for path in set(files).difference(*(_files_of(entry, other) for other in entry.owners)):
                    inventory.remove_written(path, entry.files.pop(path))
                manifest.pruned_steps += not entry.files
    manifest.drop_empty_entries()
    for folder in graph_folders - {"", *(entry.graph_in for entry in manifest.entries())}:
        for name in layout.GRAPH_FILES:
            inventory.remove(f"{folder}/{name}")
    return True


def _on_disk(sizes: Iterable[int]) -> int:
    return sum(size + -size % _BLOCK_BYTES for size in sizes)


def _files_of(entry: StepEntry, key: str) -> Dict[str, int]:
    return {path: size for path, size in entry.files.items() if posixpath.basename(path) in entry.owners[key]}
