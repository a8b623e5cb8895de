"""Extra time on an untraced step of `model.fit`, over an empty callback. It needs TensorFlow 2.

Whole fits differ by many times the target. So one fit is cut into short blocks, and for every other block all that
steptrace has put in front of Keras and TensorFlow is taken out again.
The time that its thread takes to pass the steps on is added.
"""

import contextlib
import gc
import statistics
import time
from typing import Any, List, Tuple

import steptrace
from benchmarks import measure
from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import HAS_EAGER_ADAPTERS, tensorflow
from steptrace.interception import Interception
from steptrace.probe.owner import Probe

FAR = 10**9
BLOCK, BLOCKS, WARM_UP, MOST_US = 20, 2000, 1000, 20


def _extra_us(folder: str, is_attached: bool) -> Tuple[List[float], float]:
    keras = tensorflow.keras
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    ticks: List[float] = []
    switches: List[Tuple[Any, str, Any, Any]] = []

    booking: List[float] = []

    def timed(exchange: Any, probe: Any) -> None:
        started = time.thread_time()
        exchange(probe)
        booking.append(time.thread_time() - started)

    def on_batch_begin(batch: int, logs: Any) -> None:
        if batch == 0:
            live = [each for each in gc.get_objects() if type(each) is Interception and each._active]
            live = [each for each in live if each._name != "_exchange"]
            switches.extend((each._owner(), each._name, each._wrapper, each._wrapper.__wrapped__) for each in live)
            switches.append((model, "train_function", model.train_function, model.train_function.__wrapped__))
        if batch == WARM_UP:
            booking.clear()  # Until now it has also read source files, which it does once.
        if batch % BLOCK == 0:
            for owner, name, ours, theirs in switches:
                (object.__setattr__ if owner is model else setattr)(owner, name, theirs if batch // BLOCK % 2 else ours)
        ticks.append(time.perf_counter())

    hook = TraceHook(folder, [FAR])
    callbacks = [keras.callbacks.LambdaCallback(on_train_batch_begin=on_batch_begin)]
    callbacks.append(keras.callbacks.Callback() if is_attached else steptrace.keras.Callback(hook))
    data = tensorflow.data.Dataset.from_tensors(([[1.0]], [[1.0]])).repeat()
    attached = steptrace.attach(hooks=hook) if is_attached else contextlib.nullcontext()
    with attached, Interception(Probe, "_exchange", timed):
        model.fit(data, steps_per_epoch=BLOCK * BLOCKS + 1, callbacks=callbacks, verbose=0, shuffle=False)
    steps = measure.beyond(ticks[1:], ticks)
    blocks = [statistics.median(steps[start : start + BLOCK]) * 1e6 for start in range(0, len(steps), BLOCK)]
    return measure.beyond(blocks[2::2], blocks[1::2]), sum(booking) * 1e6 / ((len(steps) - WARM_UP) / 2)


def run(scratch: str) -> None:
    if not HAS_EAGER_ADAPTERS:
        print("skipped: it needs TensorFlow 2.4 or later")
        return
    for name in ("Callback", "attach"):
        extra, booking_us = _extra_us(f"{scratch}/{name}", name == "attach")
        figures = f"{measure.spread(extra, 1, 'us')} and {booking_us:.1f} us of bookkeeping; target {MOST_US} us"
        measure.judge(f"untraced Keras step, {name}", figures, statistics.median(extra) + booking_us <= MOST_US)
