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
from steptrace.formats.files import typed_json
from steptrace.formats.files.json_text import JsonObject
from steptrace.launch.process import armed_environment
from steptrace.launch.settings import TRIAL_FAULT, TRIAL_REPORT, LaunchSettings
from steptrace.record.reader import open_path
from steptrace.remedies.inspection import Inspection
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.course import Course, Plan
from steptrace.tuning.isolation import Ending, Files, landlock
from steptrace.tuning.isolation.enclosure import Enclosure
from steptrace.tuning.settings import Settings
from steptrace.tuning.trial import NEEDS_NETWORK, NEEDS_REAL_FILES, Outcome, Runtime, Trainer, Trial, TrialProfile

_OUT_OF_MEMORY = re.compile(r"ResourceExhaustedError|MemoryError|std::bad_alloc")
# AutoGraph says "in user code:", and then indents the real message.
_ERROR_LINE = re.compile(r"^(?: {4}(?=\w+: ))?(?:[\w.]+\.)?(\w*(?:Error|Exception))\b:?(.*)", re.MULTILINE)
# What the kernel says of the few things that an overlay cannot do.
_OVERLAYS_LIMITS = re.compile(r"Invalid cross-device link|Value too large for defined data type|Read-only file system")
_COPYS_LIMITS = re.compile("Permission denied")
_REMOTE_FILES = re.compile(r"\b(gs|s3|hdfs|viewfs|az|grpc)://")
_NO_STEPS = (
    "it ran no training step that steptrace could find. "
    "If its checkpoint is already at its last step, raise that limit or name another folder."
)
_KILLED = -9
_PROBE_SECS = 60
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")
_COUNT_GPUS = "import tensorflow as tf; print(tf.config.experimental.list_physical_devices('GPU'))"


