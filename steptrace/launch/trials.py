"""Runs a script's trials, each in a process of its own."""

import contextlib
import json
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from typing import List, Optional, Tuple

from steptrace.analysis.summary import summarize
from steptrace.launch.process import armed_environment
from steptrace.launch.settings import TRIAL_REPORT, LaunchSettings
from steptrace.store.reader import open_path
from steptrace.tuning.settings import Settings
from steptrace.tuning.trial import Outcome, Runtime, Trainer, Trial, TrialProfile
from steptrace.units import plural

_OUT_OF_MEMORY = re.compile(r"ResourceExhaustedError|MemoryError|std::bad_alloc")
_ERROR_LINE = re.compile(r"^[\w.]*(Error|Exception)\b.*", re.MULTILINE)
_KILLED = -9


class ScriptTrainer(Trainer):
    """`program` is what follows `python` on a command line. Profiles stay in `scratch`, which the caller removes."""

    def __init__(self, program: List[str], scratch: str) -> None:
        self._program, self._scratch = program, scratch

    def time(self, settings: Settings, limit_secs: float) -> Trial:
        return self._run(settings, limit_secs, None)[0]

    def profile(self, settings: Settings, limit_secs: float) -> Tuple[Trial, Optional[TrialProfile]]:
        trace_dir = tempfile.mkdtemp(dir=self._scratch)
        trial, runtime = self._run(settings, limit_secs, trace_dir)
        if trial.step_us is None:
            return trial, None
        recording = open_path(trace_dir)
        loop = summarize(recording, recording.steps[-1:]).loop
        if loop:  # Unlike the trial's own clock, it leaves the traced steps out.
            trial.step_us = loop.step_us / loop.steps_per_iteration
        return trial, TrialProfile(recording, runtime)

    def _run(self, settings: Settings, limit_secs: float, trace_dir: Optional[str]) -> Tuple[Trial, Runtime]:
        folder, started = pathlib.Path(tempfile.mkdtemp(dir=self._scratch)), time.monotonic()
        launch = LaunchSettings(
            None, trace_dir, "", [], [], "", None, os.environ.get("PYTHONPATH"), settings.changes(), str(folder)
        )
        try:
            with open(folder / "output", "w+", errors="replace") as output:
                code = _wait_for(
                    subprocess.Popen(
                        [sys.executable, *settings.program(self._program)],
                        env=armed_environment({**os.environ, **settings.environment}, launch),
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=output,
                        start_new_session=True,  # Ctrl-C must not reach it, or its handlers would run.
                    ),
                    limit_secs,
                )
                output.seek(0)
                printed = output.read()
            has_report = code == 0 and (folder / TRIAL_REPORT).exists()
            report = json.loads((folder / TRIAL_REPORT).read_text()) if has_report else {}
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        trial = Trial(
            settings, Outcome.TIMED, time.monotonic() - started, report.get("step_us"), report.get("steps", 0)
        )
        if code is None:
            trial.outcome, trial.problem = Outcome.HUNG, f"it was stopped after {trial.seconds:.0f} s."
        elif code:
            trial.outcome, trial.problem = _failure(code, printed)
        elif trial.step_us is None:
            trial.outcome, trial.problem = Outcome.NOT_TIMED, report.get("problem") or _why_so_few(trial.steps)
        return trial, Runtime(**report.get("runtime", {}))


def _wait_for(process: "subprocess.Popen[bytes]", limit_secs: float) -> Optional[int]:
    """However it ends, neither it nor its children are left behind."""
    try:
        return process.wait(max(limit_secs, 0))
    except subprocess.TimeoutExpired:
        return None
    finally:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
        process.wait()


def _failure(code: int, printed: str) -> Tuple[Outcome, str]:
    if code == _KILLED:
        return Outcome.OUT_OF_MEMORY, "it was killed, which is what Linux does when memory runs out."
    errors = [match[0] for match in _ERROR_LINE.finditer(printed)]
    last = (errors or printed.strip().splitlines() or [""])[-1][:300]
    ending = f"signal {-code}" if code < 0 else f"exit code {code}"
    cause = re.sub(r"^[\w.]+\.(?=\w+(Error|Exception))", "", last) if errors else f"{ending}. {last}".strip()
    return Outcome.OUT_OF_MEMORY if _OUT_OF_MEMORY.search(cause) else Outcome.CRASHED, cause


def _why_so_few(steps: int) -> str:
    if steps:
        return f"it ended after {plural(steps, 'training step')}, which is too few to time."
    return (
        "it ran no training step that steptrace could find. "
        "If its checkpoint is already at its last step, raise that limit or name another folder."
    )
