"""The one owner of a run folder's files and manifest, in the scribe of the job that writes to it."""

import dataclasses
import datetime
import os
import platform
import posixpath
from typing import TYPE_CHECKING, Callable, Dict, Optional, Tuple, Union

from steptrace.errors import FolderError, InputError, describe_exception
from steptrace.formats.files import storage
from steptrace.model.mishaps import Failure
from steptrace.record import layout, migration, raw
from steptrace.record.channel import JobInfo
from steptrace.record.folder import retention
from steptrace.record.folder.claim import FolderClaim
from steptrace.record.folder.inventory import Inventory
from steptrace.record.manifest import (
    ForeignManifestError,
    LoopState,
    Manifest,
    NewerFormatError,
    Note,
    ProblemEntry,
    StepEntry,
)
from steptrace.version import __version__

if TYPE_CHECKING:
    from steptrace.record.capture import PythonRow

_COST_GRAPH_ORIGINS = {"cost_graph": "rebuilt", "native_cost_graph": "native"}
_MOST_SHARED = 1000  # A slow hook may save a step long after another has.


@dataclasses.dataclass
class _SavedStep:
    """What the folder holds of one trace. Its timeline has all that any of the folder's hooks asked for."""

    entry: StepEntry
    dataflow: bool = False
    memory: bool = False


