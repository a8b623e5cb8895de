"""Keeps a run folder's files and its manifest in step: adding, setting aside and pruning."""

import contextlib
import hashlib
import itertools
import os
from typing import Callable, Dict, Iterable, List, Optional

from steptrace.formats import layout
from steptrace.formats.manifest import Entry, Manifest
from steptrace.formats.storage import PARTIAL, Content, Storage

_GRAPH_FILES = (layout.GRAPH, layout.TRACEBACKS, layout.GIN_CONFIG)


def _kind(path: str) -> str:
    return os.path.basename(path).partition("-")[0]


class Shelf:
    def __init__(self, path: str, storage: Storage, manifest: Manifest) -> None:
        self.path, self.storage, self.manifest = path, storage, manifest
        self._unlisted: Dict[int, List[str]] = {}

    def full(self, name: str) -> str:
        return os.path.join(self.path, name)

    def write(self, name: str, content: Content) -> int:
        return self.storage.write(self.full(name), content)

    def take_stock(self) -> List[int]:
        """Matches the manifest to the files that are there. Returns the steps whose files have gone."""
        names = set(self.storage.names(self.path))
        listed = {name for entry in self.manifest.steps for name in entry["files"]}
        self._unlisted = {}
        for name in sorted(names - listed):
            parsed = layout.parse_step_file(name)
            if parsed:
                self._unlisted.setdefault(parsed[1], []).append(name)
            elif PARTIAL.fullmatch(name) and "://" not in self.path:
                self._remove(name)
        for entry in self.manifest.steps:
            entry["files"] = {name: size for name, size in entry["files"].items() if name in names}
        gone = [entry["step"] for entry in self.manifest.steps if not entry["files"]]
        self.manifest.steps = [entry for entry in self.manifest.steps if entry["files"]]
        self.manifest.earlier = [e for e in self.manifest.earlier if all(n.split("/")[0] in names for n in e["files"])]
        if layout.GRAPH not in names:
            self.manifest.header.pop("graph_sha1", None)
        return gone

    def adopt_unlisted(self) -> None:
        """Lists the files that a killed job wrote after its last manifest."""
        for step, names in sorted(self._unlisted.items()):
            self.manifest.steps.append({"step": step, "files": {n: self.storage.size(self.full(n)) for n in names}})
        self._unlisted = {}

    def add(self, entry: Entry, files: Dict[str, Callable[[], Content]]) -> None:
        """Writes a step's files, after moving any earlier trace of that step out of their way."""
        self._set_aside(entry["step"])
        entry["files"] = {}
        try:
            for name, render in files.items():
                entry["files"][name] = self.write(name, render())
        finally:
            if entry["files"]:
                self.manifest.steps.append(entry)
        self.manifest.missed = [missed for missed in self.manifest.missed if missed.get("step") != entry["step"]]

    def store_graph(self, graph: bytes, tracebacks: Callable[[], str], grown: bool) -> None:
        """If an earlier job's graph differs, it moves to a subfolder that its steps then point to."""
        digest = hashlib.sha1(graph).hexdigest()
        previous = self.manifest.header.get("graph_sha1")
        if previous == digest:
            return
        users = [entry for entry in self.manifest.steps + self.manifest.earlier if "graph_in" not in entry]
        if previous and users and not grown:
            present = [name for name in _GRAPH_FILES if self.storage.exists(self.full(name))]
            folder = self._move_to_earlier(present, _GRAPH_FILES)
            for entry in users:
                entry["graph_in"] = folder
        self.write(layout.GRAPH, graph)
        self.write(layout.TRACEBACKS, tracebacks())
        self.manifest.header["graph_sha1"] = digest

    def prune(self, kinds: Iterable[str], keep_last: Optional[int], max_bytes: Optional[int]) -> None:
        """Removes the oldest files of these kinds. Other hooks' files in the folder are theirs to limit."""
        kinds = set(kinds)
        manifest = self.manifest
        kept = used = 0
        graph_folders = {entry.get("graph_in") for entry in manifest.steps + manifest.earlier}
        for entry in reversed(manifest.earlier + manifest.steps):
            files = [name for name in entry["files"] if _kind(name) in kinds]
            kept += bool(files)
            used += sum(entry["files"][name] for name in files)
            if files and (kept > (keep_last or kept) or used > (max_bytes or used)):
                for name in files:
                    self._remove(name)
                    del entry["files"][name]
                manifest.header["pruned_steps"] = manifest.header.get("pruned_steps", 0) + (not entry["files"])
        manifest.steps = [entry for entry in manifest.steps if entry["files"]]
        manifest.earlier = [entry for entry in manifest.earlier if entry["files"]]
        for folder in graph_folders - {entry.get("graph_in") for entry in manifest.steps + manifest.earlier}:
            for name in _GRAPH_FILES if layout.is_earlier(folder) else ():
                self._remove(f"{folder}/{name}")

    def _set_aside(self, step: int) -> None:
        entries = [entry for entry in self.manifest.steps if entry["step"] == step]
        names = [name for entry in entries for name in entry["files"]] + self._unlisted.pop(step, [])
        if names:
            same_step = [layout.step_file(kind, step, gzip) for kind in layout.EXTENSIONS for gzip in (False, True)]
            folder = self._move_to_earlier([name for name in names if self.storage.exists(self.full(name))], same_step)
            for entry in entries:
                entry["files"] = {f"{folder}/{name}": size for name, size in entry["files"].items()}
                self.manifest.steps.remove(entry)
                self.manifest.earlier.append(entry)

    def _move_to_earlier(self, names: List[str], rivals: Iterable[str]) -> str:
        """Into the first earlier-N that holds none of `rivals`."""
        present = set(self.storage.names(self.path))
        for number in itertools.count(1):
            folder = f"{layout.EARLIER}{number}"
            if folder not in present or set(self.storage.names(self.full(folder))).isdisjoint(rivals):
                break
        self.storage.make_folder(self.full(folder))
        for name in names:
            self.storage.move(self.full(name), self.full(f"{folder}/{name}"))
        return folder

    def _remove(self, name: str) -> None:
        if self.storage.exists(self.full(name)):
            self.storage.remove(self.full(name))
        if "/" in name:
            with contextlib.suppress(OSError):  # It still holds other files.
                self.storage.remove_folder(self.full(name.partition("/")[0]))
