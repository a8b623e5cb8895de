"""Counts on a function's variables going as it returns, while threads take turns as often as they can."""

import sys
import time

from steptrace.model.loop import Loop
from steptrace.probe import owner, threads
from steptrace.probe.loop_log import LoopLog


def zero_from(buffer):
    view = memoryview(buffer)
    return sum(view[0] for _ in range(20))


def work(depth):
    """A deep stack takes longer to sample."""
    buffer, end = bytearray(1), time.monotonic() + 1
    while not depth and time.monotonic() < end:
        buffer.append(zero_from(buffer))  # It cannot grow while a view of it lasts.
    return depth and work(depth - 1)


probe = owner.start(["no folder"])
log = LoopLog(probe, Loop())
log.thread = threads.get_ident()
log.sample_densely(time.perf_counter() + 60)
sys.setswitchinterval(1e-6)
work(400)
print(0 if probe.link.fault else len(probe.stacks))
