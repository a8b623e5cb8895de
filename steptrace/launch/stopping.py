"""`steptrace run --stop_after`: ends the script once enough steps are measured."""

import sys
from typing import Any

from steptrace.analysis.warm_up import warm_up_steps
from steptrace.hooks.base import StepHook
from steptrace.model.job import JobState
from steptrace.probe import owner
from steptrace.record.layout import TRAIN


class _EnoughSteps(SystemExit):
    """Unwinds the script as `sys.exit(0)` would, so that its `finally` blocks and exit handlers run."""


class StopHook(StepHook):
    def __init__(self, measured_steps: int) -> None:
        super().__init__(steps=())
        self._wanted, self._steps = measured_steps, 0
        owner.start([]).patches().at("MonitoredSession.close", _close_as_if_finished)

    def on_step(self, step: int) -> None:
        self._steps += self.current_stage() == TRAIN
        if self._steps - warm_up_steps(self._steps) >= self._wanted:
            print(f"steptrace: stopping the script at step {step}, as --stop_after asks.", file=sys.stderr)
            owner.start([]).state = JobState.STOPPED
            raise _EnoughSteps(0)


def _close_as_if_finished(close: Any, session: Any, exception_type: Any = None) -> None:
    """So that the script's own hooks end as usual, with a last checkpoint and their summaries flushed."""
    close(session, None if exception_type is _EnoughSteps else exception_type)
