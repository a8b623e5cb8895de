"""Spares each process of a test the garbage collector's work on TensorFlow's modules, which is a third of its start."""

import gc
import sys

USUAL = gc.get_threshold()


def collect_as_usual_once_loaded(phase, _):
    spec = getattr(sys.modules.get("tensorflow"), "__spec__", None)
    if phase == "stop" and spec and not getattr(spec, "_initializing", False):
        gc.callbacks.remove(collect_as_usual_once_loaded)
        gc.freeze()
        if gc.get_threshold()[0] == 50_000:  # Or else the script has set its own.
            gc.set_threshold(*USUAL)


gc.set_threshold(50_000)
gc.callbacks.append(collect_as_usual_once_loaded)
