"""Gathers all that a profiled trial finds out about its own process."""

import contextlib
import os
import pathlib
import platform
import re
import sys
from typing import Any, Callable, Optional

import tensorflow.compat.v1 as tf

from steptrace import internals, system
from steptrace.formats import source_files
from steptrace.garbage import CollectionClock
from steptrace.hooks.runtime.compat import HAS_EAGER_ADAPTERS
from steptrace.interception import Patches
from steptrace.launch.inspecting.call_log import CallLog
from steptrace.launch.inspecting.datasets import Datasets
from steptrace.launch.inspecting.eager_calls import EagerCalls
from steptrace.launch.inspecting.functions import Functions
from steptrace.launch.inspecting.graph_updates import GraphUpdates
from steptrace.launch.inspecting.models import ModelCalls
from steptrace.launch.inspecting.sessions import SessionRuns
from steptrace.launch.watching.python_seeds import state_of_draws
from steptrace.remedies.inspection import TAPE, TRACED_TAPE, Inspection
from steptrace.tuning import pipelines
from steptrace.tuning.applying import callers
from steptrace.tuning.trial import Runtime

_WATCHED_CALLS = 20
_WATCHED_STEPS = range(2, 6)  # The first builds the layers. A generator and its critic may take several for one round.


class Inspector:
    """Made as soon as TensorFlow has loaded."""

    def __init__(self, home: str, steps: Callable[[], int], patches: Patches, collector: CollectionClock) -> None:
        self._collector = collector
        self.runtime, self._seen = Runtime(), Inspection(version=list(internals.version()))
        self._log, self._python_calls = CallLog(home, steps), 0
        self._script = self._log.path_of(
            getattr(sys.modules["__main__"], "__file__", None) or ""
        )  # It is gone by exit.
        self._datasets = Datasets(self._log, patches)
        self._models = ModelCalls(self._log, self._datasets, patches)
        self._functions = Functions(self._log)
        self._watching: Optional[contextlib.ExitStack] = None
        SessionRuns(self._log, patches)
        GraphUpdates(self._log, patches)
        if HAS_EAGER_ADAPTERS:
            EagerCalls(self._seen, self._log, self._functions, patches)
        pipelines.at_each_map(patches, self._note_stage)
        pipelines.at_each_end(patches, self._note_pipeline)
        patches.at("py_func", self._note_python)
        patches.at("Tape.__enter__", self._note_tape)
        if internals.seeds_count_ops():
            patches.at("get_seed", self._note_seed)

    def on_step(self, step: int) -> None:
        if self._watching and step not in _WATCHED_STEPS:
            self._watching.close()
            self._watching = None
        elif step in _WATCHED_STEPS and not self._watching:
            self._watching = contextlib.ExitStack()
            self._watching.enter_context(self._functions)

    def conclude(self) -> Inspection:
        self.on_step(0)
        _describe(self.runtime)
        seen = self._seen
        seen.calls, seen.pipelines, seen.step = self._log.close(), self._datasets.pipelines(), self._functions.ran()
        seen.attributes, seen.is_keras_3 = sorted(self._functions.attributes), self._models.is_keras_3
        loaded = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        paths = [self._log.path_of(file) for file in loaded if isinstance(file, str) and file.endswith(".py")]
        seen.files = sorted({*filter(None, paths), *(place.path for calls in seen.calls for place in calls.stack)})
        seen.script, seen.collecting_secs = self._script or "", self._collector.secs
        gaps = [pipeline.steps[2] - pipeline.steps[1] for pipeline in seen.pipelines if len(pipeline.steps) > 2]
        seen.epoch_steps = max(gaps, default=0)
        return seen

    def _note_tape(self, enter: Any, tape: Any) -> Any:
        self._log.note(TAPE if tf.executing_eagerly() else TRACED_TAPE)
        return enter(tape)

    def _note_seed(self, get_seed: Any, op_seed: Optional[int]) -> Any:
        self._seen.seeds_count_ops |= (
            op_seed is None and not tf.executing_eagerly() and tf.get_default_graph().seed is not None
        )
        return get_seed(op_seed)

    def _note_stage(self, add: Any, *args: Any, **kwargs: Any) -> Any:
        stage = add(*args, **kwargs)
        if pipelines.keeps_state(stage):
            self.runtime.stateful_places += [f"{source_files.name_of(file)}:{line}" for file, line in callers()]
            self.runtime.input_draws_random |= any(map(pipelines.draws_random, pipelines.stateful_ops(stage)))
        return stage

    def _note_pipeline(self, dataset: Any) -> Any:
        self.runtime.input_shares_state |= pipelines.shares_state(dataset)
        return dataset

    def _note_python(self, call: Any, *args: Any, **kwargs: Any) -> Any:
        self.runtime.calls_python = True
        self._python_calls += 1
        if self._python_calls > _WATCHED_CALLS:
            return call(*args, **kwargs)
        before = state_of_draws()
        try:
            return call(*args, **kwargs)
        finally:
            self.runtime.input_draws_random |= state_of_draws() != before


def _describe(runtime: Runtime) -> None:
    kinds = {device.device_type for device in tf.config.experimental.list_physical_devices()}
    runtime.has_gpu = "GPU" in kinds
    runtime.has_xla = "XLA_CPU" in kinds or getattr(tf.test, "is_built_with_xla", bool)()
    runtime.has_onednn_switch = internals.version() >= (2, 0) and platform.machine() in ("x86_64", "AMD64")
    runtime.has_glibc = platform.libc_ver()[0] == "glibc"
    runtime.kernel_secs, runtime.memory_bytes = os.times().system, system.resident_limit()
    with contextlib.suppress(OSError):
        loaded = re.search(rb"/(lib(?:iomp5|gomp|omp))\b", pathlib.Path("/proc/self/maps").read_bytes())
        runtime.openmp = loaded[1].decode() if loaded else ""
