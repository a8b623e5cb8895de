"""A process has one hardware tracer. A second FULL_TRACE raises, after its step has been applied."""

import sys
import threading
import weakref
from typing import Any, Optional

from steptrace.hooks.request import TRACE_LEVELS

_lock = threading.Lock()
_holder: Optional["weakref.ref[Any]"] = None
_PROFILERS = ("tensorflow.python.profiler.profiler_v2", "tensorflow.python.eager.profiler")


def take(run: Any, level: int) -> int:
    """The level that `run` may use: SOFTWARE_TRACE, which loses only GPU kernels, while the tracer is taken."""
    global _holder
    if level == TRACE_LEVELS["SOFTWARE_TRACE"]:
        return level
    with _lock:
        profiling = any(getattr(sys.modules.get(name), "_profiler", None) is not None for name in _PROFILERS)
        if profiling or (_holder and _holder() is not None):
            return TRACE_LEVELS["SOFTWARE_TRACE"]
        _holder = weakref.ref(run)
        return level


def give_back(run: Any) -> None:
    global _holder
    if _holder and run is not None and _holder() is run:
        _holder = None
