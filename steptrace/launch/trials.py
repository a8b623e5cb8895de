"""Runs a script's trials, each in a process of its own that is kept apart from the real job."""

import contextlib
import json
import os
import re
import sys
import time
from typing import List, Optional, Tuple

from steptrace.analysis.summary import summarize
from steptrace.errors import InputError
from steptrace.formats.files.json_text import JsonObject
from steptrace.launch.process import armed_environment
from steptrace.launch.settings import TRIAL_FAULT, TRIAL_REPORT, LaunchSettings
from steptrace.record.reader import open_path
from steptrace.tuning.isolation import Ending
from steptrace.tuning.isolation.enclosure import Enclosure
from steptrace.tuning.same_examples import Digests
from steptrace.tuning.settings import Settings
from steptrace.tuning.trial import NEEDS_NETWORK, NEEDS_REAL_FILES, Outcome, Runtime, Trainer, Trial, TrialProfile
from steptrace.units import plural

_OUT_OF_MEMORY = re.compile(r"ResourceExhaustedError|MemoryError|std::bad_alloc")
_ERROR_LINE = re.compile(r"^(?:[\w.]+\.)?(\w*(?:Error|Exception))\b:?(.*)", re.MULTILINE)
# What the kernel says of the few things that an overlay cannot do.
_OVERLAYS_LIMITS = re.compile(r"Invalid cross-device link|Value too large for defined data type|Read-only file system")
_REMOTE_FILES = re.compile(r"\b(gs|s3|hdfs|viewfs|az|grpc)://")
_KILLED = -9
_PROBE_SECS = 60


class ScriptTrainer(Trainer, contextlib.ExitStack):
    """Its profiles can be read until its `with` block ends. It refuses at once if trials cannot be kept apart.

    Args:
        program: what follows `python` on a command line.
        isolated: False: trials change the real files, and use the network.
        network: isolated trials may use the network.
    """

    def __init__(self, program: List[str], isolated: bool = True, network: bool = False) -> None:
        super().__init__()
        self._program, self._isolated, self._network = program, isolated, network
        remote = _REMOTE_FILES.search(" ".join(program))
        if isolated and not network and remote:
            raise InputError(f"the script is given a {remote[0]} path, so it needs the network. {NEEDS_NETWORK}")
        if _is_in_a_cluster():
            raise InputError("TF_CONFIG names a cluster, where a trial would change the real job. Unset it to tune.")
        if isolated:
            with contextlib.closing(Enclosure()) as enclosure:
                ending = enclosure.run([sys.executable, "-Sc", ""], dict(os.environ), _PROBE_SECS, True, network)
                why = ending.refusal or (
                    ending.code != 0 and f"Python did not start there ({enclosure.printed()[-200:]})"
                )
            if why:
                raise InputError(f"trials cannot be kept apart from your files here: {why}. {NEEDS_REAL_FILES}")

    def time(self, settings: Settings, limit_secs: float) -> Trial:
        with contextlib.closing(Enclosure()) as enclosure:
            return self._run(enclosure, settings, limit_secs, LaunchSettings())[0]

    def profile(self, settings: Settings, limit_secs: float) -> Tuple[Trial, Optional[TrialProfile]]:
        enclosure = self.enter_context(contextlib.closing(Enclosure()))
        trace_dir = str(enclosure.results / "profile")
        trial, report = self._run(enclosure, settings, limit_secs, LaunchSettings(output_dir=trace_dir))
        if trial.step_us is None:
            return trial, None
        recording = open_path(trace_dir)
        loop = summarize(recording, recording.steps[-1:]).training
        if loop:  # Unlike the trial's own clock, it leaves the traced steps out.
            trial.step_us = loop.step_us / loop.steps_per_iteration
        return trial, TrialProfile(recording, Runtime(**report["runtime"]))

    def first_batches(self, settings: Settings, limit_secs: float, seeds_python: bool) -> Digests:
        launch = LaunchSettings(compares_batches=True, seeds_python=seeds_python)
        with contextlib.closing(Enclosure()) as enclosure:
            return list(self._run(enclosure, settings, limit_secs, launch)[1].get("batches", []))

    def _run(
        self, enclosure: Enclosure, settings: Settings, limit_secs: float, launch: LaunchSettings
    ) -> Tuple[Trial, JsonObject]:
        started, results = time.monotonic(), enclosure.results
        launch = launch._replace(tuned=settings.changes(), trial_dir=str(results))
        variables = {**settings.variables(os.environ), **({"PYTHONHASHSEED": "1"} if launch.compares_batches else {})}
        command = [sys.executable, *settings.program(self._program)]
        ending = enclosure.run(command, armed_environment(variables, launch), limit_secs, self._isolated, self._network)
        has_report = ending.code == 0 and (results / TRIAL_REPORT).exists()
        report = json.loads((results / TRIAL_REPORT).read_text()) if has_report else {}
        trial = Trial(
            settings, Outcome.TIMED, time.monotonic() - started, report.get("step_us"), report.get("steps", 0)
        )
        trial.sought_network = ending.sought_network
        if (results / TRIAL_FAULT).exists():
            trial.outcome, trial.said = Outcome.BLOCKED, (results / TRIAL_FAULT).read_text(encoding="utf-8")
            trial.problem = "steptrace could not set up a trial, through no fault of the script's."
        elif ending.code is None:
            trial.outcome, trial.problem = Outcome.HUNG, f"it was stopped after {trial.seconds:.0f} s."
        elif ending.code:
            self._explain(trial, ending, enclosure.printed())
        elif trial.step_us is None:
            trial.outcome, trial.problem = Outcome.NOT_TIMED, report.get("problem") or _why_so_few(trial.steps)
        return trial, report

    def _explain(self, trial: Trial, ending: Ending, printed: str) -> None:
        code, errors = ending.code or 0, _ERROR_LINE.findall(printed)
        kind, said = errors[-1] if errors else ("", (printed.strip().splitlines() or [""])[-1])
        trial.outcome, trial.said = Outcome.CRASHED, said.strip()[:300]
        trial.problem = f"{kind}:" if kind else f"signal {-code}." if code < 0 else f"exit code {code}."
        if code == _KILLED:
            trial.outcome, trial.said = Outcome.OUT_OF_MEMORY, ""
            trial.problem = "it was killed, which is what Linux does when memory runs out."
        elif _OUT_OF_MEMORY.search(kind + said):
            trial.outcome = Outcome.OUT_OF_MEMORY
        elif ending.refusal or (self._isolated and _OVERLAYS_LIMITS.search(said)):
            trial.outcome, trial.problem = Outcome.BLOCKED, "the script did what a trial's copy of the files cannot:"
            trial.said = f"{ending.refusal or trial.said}. {NEEDS_REAL_FILES}"


def _is_in_a_cluster() -> bool:
    with contextlib.suppress(ValueError, AttributeError, TypeError):  # The script will say what is wrong with it.
        return sum(map(len, json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {}).values())) > 1
    return False


def _why_so_few(steps: int) -> str:
    if steps:
        return f"it ended after {plural(steps, 'training step')}, which is too few to time."
    return (
        "it ran no training step that steptrace could find. "
        "If its checkpoint is already at its last step, raise that limit or name another folder."
    )
