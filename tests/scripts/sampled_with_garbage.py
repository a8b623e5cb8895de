"""Is sampled while collections give up the interpreter, as TensorFlow's finalizers do, and its stack keeps changing."""

import gc
import time

from steptrace.model.loop import Loop
from steptrace.probe import owner, threads
from steptrace.probe.loop_log import LoopLog


def give_way(phase, info):
    if phase == "start" and threads.get_ident() != main:
        time.sleep(0.0005)


def descend(depth):
    return descend(depth - 1) if depth else time.sleep(0.0002)


def climb(depth, first=0, second=0, third=0):
    return climb(depth - 1, depth, depth, depth) if depth else time.sleep(0.0002)


main, probe = threads.get_ident(), owner.start(["no folder"])
log = LoopLog(probe, Loop())
log.thread = main
log.sample_densely(time.perf_counter() + 2)
gc.callbacks.append(give_way)
gc.set_threshold(30)
end = time.monotonic() + 1.5
while time.monotonic() < end:
    descend(300)
    climb(40)
print(0 if probe.link.fault else len(probe.stacks))
