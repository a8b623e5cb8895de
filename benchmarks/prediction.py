"""`simulate` against real untraced steps. These come from other sessions than the traces, interleaved with them."""

import contextlib
import functools
import os
import statistics
import time
from typing import Any

import steptrace
from benchmarks import measure, trainers
from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import tf

SIZED = os.path.join(os.path.dirname(__file__), "scripts", "sized.py")
UNSEEN = {"mlp": 512, "cnn": 16, "embedding": 64, "rnn": 64, "transformer": 16}  # Models, with their batch sizes.


def _slow_input(batches: Any) -> Any:
    def wait(images: Any) -> Any:
        time.sleep(0.08)
        return images

    return batches.map(
        lambda images, labels: (tf.reshape(tf.py_func(wait, [images], tf.float32), images.shape), labels)
    )


def _judge(name: str, predicted: float, real: float, tolerance: float, more: str = "") -> None:
    figures = f"{predicted / 1e3:.1f} ms predicted, {real / 1e3:.1f} ms measured: {predicted / real - 1:+.1%}{more}"
    measure.judge(name, figures, abs(predicted / real - 1) <= tolerance)


def _unfitted(scratch: str) -> None:
    """Each model's traces alone, against the untraced steps between them."""
    for model, batch in UNSEEN.items():
        errors = []
        for number in range(3):
            folder = f"{scratch}/{model}{number}"
            measure.process(
                "-m", "steptrace", "run", "--steps=every:8", f"--output_dir={folder}", SIZED, model, str(batch), "80"
            )
            result = steptrace.load(folder).simulate()[0]
            errors.append(result.uncalibrated_us / result.untraced_us - 1)
        figures = f"{measure.spread(errors, 100, '%')} of {result.untraced_us / 1e3:.1f} ms"
        measure.judge(f"{model}, unfitted", figures, abs(statistics.median(errors)) <= 0.1)


def run(scratch: str) -> None:
    _unfitted(scratch)

    def traced(name: str) -> Any:
        return [TraceHook(f"{scratch}/{name}", "every:6")]

    sessions = {
        "mnist traced": trainers.training("mnist", traced("mnist")),
        "mnist": trainers.training("mnist", []),
        "cifar10 traced": trainers.training("cifar10", traced("cifar10")),
        "cifar10": trainers.training("cifar10", []),
        "slow input traced": trainers.training("mnist", traced("slow"), change=_slow_input),
        "slow input": trainers.training("mnist", [], change=_slow_input),
        "narrow": trainers.training("mnist", [], "mnist_network.hidden = 128"),
    }
    with contextlib.ExitStack() as stack:
        steps = {name: stack.enter_context(session) for name, session in sessions.items()}
        samples = measure.interleaved(
            {name: functools.partial(measure.seconds, step) for name, step in steps.items()}, 60
        )
    real = {name: statistics.median(times) * 1e6 for name, times in samples.items()}

    def predict(name: str, **what_if: Any) -> Any:
        return steptrace.load(f"{scratch}/{name}").simulate(steptrace.WhatIf(**what_if))[0]

    for name in ("mnist", "cifar10"):
        result = predict(name)
        _judge(
            f"{name} step",
            result.predicted_us,
            real[name],
            0.10,
            f" ({result.uncalibrated_us / real[name] - 1:+.1%} uncalibrated)",
        )
    free = predict("slow", free_input=True)
    _judge("saving from free input", free.baseline_us - free.predicted_us, real["slow input"] - real["mnist"], 0.15)
    narrow = predict("mnist", faster=dict.fromkeys(["(Adam/update_)?(dense1|logits)", "dropout"], 8))
    _judge(
        "saving from a dense layer 1/8 as wide",
        narrow.baseline_us - narrow.predicted_us,
        real["mnist"] - real["narrow"],
        0.15,
    )
