"""Opens a path: a trace file, a run folder, the parent folder of a cluster's tasks, or a folder of other traces."""

import os
import re
from typing import Optional, Union

from steptrace.errors import InputError
from steptrace.formats import table
from steptrace.formats.files import inputs, storage
from steptrace.formats.files.storage import PathLike
from steptrace.model.recording import Recording
from steptrace.record import children, folder_reader, layout
from steptrace.record.folder_reader import names_in


def open_path(location: PathLike, job: Union[int, str, None] = None, loop: Optional[int] = None) -> Recording:
    """`job` and `loop` count from 1, or back from -1. None: the latest job, and its longest training loop."""
    path = os.fsdecode(location)
    inputs.note(path)
    if not storage.exists(path):
        raise InputError(f"{path}: no such file or folder.")
    is_folder = storage.is_folder(path)
    if is_folder and (_is_run_folder(path) or not storage.is_file(os.path.join(path, "saved_model.pb"))):
        return _open_folder(path, job, loop)
    if job not in (None, 1, -1) or loop is not None:
        raise InputError(f"{path}: only a run folder has jobs and loops to choose from.")
    return _open_file(os.path.join(path, "saved_model.pb") if is_folder else path)


def _is_run_folder(path: str) -> bool:
    return any(storage.exists(os.path.join(path, name)) for name in (layout.MANIFEST, layout.JOBS, layout.RAW))


def _open_folder(path: str, job: Union[int, str, None], loop: Optional[int]) -> Recording:
    if storage.is_folder(os.path.join(path, layout.CHILDREN)):
        own = _open_own(path, job, None)
        is_a_launcher = not any(each.loops for each in own.jobs.values())
        return children.with_children(own if loop is None or is_a_launcher else _open_own(path, job, loop), loop)
    return _open_own(path, job, loop)


def _open_own(path: str, job: Union[int, str, None], loop: Optional[int]) -> Recording:
    recording = Recording(path)
    subfolders = [name for name in names_in(path) if _is_run_folder(os.path.join(path, name))]
    tasks = list(filter(layout.TASK_FOLDER.fullmatch, subfolders))
    for task in ([""] if _is_run_folder(path) or not tasks else []) + tasks:
        folder_reader.add(recording, os.path.join(path, task) if task else path, task, -1 if job is None else job, loop)
    others = [name for name in subfolders if name not in tasks]
    if not (recording.steps or recording.failures or recording.missed or recording.jobs):
        if len(others) == 1:
            return open_path(os.path.join(path, others[0]), job, loop)
        if others:
            raise InputError(f"{path}: holds several run folders. Open one of: {', '.join(others)}.")
        if layout.MANIFEST not in names_in(path) and not subfolders:
            _add_other_traces(recording, path)
    for name in others:
        if name.startswith("job-"):
            recording.warn(f"A second job wrote to {os.path.join(path, name)}; open that folder for its steps.")
    recording.steps.sort(key=lambda step: step.info.step or 0)
    return recording


def _open_file(path: str) -> Recording:
    try:
        return table.open_file(path)
    except InputError as error:
        folder, name = os.path.split(path)
        if layout.parse_step_file(name) and len(list(filter(layout.parse_step_file, names_in(folder or ".")))) > 1:
            raise InputError(f"{error} Open its folder to read the other trace files there.") from None
        raise


def _add_other_traces(recording: Recording, folder: str) -> None:
    errors = []
    patterns = [pattern for each in table.FORMATS for pattern in each.patterns]
    paths = {path for pattern in patterns for path in storage.matching(folder, pattern)}
    # The profiler makes its trace.json from the file beside it.
    paths -= {path.replace(".xplane.pb", ".trace.json.gz") for path in paths if path.endswith(".xplane.pb")}
    # Each of tfprof's dumps holds all the steps of those before it.
    dumps = sorted((path for path in paths if re.search(r"profile_\d+$", path)), key=lambda path: (len(path), path))
    paths -= set(dumps[:-1])
    for path in sorted(filter(storage.is_file, paths), key=lambda path: (len(path), path)):
        try:
            opened = table.open_file(path)
        except InputError as error:
            errors.append(error)
            continue
        recording.steps += opened.steps
        recording.warnings += opened.warnings
        recording.context = opened.context if opened.context.graph else recording.context
    if not recording.steps and recording.context.graph is None:
        raise errors[0] if errors else InputError(f"{folder}: this folder holds no traces.")
    recording.warnings += [f"Skipped {error}" for error in errors[:5]]
    if len({step.info.step for step in recording.steps}) < len(recording.steps):
        for position, step in enumerate(recording.steps, start=1):
            step.info.step = position
