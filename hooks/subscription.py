"""One hook's progress through its schedule in one session."""

import copy
import itertools
import logging
from dataclasses import dataclass
from typing import List, Optional

from steptrace.hooks.destination import Destination
from steptrace.hooks.request import Request
from steptrace.hooks.run_folder import RunFolder
from steptrace.triggers import FlightRecorder, Trigger
from steptrace.units import duration

_log = logging.getLogger("steptrace")
_MOST_LISTED = 1000


@dataclass
class Tally:
    """What one hook has seen, over all its sessions."""

    steps: int = 0
    traced: int = 0


class Subscription:
    """Outlives a session that is recovered, so that no step is traced twice and counted steps carry on."""

    folder: RunFolder

    def __init__(self, request: Request, destination: Destination, tally: Tally) -> None:
        self.request, self.destination, self.tally = request, destination, tally
        self.triggers: List[Trigger] = copy.deepcopy(request.schedule.triggers)
        self.recorder = next((trigger for trigger in self.triggers if isinstance(trigger, FlightRecorder)), None)
        self.typical_step: Optional[bytes] = None
        self.settled = 0  # Every scheduled step up to here has been traced or reported.
        self.target = request.schedule.next_after(0)
        self.last_step = 0
        self.in_use = False

    def open(self, now: float) -> None:
        self.folder = RunFolder.open(self.destination.folder(self.request.output_dir), self.destination)
        self.in_use = True
        for trigger in self.triggers:
            trigger.start(now, self.request.output_dir, self.folder.storage.exists)

    def start_at(self, step: int) -> None:
        """Steps that were over before this session began are not this session's to trace."""
        for passed in itertools.islice(self.request.schedule.between(self.settled, step, periodic=False), _MOST_LISTED):
            self.folder.miss(passed, f"the run began after it, at global step {step}", unless_written=True)
        self._settle(step)

    def reached(self, step: int) -> List[int]:
        """The scheduled steps that a trace of `step` answers."""
        answered = list(itertools.islice(self.request.schedule.between(self.settled, step), _MOST_LISTED))
        for jumped in answered:
            if jumped != step:
                self.folder.miss(jumped, f"the global step jumped past it; step {step} was traced in its place")
        self._settle(step)
        self.tally.traced += 1
        return answered

    def _settle(self, step: int) -> None:
        self.settled = max(self.settled, step)
        self.target = self.request.schedule.next_after(self.settled)

    def close(self, last_step: int, why: str, state: str) -> None:
        self.last_step, self.in_use = last_step, False
        schedule = self.request.schedule
        left = list(itertools.islice(schedule.between(self.settled, float("inf"), periodic=False), _MOST_LISTED))
        for step in left:
            self.folder.miss(step, f"never reached: {why}", unless_written=True)
        if left and state != "recovering":
            listed = ", ".join(map(str, left[:8])) + (", ..." if len(left) > 8 else "")
            _log.warning("steptrace: scheduled steps never reached, as %s: %s", why, listed)
        overhead = self.recorder and self.recorder.overhead()
        if overhead:
            self.folder.note(flight_recorder=overhead)
            _log.warning(
                "steptrace: with the flight recorder a step took %s, against %s untraced.",
                duration(overhead["recorded_us"]), duration(overhead["untraced_us"]),
            )  # fmt: skip
        self.folder.close(state)
