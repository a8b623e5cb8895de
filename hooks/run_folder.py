"""A run folder as the training thread sees it: every call returns at once, and the writer does the work."""

import collections
import dataclasses
import datetime
import logging
import os
import platform
import threading
import time
from typing import Any, Callable, Deque, Dict, List, Tuple

from steptrace.errors import FolderError, InputError
from steptrace.formats import layout
from steptrace.formats.manifest import Entry, Manifest
from steptrace.formats.step_times import StepTimes
from steptrace.formats.tensorflow_bridge import export_graph
from steptrace.formats.tracebacks import Tracebacks
from steptrace.hooks import compat
from steptrace.hooks.capture import Capture, add_to_tensorboard
from steptrace.hooks.destination import Destination
from steptrace.hooks.folder_claim import Claim
from steptrace.hooks.gfile_storage import storage_for
from steptrace.hooks.shelf import Shelf
from steptrace.hooks.writer import writer
from steptrace.version import __version__

StepTime = Tuple[int, float, float]  # The step, its seconds, and the seconds since the step before.
_log = logging.getLogger("steptrace")
_COST_GRAPH_ORIGINS = {"cost_graph": "rebuilt", "native_cost_graph": "native"}
_open: Dict[str, "RunFolder"] = {}
_opening = threading.RLock()
notes: Entry = {}  # What the program wants every manifest to say, such as which data it trained on.


def _forget_in_child() -> None:
    global _opening
    _opening = threading.RLock()
    while _open:
        _open.popitem()[1]._claim.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)


def _now() -> str:
    return datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")


