"""Has a step draw the same random numbers whether it runs eagerly, or in any of the graphs of a tf.function.

A random op keeps its place in its own kernel. So each new graph, as for a last batch that is short, starts its numbers
again, where an eager step goes on. Here the place is a count that all of a function's graphs share.
"""

import collections
import functools
import inspect
import sys
import weakref
from typing import Any, Counter, Optional

import numpy as np
import tensorflow.compat.v1 as tf

from steptrace import internals
from steptrace.interception import Patches
from steptrace.launch.watching.op_seeds import OpSeeds

_STATELESS = {
    "random_uniform": "StatelessRandomUniform",
    "random_uniform_int": "StatelessRandomUniformInt",
    "random_standard_normal": "StatelessRandomNormal",
    "truncated_normal": "StatelessTruncatedNormal",
    "multinomial": "StatelessMultinomial",
}


class CountedDraws:
    """It is for TensorFlow 2, and only for a trial that is watched, as the counting takes time."""

    def __init__(self, patches: Patches, seeds: OpSeeds) -> None:
        self._seeds, self._function_type = seeds, type(tf.function(lambda: None))
        self._eager: Counter[int] = collections.Counter()  # This and the next are by the op's seed.
        self._of_functions: "weakref.WeakKeyDictionary[Any, Counter[int]]" = weakref.WeakKeyDictionary()
        for name, stateless in _STATELESS.items():
            patches.on(internals.get("random_ops"), name, functools.partial(self._draw, getattr(tf.raw_ops, stateless)))
        patches.at("set_global_seed", self._start_again)

    def _draw(self, stateless: Any, draw: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(inspect.signature(draw).bind(*args, **kwargs).arguments)
        seed = given.pop("seed2", None)
        counts = self._counts() if seed in self._seeds.of_steps else None
        if counts is None:
            return draw(*args, **kwargs)
        stream = given["seed"] << 31 | seed

        def next_seed() -> "np.ndarray[Any, Any]":
            counts[seed] += 1
            return np.array([stream, counts[seed]], np.int64)

        # A variable could count too, but a function that had captured one could not be exported.
        given["seed"] = tf.reshape(tf.numpy_function(next_seed, [], tf.int64), [2])
        return stateless(**given)

    def _counts(self) -> Optional[Counter[int]]:
        """None for a graph that cannot call Python: one for XLA, or one that is traced without a call, to be saved."""
        if tf.executing_eagerly():
            return self._eager
        frame: Any = sys._getframe()
        outermost = None
        while frame:
            if frame.f_code.co_varnames[:1] == ("self",) and type(frame.f_locals.get("self")) is self._function_type:
                outermost = frame.f_locals["self"] if frame.f_code.co_name == "__call__" else None
            frame = frame.f_back
        if outermost is None or internals.get("is_for_xla")(tf.get_default_graph()):
            return None
        return self._of_functions.setdefault(outermost, collections.Counter())

    def _start_again(self, set_seed: Any, seed: Any) -> None:
        """TensorFlow then drops its kernels, and with them their places."""
        set_seed(seed)
        for counts in (self._eager, *self._of_functions.values()):
            counts.clear()
