"""A run folder's manifest: what was written, for whom, what was missed, and why."""

import dataclasses
import itertools
import json
import os
from dataclasses import dataclass, field
from typing import Dict, Iterator, List, Optional, Set

from steptrace.errors import FolderError, InputError
from steptrace.formats.files import json_text, storage, typed_json
from steptrace.model.mishaps import Failure, MissedStep
from steptrace.model.trace import StepInfo
from steptrace.record import layout
from steptrace.text_enum import TextEnum

_LISTS = ("steps", "earlier", "missed", "problems", "failures", "notes")
_OPENING = b'{\n "format_version": '
_ALWAYS_WRITTEN = ("format_version", "task")


class ForeignManifestError(InputError):
    """It is whole, but another program's or a later steptrace's, so it must not be replaced."""


class NewerFormatError(ForeignManifestError):
    """Reading on could give wrong numbers, so this is never just a warning."""


def is_foreign(text: bytes) -> bool:
    """One of steptrace's that is cut off, or that a formatter has been over, is not."""
    if text.startswith(_OPENING) and b'\n "task": ' in text[:60]:
        return False
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return not _OPENING.startswith(text[: len(_OPENING)].rstrip(b"\0"))
    has_version = isinstance(content, dict) and isinstance(content.get("format_version"), int)
    is_newer = has_version and content["format_version"] > layout.FORMAT_VERSION
    return not (is_newer or (has_version and "steptrace" in str(content.get("versions"))))


class LoopState(TextEnum):
    """Of the latest loop that wrote to a folder."""

    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"
    RECOVERING = "recovering"


@dataclass
class StepEntry(StepInfo):
    time: Optional[float] = None
    trace_level: str = ""
    requested: List[int] = field(default_factory=list)  # The scheduled steps that it answers.
    cost_graphs: Dict[str, str] = field(default_factory=dict)  # By file: "rebuilt" or "native".
    files: Dict[str, int] = field(default_factory=dict)  # Sizes, by path within the folder.
    # The names of the files that each hook keeps. A file is deleted when the last hook that keeps it lets it go.
    owners: Dict[str, List[str]] = field(default_factory=dict)
    graph_in: str = ""  # The subfolder with this step's graph, if a later job had another.

    def info(self) -> StepInfo:
        return StepInfo(**{each.name: getattr(self, each.name) for each in dataclasses.fields(StepInfo)})


@dataclass
class ProblemEntry:
    time: str
    problem: str
    job: str = ""


@dataclass
class Note:
    """What a default profile left out, to stay within its budget."""

    text: str
    job: str = ""


@dataclass
class OwnFile:
    """By its digest, a file is known to be as steptrace left it."""

    name: str
    sha1: str


@dataclass
class Manifest:
    format_version: int = layout.FORMAT_VERSION
    versions: Dict[str, str] = field(default_factory=dict)
    host: str = ""
    task: str = ""
    stage: str = ""
    state: Optional[LoopState] = None
    started: str = ""
    updated: str = ""
    data: Optional[str] = None  # Where a reference trainer's examples came from.
    synthetic_data: Optional[bool] = None
    job: str = ""  # The latest to open the folder.
    first_steps: Dict[str, int] = field(default_factory=dict)  # By job, in the order of those steps.
    graph_sha1: str = ""
    own_files: Dict[str, OwnFile] = field(default_factory=dict)  # Other than steps', by their usual names.
    pruned_steps: int = 0
    flight_recorder: Dict[str, int] = field(default_factory=dict)
    hooks: Dict[str, str] = field(default_factory=dict)  # What each key of a step's `owners` stands for.
    steps: List[StepEntry] = field(default_factory=list)  # Oldest first.
    earlier: List[StepEntry] = field(default_factory=list)  # Steps that a later run traced again.
    missed: List[MissedStep] = field(default_factory=list)
    problems: List[ProblemEntry] = field(default_factory=list)
    failures: List[Failure] = field(default_factory=list)
    notes: List[Note] = field(default_factory=list)

    @classmethod
    def loads(cls, text: bytes) -> "Manifest":
        if is_foreign(text):
            raise ForeignManifestError("is not steptrace's.")
        with json_text.expecting("a manifest"):
            content = json.loads(text)
            version = int(content["format_version"])
        if version > layout.FORMAT_VERSION:
            raise NewerFormatError(f"written in format {version}, by a newer steptrace. Upgrade to open it.")
        manifest = typed_json.structure(content, cls)
        for entry in manifest.entries():
            # Retention deletes these names, so none may lead out of the folder.
            inside = all(map(layout.is_step_path, entry.files)) and (
                not entry.graph_in or layout.is_earlier(entry.graph_in)
            )
            if entry.step is None or not inside:
                raise InputError(
                    f"is malformed: step {entry.step} has no number, or lists a file that is not a step's."
                )
        if any(os.path.basename(own.name) != own.name for own in manifest.own_files.values()):
            raise InputError("is malformed: it lists a file outside its folder.")
        return manifest

    def name_of(self, usual: str) -> str:
        return self.own_files[usual].name if usual in self.own_files else usual

    def entries(self) -> List[StepEntry]:
        """Oldest first."""
        return self.earlier + self.steps

    def has_step(self, step: int) -> bool:
        return any(entry.step == step for entry in reversed(self.steps))

    def set_missed(self, step: int, reason: Optional[str]) -> None:
        """None says that it is missed no longer."""
        self.missed = [each for each in self.missed if each.step != step]
        if reason:
            self.missed.append(MissedStep(step, reason, job=self.job))

    def resumed_by(self, job: str) -> Set[str]:
        """The jobs that it carries on from: those that began at an earlier step. "" stands for format 1's."""
        first = self.first_steps.get(job, 1)
        earlier = itertools.takewhile(lambda each: each[0] != job, {"": 1, **self.first_steps}.items())
        return {other for other, step in earlier if step < first}

    def drop_empty_entries(self) -> None:
        self.steps = [entry for entry in self.steps if entry.files]
        self.earlier = [entry for entry in self.earlier if entry.files]

    def chunks(self) -> Iterator[str]:
        """JSON with one entry to a line."""
        del self.missed[:-1000], self.problems[:-20], self.failures[:-20], self.notes[:-20]
        content = {**{key: getattr(self, key) for key in _ALWAYS_WRITTEN}, **typed_json.unstructure(self)}
        lists = {name: content.pop(name, []) for name in _LISTS}
        yield "{\n" + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        for name, entries in lists.items():
            if name == "steps":  # Programs read this list without asking whether it is there.
                entries = [{**entry, "requested": entry.get("requested", [])} for entry in entries]
            lines = ",".join("\n  " + json.dumps(entry) for entry in entries)
            yield f',\n "{name}": [{lines}\n ]' if entries else f',\n "{name}": []'
        yield "\n}\n"


def check_folder(path: str) -> None:
    """Before a job starts, while a refusal costs the user nothing."""
    storage.check_writable(path)
    manifest = os.path.join(path, layout.manifest_among(storage.names(path)))
    try:
        if storage.exists(manifest):
            Manifest.loads(storage.read(manifest))
    except ForeignManifestError as error:
        raise FolderError(f"{manifest}: {error} Choose another folder for the traces.") from None
    except OSError as error:
        raise FolderError(f"{manifest}: cannot be read ({error.strerror}). Choose another folder.") from None
    except InputError:
        pass  # It is damaged, and will be set aside.
