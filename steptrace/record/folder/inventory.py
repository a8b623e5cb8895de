"""Keeps a run folder's files and its manifest in step."""

import contextlib
import hashlib
import itertools
import os
from typing import Dict, List, Optional, Sequence, Set, Union

from steptrace.formats.files import storage
from steptrace.formats.files.storage import Content
from steptrace.record import layout
from steptrace.record.manifest import Manifest, OwnFile, StepEntry, is_foreign


class Inventory:
    def __init__(self, path: str, manifest: Manifest) -> None:
        self._path, self.manifest = path, manifest
        self._unlisted: Dict[int, List[str]] = {}

    def write_manifest(self) -> None:
        """The program may write a manifest.json of its own at any time."""
        is_taken = self._exists(layout.OTHER_MANIFEST) or (
            self._exists(layout.MANIFEST) and is_foreign(storage.read(self._full(layout.MANIFEST)))
        )
        self._write(layout.OTHER_MANIFEST if is_taken else layout.MANIFEST, self.manifest.chunks())

    def write_own(self, usual: str, content: Union[str, bytes]) -> None:
        """Replaces the file only if it is as steptrace left it, and otherwise takes another name."""
        data = content.encode("utf-8", "replace") if isinstance(content, str) else content
        own, digest = self.manifest.own_files.get(usual), _sha1(data)
        names = itertools.chain([own.name] if own else [], layout.names_for(usual))
        name = next(each for each in names if self._digest(each) in (None, digest, own and own.sha1))
        self._write(name, data)
        self.manifest.own_files[usual] = OwnFile(name, digest)
        self.write_manifest()

    def adopt(self, usual: str) -> None:
        """For a file that is steptrace's by its content, in a folder whose manifest has no digest of it."""
        digest = self._digest(usual)
        if digest and usual not in self.manifest.own_files:
            self.manifest.own_files[usual] = OwnFile(usual, digest)

    def remove_written(self, name: str, size: int) -> None:
        """Unless somebody has put another file in its place."""
        if not self._exists(name) or storage.size(self._full(name)) == size:
            self.remove(name)

    def remove(self, name: str) -> None:
        if self._exists(name):
            storage.remove(self._full(name))
        with contextlib.suppress(OSError):
            while "/" in name:
                name = name.rpartition("/")[0]
                storage.remove_if_empty(self._full(name))

    def match_manifest_to_files(self) -> List[int]:
        """Returns the steps whose files have gone."""
        manifest, names = self.manifest, set(storage.names(self._path))
        self._unlisted = {}
        for name in sorted(names - {name for entry in manifest.steps for name in entry.files}):
            parsed = layout.parse_step_file(name)
            if parsed:
                self._unlisted.setdefault(parsed[1], []).append(name)
            elif storage.PARTIAL.fullmatch(name) and not storage.is_remote(self._path):
                self.remove(name)
        for entry in manifest.entries():
            entry.files = {name: size for name, size in entry.files.items() if name.partition("/")[0] in names}
        gone = [entry.step or 0 for entry in manifest.steps if not entry.files]
        manifest.drop_empty_entries()
        if manifest.graph_sha1 == self._digest(layout.GRAPH):
            for name in (layout.GRAPH, layout.TRACEBACKS):
                self.adopt(name)
        if manifest.name_of(layout.GRAPH) not in names:
            manifest.graph_sha1 = ""
        return gone

    def adopt_unlisted_files(self) -> None:
        """Lists the files that a killed job wrote after its last manifest."""
        listed = {entry.step: entry for entry in self.manifest.steps}
        for step, names in sorted(self._unlisted.items()):
            if step not in listed:
                listed[step] = StepEntry(step=step, job=self.manifest.job)
                self.manifest.steps.append(listed[step])
            listed[step].files.update({name: storage.size(self._full(name)) for name in names})
        self._unlisted = {}

    def add_files(self, entry: StepEntry, files: Dict[str, bytes]) -> None:
        """Writes files of a step. Any other trace of that step is first moved out of their way."""
        step, is_listed = entry.step or 0, bool(entry.files)
        # The program may have written such a file since the folder was opened, as TensorFlow's ProfilerHook would.
        theirs = [
            name for name in files if self._exists(name) and storage.size(self._full(name)) != entry.files.get(name)
        ]
        if not is_listed:
            self._set_aside(step, theirs)
        elif theirs:
            self._move_to_earlier({name: name for name in theirs}, theirs)
        try:
            for name, content in files.items():
                self._make_folder_of(name)
                entry.files[name] = storage.write_blocks(self._full(name), [content])
        finally:
            if entry.files and not is_listed:
                self.manifest.steps.append(entry)
        if entry.files:
            self.manifest.set_missed(step, None)

    def keep_only(self, jobs: Set[str]) -> None:
        """The traces of any other job move to a subfolder. So does the graph, if none is left that it belongs to."""
        manifest = self.manifest
        manifest.missed = [each for each in manifest.missed if each.job in jobs]
        others = [entry for entry in manifest.steps if entry.job not in jobs]
        self._move_entries(others, [name for entry in others for name in entry.files], [])
        if others and not any(entry.job in jobs for entry in manifest.entries()):
            self._set_graph_aside()

    def store_graph(self, graph: bytes, tracebacks: bytes, grown: bool) -> None:
        """If an earlier job's graph differs, it moves to a subfolder that its steps then point to."""
        digest = _sha1(graph)
        if self.manifest.graph_sha1 == digest:
            return
        if not grown:
            self._set_graph_aside()
        self.write_own(layout.GRAPH, graph)
        self.write_own(layout.TRACEBACKS, tracebacks)
        self.manifest.graph_sha1 = digest

    def _write(self, name: str, content: Content) -> int:
        return storage.write(self._full(name), content)

    def _digest(self, name: str) -> Optional[str]:
        path = self._full(name)
        try:
            return _sha1(storage.read(path)) if storage.exists(path) else None
        except OSError:  # A folder, or not this user's to read.
            return ""

    def _full(self, name: str) -> str:
        return os.path.join(self._path, name)

    def _make_folder_of(self, name: str) -> None:
        if "/" in name:
            storage.make_folder(self._full(name.rpartition("/")[0]))

    def _exists(self, name: str) -> bool:
        return storage.exists(self._full(name))

    def _set_aside(self, step: int, theirs: List[str]) -> None:
        entries = [entry for entry in self.manifest.steps if entry.step == step]
        names = [name for entry in entries for name in entry.files] + self._unlisted.pop(step, []) + theirs
        same_step = [layout.step_file(kind, step, gzip) for kind in layout.EXTENSIONS for gzip in (False, True)]
        self._move_entries(entries, names, same_step)

    def _move_entries(self, entries: List[StepEntry], names: List[str], rivals: List[str]) -> None:
        if names:
            folder = self._move_to_earlier({name: name for name in filter(self._exists, names)}, [*rivals, *names])
            for entry in entries:
                entry.files = {f"{folder}/{name}": size for name, size in entry.files.items()}
            moved = set(map(id, entries))
            self.manifest.steps = [entry for entry in self.manifest.steps if id(entry) not in moved]
            self.manifest.earlier += entries

    def _set_graph_aside(self) -> None:
        manifest = self.manifest
        users = [entry for entry in manifest.entries() if not entry.graph_in]
        if manifest.graph_sha1 and users:
            known = {usual: own for usual, own in manifest.own_files.items() if usual in layout.GRAPH_FILES}
            ours = {own.name: usual for usual, own in known.items() if self._digest(own.name) == own.sha1}
            folder, manifest.graph_sha1 = self._move_to_earlier(ours, layout.GRAPH_FILES), ""
            for entry in users:
                entry.graph_in = folder

    def _move_to_earlier(self, names: Dict[str, str], rivals: Sequence[str]) -> str:
        """Into the first earlier-N that holds none of `rivals`. `names` gives each file's name there."""
        present = set(storage.names(self._path))
        for number in itertools.count(1):
            folder = f"{layout.EARLIER}{number}"
            if folder not in present or not any(self._exists(f"{folder}/{name}") for name in rivals):
                break
        storage.make_folder(self._full(folder))
        for name, new in names.items():
            self._make_folder_of(f"{folder}/{new}")
            storage.move(self._full(name), self._full(f"{folder}/{new}"))
            self.remove(name)  # For the folders that it leaves empty.
        return folder


def _sha1(data: bytes) -> str:
    return hashlib.sha1(data).hexdigest()
