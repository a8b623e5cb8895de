"""`SessionRunHook`s that trace chosen steps. Each can be configured from gin, and works without it."""

import gin

from steptrace import triggers as _triggers
from steptrace.hooks.cost_model_hook import CostModelHook, session_config
from steptrace.hooks.live_graph import OrderHook, after, order, placed_as
from steptrace.hooks.plain_session import tracing
from steptrace.hooks.profiler_hook import ProfilerHook
from steptrace.hooks.trace_hook import TraceHook
from steptrace.schedule import Schedule
from steptrace.triggers import AfterSlowStep, EverySeconds, FlightRecorder, OnFile, OnSignal

__all__ = [
    "AfterSlowStep",
    "CostModelHook",
    "EverySeconds",
    "FlightRecorder",
    "OnFile",
    "OnSignal",
    "OrderHook",
    "ProfilerHook",
    "Schedule",
    "TraceHook",
    "after",
    "order",
    "placed_as",
    "session_config",
    "tracing",
]

# Registered here and not by decorators, so that `steptrace run` can register them again with the script's own gin.
for _class in (TraceHook, CostModelHook, ProfilerHook, OrderHook, *_triggers.Trigger.__subclasses__()):
    if _class.__module__.startswith("steptrace."):
        gin.configurable(module=__name__)(_class)
session_config = gin.configurable(module=__name__)(session_config)
placed_as = gin.configurable(module=__name__)(placed_as)
