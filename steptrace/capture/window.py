"""Decides in which steps Python is measured closely: those around each traced one."""

STEPS_BEFORE = 3
_STEPS_AFTER = 4
_LEAST_SECS = 0.05  # A window of quick steps goes on until it has some samples.
MOST_SECS_AFTER = 2.0
_HELD_SECS = 1.0
_LEAST_GAP_SECS, MOST_AIMED_GAP_SECS, _LEAST_GAP_SHARE = 0.0003, 0.02, 0.05
_MOST_AIMS = 40  # For each loop. Each takes up to 5 ms.
_FREE_SECS, _MOST_SHARE = 10.0, 0.05  # Beyond the first seconds, windows get only a share of the loop's time.


class Window:
    def __init__(self, now: float) -> None:
        self.is_open = False
        self._started = self._opened = self._traced_at = now
        self._steps_left = self._aims = 0
        self._is_aiming = False
        self._spent = self._held_until = 0.0

    def hold_open(self, now: float) -> None:
        """For a while, with no trace."""
        self._held_until = now + _HELD_SECS

    def stay_open(self, now: float) -> None:
        """As after a traced step."""
        self._steps_left, self._traced_at = _STEPS_AFTER + 1, now

    def takes_aim(self, gap_secs: float, step_secs: float) -> bool:
        """At a gap that matters, and that is too short for samples to fall into fairly by themselves."""
        is_wanted = max(_LEAST_GAP_SECS, _LEAST_GAP_SHARE * step_secs) <= gap_secs < MOST_AIMED_GAP_SECS
        is_taken = is_wanted and self._aims < _MOST_AIMS
        self._aims, self._is_aiming = self._aims + is_taken, self._is_aiming or is_taken
        return is_taken

    def update(self, now: float, steps_to_target: float, kept_trace: bool) -> None:
        """After each step that is not on the fast path."""
        self._steps_left -= 1
        if kept_trace:
            self._steps_left, self._traced_at = _STEPS_AFTER, now
        spent = self._spent + (now - self._opened if self.is_open else 0)
        follows = (self._steps_left > 0 or self._is_aiming) and now - self._traced_at < MOST_SECS_AFTER
        wanted = follows or steps_to_target <= STEPS_BEFORE + 1 or (self.is_open and now - self._opened < _LEAST_SECS)
        wanted = (wanted or now < self._held_until) and spent < _FREE_SECS + _MOST_SHARE * (now - self._started)
        if wanted and not self.is_open:
            self._opened = now
        elif self.is_open and not wanted:
            self._spent = spent
        self.is_open, self._is_aiming = wanted, False
