"""Pauses and times the garbage collector."""

import contextlib
import gc
import time
from typing import Iterator, List


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """For work that makes many objects and no garbage, such as parsing, whose time collecting would double."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def abandon(*things: object) -> None:
    """For a process that is about to end. Neither a collection nor the exit then goes through them."""
    holder: List[object] = list(things)
    holder.append(holder)
    gc.freeze()


class CollectionClock:
    """Adds up the collector's time from now on."""

    def __init__(self) -> None:
        self.secs = self._began = 0.0
        gc.callbacks.append(self._note)

    def _note(self, phase: str, _: object) -> None:
        now = time.perf_counter()
        self.secs, self._began = self.secs + (now - self._began) * (phase == "stop"), now
