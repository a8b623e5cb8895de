"""Keeps a run folder's files and its manifest in step."""

import contextlib
import hashlib
import itertools
import os
from typing import Callable, Dict, Iterable, List

from steptrace.formats.content import Content
from steptrace.store import layout
from steptrace.store.manifest import Manifest, StepEntry
from steptrace.store.storage import PARTIAL, Storage


class Inventory:
    def __init__(self, path: str, storage: Storage, manifest: Manifest) -> None:
        self._path, self._storage, self.manifest = path, storage, manifest
        self._unlisted: Dict[int, List[str]] = {}

    def write(self, name: str, content: Content) -> int:
        self._make_folder_of(name)
        return self._storage.write(self._full(name), content)

    def remove(self, name: str) -> None:
        if self._exists(name):
            self._storage.remove(self._full(name))
        with contextlib.suppress(OSError):  # It still holds other files.
            while "/" in name:
                name = name.rpartition("/")[0]
                self._storage.remove_folder(self._full(name))

    def match_manifest_to_files(self) -> List[int]:
        """Returns the steps whose files have gone."""
        manifest, names = self.manifest, set(self._storage.names(self._path))
        self._unlisted = {}
        for name in sorted(names - {name for entry in manifest.steps for name in entry.files}):
            parsed = layout.parse_step_file(name)
            if parsed:
                self._unlisted.setdefault(parsed[1], []).append(name)
            elif PARTIAL.fullmatch(name) and "://" not in self._path:
                self.remove(name)
        for entry in manifest.entries():
            entry.files = {name: size for name, size in entry.files.items() if name.partition("/")[0] in names}
        gone = [entry.step or 0 for entry in manifest.steps if not entry.files]
        manifest.drop_empty_entries()
        if layout.GRAPH not in names:
            manifest.graph_sha1 = ""
        return gone

    def adopt_unlisted_files(self) -> None:
        """Lists the files that a killed job wrote after its last manifest."""
        listed = {entry.step: entry for entry in self.manifest.steps}
        for step, names in sorted(self._unlisted.items()):
            if step not in listed:
                listed[step] = StepEntry(step=step)
                self.manifest.steps.append(listed[step])
            listed[step].files.update({name: self._storage.size(self._full(name)) for name in names})
        self._unlisted = {}

    def add_files(self, entry: StepEntry, files: Dict[str, Callable[[], Content]]) -> None:
        """Writes files of a step. Any other trace of that step is first moved out of their way."""
        step, is_listed = entry.step or 0, bool(entry.files)
        if not is_listed:
            self._set_aside(step)
        try:
            for name, render in files.items():
                entry.files[name] = self.write(name, render())
        finally:
            if entry.files and not is_listed:
                self.manifest.steps.append(entry)
        if entry.files:
            self.manifest.set_missed(step, None)

    def store_graph(self, graph: bytes, tracebacks: Callable[[], str], grown: bool) -> None:
        """If an earlier job's graph differs, it moves to a subfolder that its steps then point to."""
        digest, previous = hashlib.sha1(graph).hexdigest(), self.manifest.graph_sha1
        if previous == digest:
            return
        users = [entry for entry in self.manifest.entries() if not entry.graph_in]
        if previous and users and not grown:
            folder = self._move_to_earlier(list(filter(self._exists, layout.GRAPH_FILES)), layout.GRAPH_FILES)
            for entry in users:
                entry.graph_in = folder
        self.write(layout.GRAPH, graph)
        self.write(layout.TRACEBACKS, tracebacks())
        self.manifest.graph_sha1 = digest

    def _full(self, name: str) -> str:
        return os.path.join(self._path, name)

    def _make_folder_of(self, name: str) -> None:
        if "/" in name:
            self._storage.make_folder(self._full(name.rpartition("/")[0]))

    def _exists(self, name: str) -> bool:
        return self._storage.exists(self._full(name))

    def _set_aside(self, step: int) -> None:
        entries = [entry for entry in self.manifest.steps if entry.step == step]
        names = [name for entry in entries for name in entry.files] + self._unlisted.pop(step, [])
        if names:
            same_step = [layout.step_file(kind, step, gzip) for kind in layout.EXTENSIONS for gzip in (False, True)]
            folder = self._move_to_earlier(list(filter(self._exists, names)), same_step)
            for entry in entries:
                entry.files = {f"{folder}/{name}": size for name, size in entry.files.items()}
            self.manifest.steps = [entry for entry in self.manifest.steps if entry.step != step]
            self.manifest.earlier += entries

    def _move_to_earlier(self, names: List[str], rivals: Iterable[str]) -> str:
        """Into the first earlier-N that holds none of `rivals`."""
        present = set(self._storage.names(self._path))
        for number in itertools.count(1):
            folder = f"{layout.EARLIER}{number}"
            if folder not in present or set(self._storage.names(self._full(folder))).isdisjoint(rivals):
                break
        self._storage.make_folder(self._full(folder))
        for name in names:
            self._make_folder_of(f"{folder}/{name}")
            self._storage.move(self._full(name), self._full(f"{folder}/{name}"))
            self.remove(name)  # For the folders that it leaves empty.
        return folder