class RunFolder:
    @classmethod
    def open(cls, path: str, destination: Destination) -> "RunFolder":
        """Hooks of one process share one object for a folder. Each `open` is matched by a `close`."""
        key = path if "://" in path else os.path.realpath(path)
        with _opening:
            if key not in _open:
                _open[key] = cls(key, path, destination)
            _open[key]._users += 1
            return _open[key]

    def __init__(self, key: str, path: str, destination: Destination) -> None:
        self._key, self._users = key, 0
        self._claim = Claim(path)
        self.path = self._claim.path
        if self.path != path:
            _log.warning("steptrace: another job is writing to %s, so this one writes to %s.", path, self.path)
        self.storage = storage_for(path)
        self.written: Deque[int] = collections.deque(maxlen=100)
        self._missed: Deque[Entry] = collections.deque(maxlen=1000)
        self._new_times: Deque[List[StepTime]] = collections.deque(maxlen=16)
        self._header: Entry = {}
        self._warned = self._save_queued = False
        self._stored_graph: Any = None
        self._store_again_at = self._tensorboard_bytes = 0
        try:
            self._resume(destination)
        except (InputError, OSError, compat.tf.errors.OpError) as error:
            self._claim.release()
            raise FolderError(f"cannot keep traces in {self.path}: {error}") from None

    def _resume(self, destination: Destination) -> None:
        self._manifest: Manifest = self._load(layout.MANIFEST, Manifest.loads, Manifest)
        self._times: StepTimes = self._load(layout.STEP_TIMES, StepTimes.loads, StepTimes)
        self._shelf = Shelf(self.path, self.storage, self._manifest)
        self._shelf.take_stock()
        if self._manifest.header.get("state") == "running":
            self._shelf.adopt_unlisted()
        self._manifest.header.update(
            versions={"steptrace": __version__, "tensorflow": compat.VERSION, "python": platform.python_version()},
            host=platform.node(),
            task=destination.task,
            stage=destination.stage,
            state="running",
            started=_now(),
            **notes,
        )
        self._shelf.write(layout.MANIFEST, self._manifest.chunks())

    def _load(self, name: str, parse: Callable[[bytes], Any], empty: Callable[[], Any]) -> Any:
        path = os.path.join(self.path, name)
        try:
            return parse(self.storage.read(path)) if self.storage.exists(path) else empty()
        except InputError:
            raise
        except (ValueError, LookupError, TypeError):
            self.storage.move(path, path + ".damaged")
            return empty()

    def add_step(self, capture: Capture, graph: Any, extras: Entry) -> None:
        def failed(error: BaseException) -> None:
            if not any(entry["step"] == capture.step for entry in self._manifest.steps[-1:]):
                self.miss(capture.step, f"could not be written: {_describe(error)}")
            self._note_problem(f"could not write step {capture.step}: {_describe(error)}")

        if writer.has_room(capture.bytes_held):
            writer.submit(lambda: self._write_step(capture, graph, extras), failed, capture.bytes_held)
        else:
            self.miss(capture.step, "dropped: traces arrived faster than the disk took them")
            self.warn(f"dropped step {capture.step}: traces arrive faster than the disk takes them")

    def add_file(self, name: str, content: Any) -> None:
        self._submit(lambda: self._shelf.write(name, content))

    def add_times(self, times: List[StepTime]) -> None:
        self._new_times.append(times)
        self._save_soon()

    def add_failure(self, failure: Entry, graph: Any) -> None:
        def work() -> None:
            self._manifest.failures.append({**failure, "time": _now()})
            self._store_graph(graph)

        if writer.has_room(0):
            self._submit(work)

    def miss(self, step: int, reason: str, unless_written: bool = False) -> None:
        self._missed.append({"step": step, "reason": reason, "unless_written": unless_written})
        self._save_soon()

    def note(self, **header: Any) -> None:
        self._header.update(header)
        self._save_soon()

    def problem(self, text: str) -> None:
        self.warn(text)
        if writer.has_room(0):
            self._submit(lambda: self._note_problem(text))

    def warn(self, text: str) -> None:
        if not self._warned:
            self._warned = True
            _log.warning("steptrace: %s. Training goes on; %s will list any more problems.", text, self.manifest_path)

    @property
    def manifest_path(self) -> str:
        return os.path.join(self.path, layout.MANIFEST)

    def close(self, state: str) -> None:
        def work() -> None:
            with _opening:
                self._users -= 1
                self._manifest.header["state"] = "running" if self._users else state
                try:
                    self._save()
                finally:
                    if not self._users:
                        del _open[self._key]
                        self._claim.release()
                        self._stored_graph = None

        writer.submit(work, self._could_not_save)

    def _submit(self, work: Callable[[], Any]) -> None:
        def work_and_save() -> None:
            self._restore_folder()
            work()
            self._save_soon()

        writer.submit(work_and_save, lambda error: self._note_problem(_describe(error)))

    def _save_soon(self) -> None:
        if not self._save_queued and self._users:
            self._save_queued = True
            writer.submit(self._save_if_open, self._could_not_save)

    # The rest runs on the writer's thread.

    def _save_if_open(self) -> None:
        self._save_queued = False
        if self._users:
            self._save()

    def _could_not_save(self, error: BaseException) -> None:
        self.warn(f"could not update {self.path}: {_describe(error)}")

    def _note_problem(self, text: str) -> None:
        self.warn(text)
        self._manifest.problems.append({"time": _now(), "problem": text})
        self._save_soon()

    def _restore_folder(self) -> None:
        if not self.storage.exists(self.manifest_path):
            self.storage.make_folder(self.path)
            self._claim.renew()
            self._stored_graph = None
            self._manifest.missed += [{"step": s, "reason": "deleted during the run"} for s in self._shelf.take_stock()]
            self._shelf.write(layout.MANIFEST, self._manifest.chunks())
            self._note_problem(f"{self.path} was deleted during the run, and has been made again")

    def _save(self) -> None:
        self._restore_folder()
        manifest = self._manifest
        while self._missed:
            missed = self._missed.popleft()
            if not (missed.pop("unless_written") and any(entry["step"] == missed["step"] for entry in manifest.steps)):
                manifest.missed = [entry for entry in manifest.missed if entry.get("step") != missed["step"]] + [missed]
        manifest.header.update(self._header, updated=_now())
        self._shelf.write(layout.MANIFEST, manifest.chunks())
        if self._new_times:
            while self._new_times:
                for step, run_secs, between_secs in self._new_times.popleft():
                    self._times.add(step, round(run_secs * 1e6), round(between_secs * 1e6))
            self._shelf.write(layout.STEP_TIMES, self._times.dumps())

    def _store_graph(self, graph: Any) -> None:
        """Once; and again when a graph first grows or has doubled, so that the new ops' lines are known."""
        if self._stored_graph is not graph or graph.version >= self._store_again_at:
            self._store_again_at = 2 * graph.version if self._stored_graph is graph else graph.version + 1
            grown, self._stored_graph = self._stored_graph is graph, graph
            self._shelf.store_graph(export_graph(graph), lambda: Tracebacks.of_graph(graph).dumps(), grown)

    def _write_step(self, capture: Capture, graph: Any, extras: Entry) -> None:
        self._restore_folder()
        if any(request.wants_graphs for request in capture.requests):
            try:
                self._store_graph(graph)
            except Exception as error:  # A graph over protobuf's 2 GB, say. The step is still worth having.
                self._note_problem(f"could not store the graph: {_describe(error)}")
        facts = {key: value for key, value in dataclasses.asdict(capture.facts).items() if value}
        facts.pop("timed")
        files = capture.files()
        origins = {
            name: _COST_GRAPH_ORIGINS[kind] for name in files for kind in _COST_GRAPH_ORIGINS if name.startswith(kind)
        }
        entry = {"step": capture.step, "time": round(time.time(), 3), **facts, **extras}
        if origins:
            entry["cost_graphs"] = origins
        self._shelf.add(entry, files)
        self.written.append(capture.step)
        self._save_soon()
        for request in capture.requests:
            self._shelf.prune(request.formats, request.keep_last, request.max_bytes)
        if len(entry["files"]) < len(files):
            self.miss(capture.step, "its files alone are larger than max_bytes", unless_written=True)
            self._note_problem(f"step {capture.step} alone is larger than max_bytes")
        # An event file cannot be pruned, so it stops growing at the cap.
        if any(r.tensorboard and self._tensorboard_bytes < (r.max_bytes or float("inf")) for r in capture.requests):
            self._tensorboard_bytes += len(capture.serialized)
            add_to_tensorboard(self.path, graph, capture)


def _describe(error: BaseException) -> str:
    return getattr(error, "strerror", None) or f"{type(error).__name__}: {getattr(error, 'message', error)}"
