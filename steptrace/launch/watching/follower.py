"""Follows a seeded trial through all of its training loops, ends it where its plan says, and reports its course."""

import atexit
import dataclasses
import json
import math
import os
import pathlib
import sys
import time
from typing import TYPE_CHECKING, Any, Callable, Dict, List, Optional

from steptrace import system
from steptrace.capture import keras_backend
from steptrace.errors import describe_exception
from steptrace.hooks.attaching.attach import Attachment
from steptrace.hooks.backends import devices
from steptrace.hooks.runtime.compat import HAS_EAGER_ADAPTERS, VERSION
from steptrace.hooks.runtime.subscriber import calling_subscriber
from steptrace.hooks.trace import TraceHook
from steptrace.interception import Patches
from steptrace.launch.in_trial import TrialHook
from steptrace.launch.settings import TRIAL_REPORT
from steptrace.launch.watching.counted_draws import CountedDraws
from steptrace.launch.watching.op_seeds import OpSeeds
from steptrace.launch.watching.step_values import StepValues
from steptrace.launch.watching.weights import Weights
from steptrace.probe import owner
from steptrace.record.layout import TRAIN
from steptrace.tuning.course import END, Course, Plan
from steptrace.tuning.fingerprints import Fingerprints

if TYPE_CHECKING:
    from steptrace.launch.inspecting.inspector import Inspector

_NUDGED_SKETCHES = 8
_DENSE_SKETCHES = 256  # After each so many, they are taken half as often.
_LEAST_LOOP_STEPS = 5  # A shorter loop is a warm-up.
_MOST_BATCHES = 2000


class Follower(TrialHook):
    """Made as soon as TensorFlow has loaded.

    Args:
        unused_parameters: names the varied gin parameters that the script never took up.
    """

    def __init__(self, folder: str, plan: Plan, patches: Patches, unused_parameters: Callable[[], List[str]]) -> None:
        super().__init__()
        self.inspector: Optional["Inspector"] = None
        self._unused_parameters = unused_parameters
        self._attachment: Optional[Attachment] = None
        self._folder, self._plan, self._pid = folder, plan, os.getpid()
        self._origin = time.perf_counter() - system.age_secs()
        self._course, self._seeds = Course(0, False, [], loaded_secs=self._age()), OpSeeds(patches, plan.own_seeds)
        self._last_steps: Dict[object, int] = {}  # By loop.
        self._last_step, self._spacing, self._sketches, self._watching_secs = 0, 1, 0, 0.0
        if plan.watches:
            self._weights, self._values = Weights(patches), StepValues(patches)
            self._course.batches = Fingerprints(patches, _MOST_BATCHES).by_pipeline
            if HAS_EAGER_ADAPTERS:
                CountedDraws(patches, self._seeds)
        atexit.register(self._report, is_whole=True)

    def start(self, trace_dir: Optional[str]) -> None:
        """Just before the script's first session or eager op."""
        self._attachment = self.take_over([TraceHook(trace_dir, "auto", formats=["run_metadata"])] if trace_dir else [])

    def steps(self) -> int:
        return self._course.steps

    def end(self, session: Any) -> None:
        if self._plan.only_trains and self.steps() >= _LEAST_LOOP_STEPS:
            self.finish()

    def on_step(self, step: int) -> None:
        if self.current_stage() != TRAIN:
            return
        # A new loop may go on with an earlier one's numbers, or start its own.
        before = self._last_steps.get(calling_subscriber(), self._last_step)
        self._last_steps[calling_subscriber()] = self._last_step = step
        count, plan = self._course.steps + (step - before if step > before else step), self._plan
        self._seeds.next_step()
        # A pace needs two calls, however many steps each takes.
        is_last = bool(self._course.ticks and count >= (plan.last_step or math.inf)) or self._is_late()
        try:
            self._watch(count, is_last) if plan.watches else None
        except Exception as error:  # A hook's errors are otherwise passed over, and this would pass for no weights.
            self._plan = Plan()
            self.finish(
                f"steptrace could not watch step {count}, through no fault of the script's: {describe_exception(error)}"
            )
        self._course.ticks.append((count, self._age()))
        self.inspector.on_step(len(self._course.ticks)) if self.inspector else None
        if is_last:
            self.finish()

    def finish(self, problem: str = "") -> None:
        """With no unwinding, since the script's `finally` blocks may save, export or upload."""
        self._report(False, problem)
        os._exit(0)

    def _age(self) -> float:
        return time.perf_counter() - self._origin

    def _is_late(self) -> bool:
        """However long the start took, a few steps would show next to nothing."""
        ticks, plan = self._course.ticks, self._plan
        is_past = plan.secs is not None and self._age() > plan.secs
        return is_past and len(ticks) >= plan.least_steps and self._age() > ticks[1][1] + plan.least_secs

    def _watch(self, step: int, is_last: bool) -> None:
        began = time.perf_counter()
        self._weights.note_step()
        self._values.note_step(step)
        if step % self._spacing == 0 or is_last:
            self._weights.sketch(step, self._plan.nudges and self._sketches < _NUDGED_SKETCHES)
            self._sketches += 1
            # Powers of two, so that two trials have steps in common even if they thin out at different times.
            is_costly = self._sketches % _NUDGED_SKETCHES == 0 and self._watching_secs > self._age() / 4
            self._spacing *= 2 if is_costly or self._sketches % _DENSE_SKETCHES == 0 else 1
        self._watching_secs += time.perf_counter() - began

    def _report(self, is_whole: bool, problem: str = "") -> None:
        if os.getpid() != self._pid:
            return
        devices.wait()
        course = dataclasses.replace(self._course, secs=self._age(), is_whole=is_whole)
        course.ticks[-1:] = [(step, age if is_whole else course.secs) for step, age in course.ticks[-1:]]
        course.peak_bytes = system.resident_and_peak()[1]
        course.frozen_draws, course.is_seeded = self._seeds.frozen_draws, self._seeds.is_seeded
        if self._plan.watches:
            self._weights.sketch(END) if is_whole else None
            course.weights = list(self._weights.found.values())
            course.losses, course.feeds = self._values.losses, self._values.feeds
        loaded = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        for path in set(self._plan.out_of_reach).intersection(loaded):
            problem = f"it imported the real {path}, and not its copy. Put its folder on PYTHONPATH."
        for name in self._unused_parameters()[: bool(course.steps)]:
            problem = f"the script never used the gin parameter {name}."
        report = {"problem": problem, "course": vars(course), "why_no_steps": self._why_no_steps()}
        if self.inspector:
            owner.start([]).stop(is_exit=False)
            report["inspection"] = dataclasses.asdict(self.inspector.conclude())
            report["runtime"] = dataclasses.asdict(self.inspector.runtime)
        pathlib.Path(self._folder, TRIAL_REPORT).write_text(json.dumps(report))

    def _why_no_steps(self) -> str:
        if keras_backend.other_backend():
            return f"Keras runs on {keras_backend.other_backend()}, and steptrace times only its TensorFlow back end."
        if not (HAS_EAGER_ADAPTERS or (self._attachment and self._attachment.sessions.saw_session)):
            return f"it ran no session, and steptrace follows other loops only from TensorFlow 2.4, not {VERSION}."
        return ""
