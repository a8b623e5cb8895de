"""Extra time on an untraced step of `model.fit`, over an empty callback. It needs TensorFlow 2."""

import contextlib
import statistics
import time
from typing import Any, Callable, Dict, List

import steptrace
from benchmarks import measure
from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import HAS_EAGER_ADAPTERS, tensorflow

FAR = 10**9
STEPS, WARM_UP, ROUNDS = 300, 100, 90
MOST_US = 20


def run(scratch: str) -> None:
    if not HAS_EAGER_ADAPTERS:
        print("skipped: it needs TensorFlow 2.15 or later")
        return
    keras = tensorflow.keras
    ticks: List[float] = []

    class Clock(keras.callbacks.Callback):  # type: ignore[name-defined,misc]
        def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
            ticks.append(time.perf_counter())

    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    data = tensorflow.data.Dataset.from_tensors(([[1.0]], [[1.0]])).repeat()

    def per_step(callback: Any, attached: bool = False) -> float:
        ticks.clear()
        with steptrace.attach(f"{scratch}/attached", [FAR]) if attached else contextlib.nullcontext():
            model.fit(data, steps_per_epoch=STEPS, callbacks=[Clock(), callback], verbose=0, shuffle=False)
        return statistics.median(later - earlier for earlier, later in zip(ticks[WARM_UP:], ticks[WARM_UP + 1 :]))

    contenders: Dict[str, Callable[[], float]] = {
        "empty": lambda: per_step(keras.callbacks.Callback()),
        "Callback": lambda: per_step(steptrace.keras.Callback(TraceHook(f"{scratch}/callback", [FAR]))),
        "attach": lambda: per_step(keras.callbacks.Callback(), attached=True),
    }
    samples = measure.interleaved(contenders, ROUNDS)
    empty_us = statistics.median(samples["empty"]) * 1e6
    for name in ("Callback", "attach"):
        extra_us = statistics.median(measure.beyond(samples[name], samples["empty"])) * 1e6
        figures = f"{extra_us:+.1f} us on an empty callback's {empty_us:.0f} us; at most {MOST_US} us"
        measure.judge(f"untraced Keras step, {name}", figures, extra_us <= MOST_US)
