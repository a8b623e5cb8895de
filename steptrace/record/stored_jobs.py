"""The jobs that have written to one folder."""

import contextlib
import functools
import os
import time
from typing import Callable, Dict, Iterable, List, Optional, TypeVar

from steptrace import system
from steptrace.errors import InputError, naming_input
from steptrace.formats.files import file_content, storage
from steptrace.model.job import Job, JobState
from steptrace.record import job_file, layout, migration
from steptrace.record.manifest import Manifest, NewerFormatError
from steptrace.units import duration

FORMAT_1 = ""  # The name of the job that stands for all that was written in that format.
_SILENT_SECS = 120  # A job on another machine that has not been heard of for so long is taken to be dead.
_FINISHING_SECS = 30  # How long a reader waits for the scribe of a job that has just ended.
_LAG_US = 3e6  # The record and its end are written each second, and a reader may come between the two.
_LATEST_JOBS = 4
_TRIES = 3  # A read may meet a write.
Loaded = TypeVar("Loaded")


def optional(path: str, parse: Callable[[bytes], Loaded], warn: Callable[[str], None]) -> Optional[Loaded]:
    """A file that adds to the steps. They open without it, so damage is only a warning."""
    try:
        with naming_input(path):
            return parse(file_content.read_bytes(path)) if storage.exists(path) else None
    except NewerFormatError:
        raise
    except InputError as error:
        warn(f"Ignored {error}")
        return None


def records_in(folder: str) -> Dict[str, str]:
    """Their paths, by the job's name."""
    jobs = os.path.join(folder, layout.JOBS)
    names = storage.names(jobs) if storage.is_folder(jobs) else []
    return {job: os.path.join(jobs, name) for name in names for job in [layout.parse_job_file(name)] if job}


def being_written(folder: str) -> List[str]:
    """The jobs that still have their scribe. It first waits for any scribe whose job has ended."""
    found, deadline = [], time.monotonic() + _FINISHING_SECS
    for path in [] if storage.is_remote(folder) else sorted(records_in(folder).values())[-_LATEST_JOBS:]:
        with contextlib.suppress(OSError, InputError), open(path, "rb") as file:
            header = job_file.read_header(file.readline())
            is_others = header.neighbourhood == system.neighbourhood() and header.scribe != system.identity(os.getpid())
            while is_others and system.is_alive(header.scribe) and time.monotonic() < deadline:
                if system.is_alive(header.process):
                    found.append(header.name)
                    break
                time.sleep(0.02)
    return found


class StoredJobs:
    """`others` names jobs of which the folder has only raw traces."""

    def __init__(self, folder: str, manifest: Manifest, warn: Callable[[str], None], others: Iterable[str]) -> None:
        self._folder, self._manifest, self._warn = folder, manifest, warn
        self._paths = records_in(folder)
        known = {*self._paths, *others, *manifest.first_steps, *(each.job for each in manifest.entries())}
        known.update((each.job for each in manifest.missed), (each.job for each in manifest.failures))
        if (manifest.started and not manifest.job) or not known:
            known.add(FORMAT_1)
        in_turn = iter(manifest.first_steps)  # A notebook may take its steps long after its process began.
        self.names: List[str] = [next(in_turn) if name in manifest.first_steps else name for name in sorted(known)]
        if manifest.stage not in ("", layout.TRAIN):  # A stage's jobs keep their records in the folder above.
            self._paths = {**records_in(os.path.dirname(folder.rstrip("/")) or "."), **self._paths}
        self.job = functools.lru_cache(maxsize=None)(self._read)

    def _old_path(self, name: str) -> str:
        return os.path.join(self._folder, self._manifest.name_of(name))

    def _read(self, name: str) -> Optional[Job]:
        if name == FORMAT_1:
            times = optional(self._old_path(layout.STEP_TIMES), migration.step_times, self._warn)
            job = optional(self._old_path(layout.LOOP), functools.partial(migration.job_of, times), self._warn)
            job = job or migration.job_of(times, None)
            for loop in job.loops:
                loop.stage = self._manifest.stage or layout.TRAIN
                loop.activity = layout.activity_of(loop.stage)
            return job if job.loops else None
        path = self._paths.get(name)
        return optional(path, functools.partial(self._parse, path), self._warn) if path else None

    def _parse(self, path: str, data: bytes) -> Job:
        for _ in range(_TRIES - 1):
            with contextlib.suppress(InputError):
                header, job = job_file.read(data)
                if job.state:
                    break
            data = file_content.read_bytes(path)
        else:
            header, job = job_file.read(data)
        job.task = self._manifest.task
        if storage.exists(layout.exit_file(path)) and job.state not in (None, JobState.RUNNING):
            job_file.add_exit(job, storage.read(layout.exit_file(path)))
        seen_us, state = optional(layout.end_file(path), job_file.read_end, self._warn) or (0, None)
        state = state or job.state
        is_running = state in (None, JobState.RUNNING) and _is_alive(header, job)
        if state == JobState.RUNNING and header.scribe and not is_running:
            self._warn("The job's scribe died before it could say how the job ended, so the job may have gone on.")
        if job.state is None and not seen_us:
            self._warn(f"{path} is cut off, so the job may have gone on for longer than is shown.")
        elif job.state is None or seen_us > job.wall_us + _LAG_US:
            self._warn(f"{path} could not be written after {duration(job.wall_us)}, so what came later is unexplained.")
        job.wall_us = max(job.wall_us, seen_us)
        job.state = state if is_running or state not in (None, JobState.RUNNING) else JobState.KILLED
        job.state = job.state or JobState.RUNNING
        return job


def _is_alive(header: job_file.Header, job: Job) -> bool:
    if header.process and header.neighbourhood and header.neighbourhood == system.neighbourhood():
        return system.is_alive(header.process)
    return time.time() - job.started - job.wall_us / 1e6 < _SILENT_SECS