class RunFolder:
    """Making it raises a `FolderError` if the folder cannot be used."""

    def __init__(self, path: str, name: str, job: JobInfo, warn: Callable[[str], None]) -> None:
        self._claim, self._warn = FolderClaim(path), warn
        self.path = self._claim.path
        if self.path != path:
            stale = f" If it was killed, delete {self._claim.rival}." if self._claim.rival else ""
            warn(f"another job is writing to {path}, so this one writes to {self.path}.{stale}")
        self._has_warned, self._has_changed = False, True
        self._saved: Dict[int, _SavedStep] = {}
        self._graph: Optional[Tuple[bytes, bytes]] = None  # With its lines, in case the folder is deleted.
        try:
            self._resume(name, job)
        except (InputError, OSError) as error:
            self._claim.release()
            raise FolderError(f"cannot keep traces in {self.path}: {error}") from None

    @staticmethod
    def add_files(path: str, contents: Dict[str, bytes], still_open: Optional["RunFolder"]) -> None:
        manifest = os.path.join(path, layout.manifest_among(storage.names(path)))
        inventory = still_open._inventory if still_open else Inventory(path, Manifest.loads(storage.read(manifest)))
        for name, content in contents.items():
            inventory.write_own(name, content)

    def survive(self, change: Callable[[], object]) -> None:
        try:
            self._restore_if_deleted()
            change()
        except Exception as error:
            self.add_problem(cause_of(error))
        self._has_changed = True

    def add_file(self, name: str, content: Union[str, bytes]) -> None:
        self._inventory.write_own(name, content)

    def begin_at(self, step: int) -> None:
        """The job's first step here. Earlier jobs' traces move aside, unless it resumes them."""
        manifest = self._manifest
        if manifest.job not in manifest.first_steps:
            manifest.first_steps[manifest.job] = step
            self._inventory.keep_only(manifest.resumed_by(manifest.job) | {manifest.job})

    def add_failure(self, failure: Failure) -> None:
        self._manifest.failures.append(dataclasses.replace(failure, time=_now(), job=self._manifest.job))

    def add_flight_recorder_cost(self, times_us: Dict[str, int]) -> None:
        self._manifest.flight_recorder.update(times_us)

    def add_note(self, text: str) -> None:
        if Note(text, self._manifest.job) not in self._manifest.notes:
            self._manifest.notes.append(Note(text, self._manifest.job))

    def miss(self, step: int, reason: str, unless_written: bool = False) -> None:
        if not (unless_written and self._manifest.has_step(step)):
            self._manifest.set_missed(step, reason)

    def add_problem(self, text: str, is_logged: bool = False) -> None:
        if not (is_logged or self._has_warned):
            self._has_warned = True
            self._warn(f"{text}. Training goes on; {self._manifest_path} will list any more problems.")
        self._manifest.problems.append(ProblemEntry(_now(), text, self._manifest.job))
        self._has_changed = True

    def take(self, order: raw.Order, parts: Dict[str, bytes], python: "PythonRow") -> None:
        self._restore_if_deleted()
        self._has_changed = True
        if order.entry:
            self._save_step(order, order.entry, parts, python)
        else:
            self._graph = parts[raw.GRAPH], parts[raw.TRACEBACKS]
            self._inventory.store_graph(*self._graph, order.is_grown)

    def write_manifest(self) -> None:
        """If it has changed."""
        try:
            if self._has_changed:
                self._restore_if_deleted()
                self._manifest.updated, self._has_changed = _now(), False
                self._inventory.write_manifest()
        except OSError as error:
            self.add_problem(f"could not update the manifest: {cause_of(error)}")

    def close(self, state: LoopState) -> None:
        self._manifest.state, self._has_changed = state, True
        self.write_manifest()
        self._claim.release()

    @property
    def _manifest_path(self) -> str:
        return os.path.join(self.path, layout.MANIFEST)

    def _resume(self, name: str, job: JobInfo) -> None:
        self._manifest = manifest = self._load_manifest()
        self._inventory = Inventory(self.path, manifest)
        self._inventory.match_manifest_to_files()
        if manifest.state == LoopState.RUNNING:
            self._inventory.adopt_unlisted_files()
            for step in migration.lost_steps(self.path):
                manifest.first_steps.setdefault(manifest.job, step)  # It may have died before it could say.
                self.miss(step, migration.LOST, unless_written=True)
            self._inventory.remove(layout.JOURNAL)
        if manifest.started and not manifest.job:  # It is in format 1, whose jobs count as one.
            manifest.first_steps[""] = 1
        versions = {"steptrace": __version__, "tensorflow": job.tensorflow, "python": platform.python_version()}
        manifest.versions, manifest.format_version = versions, layout.FORMAT_VERSION
        manifest.host, manifest.task, manifest.stage = platform.node(), job.task, job.stage
        manifest.state, manifest.started, manifest.job = LoopState.RUNNING, _now(), name
        manifest.data, manifest.synthetic_data = job.data or (None, None)
        self._inventory.write_manifest()

    def _load_manifest(self) -> Manifest:
        names = storage.names(self.path)
        name = layout.manifest_among(names)
        try:
            return Manifest.loads(storage.read(os.path.join(self.path, name))) if name in names else Manifest()
        except NewerFormatError:
            raise
        except ForeignManifestError:  # The program has written it since the folder was checked.
            return Manifest()
        except InputError:
            free = next(each for each in layout.names_for(f"{name}.damaged") if each not in names)
            storage.move(os.path.join(self.path, name), os.path.join(self.path, free))
            return Manifest()

    def _save_step(self, order: raw.Order, asked: StepEntry, parts: Dict[str, bytes], python: "PythonRow") -> None:
        """Writes those of a hook's files that no other hook has, and holds it to its limits."""
        from steptrace.record.capture import Capture  # It brings numpy, which a job with no trace does without.

        capture = Capture(parts[order.parts[0]], order.parts == [raw.XPLANE], python)
        saved = self._saved.setdefault(order.capture, _SavedStep(asked))
        self._saved = dict(list(self._saved.items())[-_MOST_SHARED:])
        entry, step = saved.entry, asked.step or 0
        entry.trigger, entry.requested = (
            entry.trigger or asked.trigger,
            sorted({*entry.requested, *asked.requested})[:20],
        )
        # The richest format comes first, so a scribe that is killed half-way leaves the most.
        wanted = set(order.formats).difference(order.left_out)
        kinds = [kind for kind in layout.EXTENSIONS if kind in wanted and capture.can_become(kind)]
        names = {layout.step_file(kind, step, order.gzip): kind for kind in kinds}
        if capture.is_xplane and (order.tensorboard or "run_metadata" in kinds):
            names[layout.xplane_file(step)] = layout.XPLANE
        drawn = saved.dataflow, saved.memory
        if "timeline" in kinds:
            saved.dataflow, saved.memory = saved.dataflow or order.show_dataflow, saved.memory or order.show_memory
        outdated = "timeline" if drawn != (saved.dataflow, saved.memory) else None
        files = {
            name: b"".join(
                storage.blocks(capture.render(kind, entry.info(), saved.dataflow, saved.memory), name.endswith(".gz"))
            )
            for name, kind in names.items()
            if name not in entry.files or kind == outdated
        }
        owner = retention.Owner(f"{order.hook}, formats={'+'.join(order.formats)}", order.keep_last, order.max_bytes)
        sizes = [len(files[name]) if name in files else entry.files[name] for name in names]
        if not retention.make_room(self._inventory, owner, sizes):
            self.miss(step, "its files alone are larger than max_bytes", unless_written=True)
            self.add_problem(f"step {step} alone is larger than max_bytes")
            return
        self._manifest.hooks[owner.key], entry.owners[owner.key] = (
            owner.description,
            list(map(posixpath.basename, names)),
        )
        entry.cost_graphs.update({n: _COST_GRAPH_ORIGINS[k] for n, k in names.items() if k in _COST_GRAPH_ORIGINS})
        self._inventory.add_files(entry, files)
        if order.left_out:
            self.add_note(
                "To stay within a default profile's budget, large steps have no timeline or step stats. "
                "`steptrace convert` makes them."
            )

    def _restore_if_deleted(self) -> None:
        if not storage.exists(self._manifest_path):
            storage.make_folder(self.path)
            self._claim.renew()
            for step in self._inventory.match_manifest_to_files():
                self._manifest.set_missed(step, "deleted during the run")
            self._inventory.write_manifest()
            if self._graph:
                self._inventory.store_graph(*self._graph, False)
            self.add_problem("the folder was deleted during the run, and has been made again")


def cause_of(error: BaseException) -> str:
    return (error.strerror or str(error)) if isinstance(error, OSError) else describe_exception(error)


def _now() -> str:
    return datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