class ScriptTrainer(Trainer, contextlib.ExitStack):
    """Its profiles can be read until its `with` block ends. It refuses at once if trials cannot be kept apart.

    Args:
        program: what follows `python` on a command line.
        isolated: False: trials change the real files, and use the network.
        network: isolated trials may use the network.
        can_allow: the command has the flags for those two.
    """

    def __init__(
        self, program: List[str], isolated: bool = True, network: bool = False, can_allow: bool = True
    ) -> None:
        super().__init__()
        self._program, self._isolated, self._network = program, isolated, network
        self._needs_network = (
            NEEDS_NETWORK if can_allow else "Trials have none, as they run the code after training too."
        )
        self._needs_real_files = NEEDS_REAL_FILES * can_allow
        remote = _REMOTE_FILES.search(" ".join(program))
        if isolated and not network and remote:
            raise InputError(f"the script is given a {remote[0]} path, so it needs the network. {self._needs_network}")
        if _is_in_a_cluster():
            raise InputError("TF_CONFIG names a cluster, where a trial would change the real job. Unset it.")
        self.in_a_copy = False
        why = isolated and self._why_not_apart()
        # A trial that may run the code after training must have no network.
        if why and landlock.version() >= (1 if can_allow else landlock.WITH_NETWORK):
            self.in_a_copy = True
            why = self._why_not_apart()
        elif why:
            why = f"{why}, and this kernel has no Landlock{'' if can_allow else ' for the network'}"
        if why:
            raise InputError(
                f"trials cannot be kept apart from your files here: {why}. {self._needs_real_files}".strip()
            )
        self.is_sealed, self.can_edit = not self.has_network, isolated

    @property
    def has_network(self) -> bool:
        return self._network or not self._isolated or (self.in_a_copy and landlock.version() < landlock.WITH_NETWORK)

    def _why_not_apart(self) -> str:
        with contextlib.closing(Enclosure(self.in_a_copy)) as enclosure:
            ending = enclosure.run([sys.executable, "-Sc", ""], dict(os.environ), _PROBE_SECS, True, self._network)
            return ending.refusal or f"Python did not start there ({enclosure.printed()[-200:]})" * (ending.code != 0)

    def run(self, candidate: Candidate, plan: Plan, limit_secs: float) -> Trial:
        with contextlib.closing(Enclosure(self.in_a_copy)) as enclosure:
            return self._try(enclosure, candidate, plan, limit_secs)[0]

    def profile(self, candidate: Candidate, plan: Plan, limit_secs: float) -> Tuple[Trial, Optional[TrialProfile]]:
        enclosure = self.enter_context(contextlib.closing(Enclosure(self.in_a_copy)))
        trace_dir = str(enclosure.results / "profile")
        trial, report = self._try(enclosure, candidate, plan, limit_secs, trace_dir)
        if trial.step_us is None:
            return trial, None
        recording = open_path(trace_dir)
        loop = summarize(recording, recording.steps[-1:]).training
        # Unlike the trial's own clock, it leaves the traced steps out. But one of many fits leaves out far more.
        if loop and 2 * loop.steps_run * loop.steps_per_execution > trial.steps:
            trial.step_us = loop.step_us / loop.steps_per_iteration / loop.steps_per_execution
        inspection = typed_json.checked(report["inspection"], Inspection, {})
        return trial, TrialProfile(recording, Runtime(**report["runtime"]), inspection)

    def gpus_hidden(self) -> int:
        """How many of the job's GPUs a trial does not see."""
        if not (self._isolated and any(map(os.path.exists, _GPU_DRIVERS))):
            return 0
        counts = []
        for isolated in (False, True):
            with contextlib.closing(Enclosure(self.in_a_copy)) as enclosure:
                enclosure.run(
                    [sys.executable, "-c", _COUNT_GPUS], dict(os.environ), _PROBE_SECS, isolated, self._network
                )
                counts.append(enclosure.printed().count("PhysicalDevice("))
        return max(counts[0] - counts[1], 0)

    def follow(self, name: str, files: Files, plan: Plan, limit_secs: float) -> Course:
        """A seeded trial of the version of that name, which must not fail."""
        with contextlib.closing(Enclosure(self.in_a_copy)) as enclosure:
            trial, report = self._run(enclosure, Settings(), files, plan, limit_secs)
        if trial.course:
            return trial.course
        why = (
            "it never imported TensorFlow, or left by os._exit."
            if not report and trial.outcome == Outcome.NOT_TIMED
            else ""
        )
        why = why or f"{trial.problem} {trial.said}".strip()
        sought = f" It tried to use the network. {self._needs_network}" * trial.sought_network
        raise InputError(f"a trial of {name} failed: {why}{sought}")

    def _try(
        self, enclosure: Enclosure, candidate: Candidate, plan: Plan, limit_secs: float, trace_dir: Optional[str] = None
    ) -> Tuple[Trial, JsonObject]:
        files: Files = {}
        for number, (path, content) in enumerate(candidate.patch.contents().items()):
            patched = enclosure.results / f"patched-{number}"
            patched.write_bytes(content)
            files[os.path.realpath(path)] = str(patched)
        plan = plan._replace(own_seeds=True, only_trains=not self.is_sealed)
        trial, report = self._run(enclosure, candidate.applied, files, plan, limit_secs, trace_dir)
        trial.edits = [edit.what for edit in candidate.edits]
        trial.is_profiled, trial.is_watched = bool(trace_dir), plan.watches
        return trial, report

    def _run(
        self,
        enclosure: Enclosure,
        settings: Settings,
        files: Files,
        plan: Plan,
        limit_secs: float,
        trace_dir: Optional[str] = None,
    ) -> Tuple[Trial, JsonObject]:
        started, results = time.monotonic(), enclosure.results
        plan = plan._replace(out_of_reach=list(files) * self.in_a_copy)
        launch = LaunchSettings(
            output_dir=trace_dir, tuned=settings.changes(), trial_dir=str(results), plan=plan._asdict()
        )
        variables = {"PYTHONHASHSEED": "1", **settings.variables(os.environ)}
        command = [sys.executable, *settings.program(self._program)]
        environment = armed_environment(variables, launch)
        ending = enclosure.run(command, environment, limit_secs, self._isolated, self._network, files)
        has_report = ending.code == 0 and (results / TRIAL_REPORT).exists()
        report = json.loads((results / TRIAL_REPORT).read_text()) if has_report else {}
        trial = Trial(settings, Outcome.TIMED, time.monotonic() - started)
        if report and not report["problem"]:
            trial.course = course = Course.from_json(report["course"])
            if course.is_whole:  # Python takes a while to exit, which is the job's time too.
                course.secs += max(time.time() - (results / TRIAL_REPORT).stat().st_mtime, 0)
            pace = course.step_secs() or (course.steps and course.ticks[-1][1] / course.steps)
            trial.steps, trial.step_us = course.steps, pace * 1e6 or None
        trial.sought_network = ending.sought_network
        if (results / TRIAL_FAULT).exists():
            trial.outcome, trial.said = Outcome.BLOCKED, (results / TRIAL_FAULT).read_text(encoding="utf-8")
            trial.problem = "steptrace could not set up a trial, through no fault of the script's."
        elif ending.code is None:
            trial.outcome, trial.problem = Outcome.HUNG, f"it was stopped after {trial.seconds:.0f} s."
        elif ending.code:
            self._explain(trial, ending, enclosure.printed())
        elif trial.step_us is None:
            trial.outcome, trial.problem = (
                Outcome.NOT_TIMED,
                report.get("problem") or report.get("why_no_steps") or _NO_STEPS,
            )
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
        elif ending.refusal or (
            self._isolated and (_COPYS_LIMITS if self.in_a_copy else _OVERLAYS_LIMITS).search(said)
        ):
            trial.outcome, trial.problem = Outcome.BLOCKED, "the script did what a trial's copy of the files cannot:"
            trial.said = f"{ending.refusal or trial.said}. {self._needs_real_files}"


def _is_in_a_cluster() -> bool:
    with contextlib.suppress(ValueError, AttributeError, TypeError):  # The script will say what is wrong with it.
        return sum(map(len, json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {}).values())) > 1
    return False
