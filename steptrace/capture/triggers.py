"""Reasons to trace a step that no schedule could name in advance."""

import collections
import logging
import math
import os
import signal
import statistics
import threading
from types import FrameType
from typing import Callable, Deque, Dict, Optional

from steptrace.errors import InputError

_log = logging.getLogger("steptrace")
_HISTORY = 31
_NOISE_SECS = 0.005  # A step is not slow by less than the operating system's own jitter.


def _above(name: str, value: float, floor: float) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not floor < value < math.inf:
        raise InputError(f"{name} must be a number above {floor:g}, not {value!r}.")
    return value


class Trigger:
    """Decides while the job runs which steps to trace. Subclass it, write `due`, and put one in a hook's `steps`.

    Each session works on its own deep copy. Times are seconds on a monotonic clock. A trigger that raises is reported
    and not asked again.
    """

    name = ""  # What the manifest calls it. "" means the name of its class.

    def start(self, now: float, folder: str, exists: Callable[[str], bool]) -> None:
        """The session is about to run its first step. `exists` can also test a remote path under `folder`."""

    def due(self, now: float) -> bool:
        """Whether to trace the coming step."""
        raise NotImplementedError

    def served(self, now: float) -> None:
        """The step that it asked for was kept."""

    def observe(self, now: float, run_secs: float, traced: bool) -> None:
        """A step ended."""


class EverySeconds(Trigger):
    """Traces the first step to start after each interval.

    Args:
        seconds: the interval.
    """

    name = "timer"

    def __init__(self, seconds: float) -> None:
        self._seconds = _above("seconds", seconds, 0)
        self._next = math.inf

    def start(self, now: float, folder: str, exists: Callable[[str], bool]) -> None:
        self.served(now)

    def due(self, now: float) -> bool:
        return now >= self._next

    def served(self, now: float) -> None:
        self._next = now + self._seconds


class _SignalCounter:
    """Stays installed for good: with the default handler back, a late request would kill the job."""

    def __init__(self) -> None:
        self.count = 0
        self._previous: object = None
        self._handling = False

    def install(self) -> None:
        if signal.getsignal(signal.SIGUSR1) is self:
            return
        if threading.current_thread() is threading.main_thread():
            self._previous = signal.signal(signal.SIGUSR1, self)
        else:
            _log.warning("steptrace: SIGUSR1 can only be caught from the main thread. Use a trigger file instead.")

    def __call__(self, number: int, frame: Optional[FrameType]) -> None:
        self.count += 1
        if callable(self._previous) and not self._handling:
            self._handling = True  # The program's handler may pass the signal back to this one.
            try:
                self._previous(number, frame)
            finally:
                self._handling = False


_signals = _SignalCounter()


class OnSignal(Trigger):
    """Traces the next step after the process gets SIGUSR1. The program's own handler still runs."""

    name = "signal"

    def __init__(self) -> None:
        if not hasattr(signal, "SIGUSR1"):
            raise InputError("this system has no SIGUSR1. Use a trigger file instead.")
        _signals.install()
        self._served = self._asked = _signals.count

    def start(self, now: float, folder: str, exists: Callable[[str], bool]) -> None:
        _signals.install()

    def due(self, now: float) -> bool:
        self._asked = _signals.count
        return self._asked != self._served

    def served(self, now: float) -> None:
        self._served = self._asked

    def __deepcopy__(self, memo: object) -> "OnSignal":
        return self  # One signal asks for one trace, however many sessions come and go.


class OnFile(Trigger):
    """Traces the next step each time a file is created or touched.

    The file is left in place, so that every task of a cluster sees it. Touching counts for local files only.

    Args:
        path: the file. None means "trace_now" in the hook's `output_dir`.
        poll_secs: the least time between looks.
    """

    name = "file"

    def __init__(self, path: Optional[str] = None, poll_secs: float = 0.25) -> None:
        self._path = path
        self._poll_secs = _above("poll_secs", poll_secs, 0)
        self._next_look = 0.0
        self._seen: Optional[int] = None
        self._pending = False

    def start(self, now: float, folder: str, exists: Callable[[str], bool]) -> None:
        self._file = self._path or os.path.join(folder, "trace_now")
        self._exists = exists
        self._seen = self._stamp()
        if "://" in self._file:
            self._poll_secs = max(self._poll_secs, 10)  # A look is a network call.

    def _stamp(self) -> Optional[int]:
        try:
            return (0 if self._exists(self._file) else None) if "://" in self._file else os.stat(self._file).st_mtime_ns
        except OSError:
            return None

    def due(self, now: float) -> bool:
        if now >= self._next_look:
            self._next_look = now + self._poll_secs
            stamp, self._seen = self._seen, self._stamp()
            self._pending |= self._seen not in (None, stamp)
        return self._pending

    def served(self, now: float) -> None:
        self._pending = False


class _RecentSteps:
    def __init__(self, factor: float) -> None:
        self._factor = _above("factor", factor, 1)
        self.seconds: Deque[float] = collections.deque(maxlen=_HISTORY)

    def is_slow(self, run_secs: float) -> bool:
        if len(self.seconds) < 3 or run_secs < _NOISE_SECS:
            return False
        median = statistics.median(self.seconds)
        return run_secs > max(self._factor * median, median + _NOISE_SECS)


class AfterSlowStep(Trigger):
    """Traces the step that follows a slow one. The slow step itself is over by then: see `FlightRecorder`.

    Args:
        factor: how many times the median of recent untraced steps counts as slow.
        cooldown_secs: the least time between two such traces.
    """

    name = "after slow step"

    def __init__(self, factor: float = 3.0, cooldown_secs: float = 60.0) -> None:
        self._recent = _RecentSteps(factor)
        self._cooldown_secs = cooldown_secs and _above("cooldown_secs", cooldown_secs, 0)
        self._quiet_until = -math.inf
        self._pending = False

    def due(self, now: float) -> bool:
        return self._pending

    def served(self, now: float) -> None:
        self._pending, self._quiet_until = False, now + self._cooldown_secs

    def observe(self, now: float, run_secs: float, traced: bool) -> None:
        if not traced:
            self._pending |= now >= self._quiet_until and self._recent.is_slow(run_secs)
            self._recent.seconds.append(run_secs)


class FlightRecorder(Trigger):
    """Traces every step and keeps only the slow ones.

    The first few steps after the warm-up run untraced, so that it can state what it costs.

    Args:
        factor: how many times the median of recent steps counts as slow.
    """

    name = "flight recorder"
    BASELINE_STEPS = 4

    def __init__(self, factor: float = 2.0) -> None:
        self._recent = _RecentSteps(factor)
        self._untraced: Deque[float] = collections.deque(maxlen=_HISTORY)
        self._steps = 0

    def due(self, now: float) -> bool:
        return self._steps >= self.BASELINE_STEPS

    def keeps(self, run_secs: float) -> bool:
        return self._recent.is_slow(run_secs)

    def observe(self, now: float, run_secs: float, traced: bool) -> None:
        self._steps += 1
        (self._recent.seconds if traced else self._untraced).append(run_secs)

    def overhead(self) -> Optional[Dict[str, int]]:
        """Median step times with and without recording, once both are known."""
        if not (self._untraced and self._recent.seconds):
            return None
        return {
            "recorded_us": round(statistics.median(self._recent.seconds) * 1e6),
            "untraced_us": round(statistics.median(self._untraced) * 1e6),
        }
