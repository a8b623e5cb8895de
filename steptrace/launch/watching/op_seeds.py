"""Seeds TensorFlow's random ops so that an edit which leaves them alone leaves their numbers alone.

TensorFlow's own seeds count all of a graph's ops, or all of a job's eager calls, and so change with almost any edit.
Here an op's seed counts only the ops of its own kind before it, in its graph or its eager step.
"""

import collections
import re
import sys
import weakref
import zlib
from typing import Any, Counter, Optional, Set

import tensorflow.compat.v1 as tf

from steptrace import internals
from steptrace.interception import Patches
from steptrace.tuning import pipelines

_OF_A_DATASET = re.compile("Dataset_|tf_data_")
# AutoGraph tries a loop's body out in the first, and Keras works out a layer's shapes in the second.
_THROWN_AWAY = re.compile("^tmp$|scratch_graph")


class OpSeeds:
    """With `keeps_own`, a script that has set a seed gets the very numbers that it gets alone."""

    def __init__(self, patches: Patches, keeps_own: bool = False) -> None:
        self._keeps_own = keeps_own
        self.is_seeded = False  # By the script.
        self.frozen_draws = 0
        self.of_steps: Set[int] = set()  # The seeds that it gave to eager ops and to tf.functions' own.
        self._of_the_job: Counter[str] = collections.Counter()
        self._of_the_step: Counter[str] = collections.Counter()
        self._of_graphs: "weakref.WeakKeyDictionary[Any, Counter[str]]" = weakref.WeakKeyDictionary()
        patches.at("get_seed", self._seed)
        patches.on(internals.get("datasets").DatasetV2, "cache", self._note_cache)

    def next_step(self) -> None:
        """An eager op with the seed that it had before goes on with its numbers, just as a graph's op does."""
        self._of_the_step.clear()

    def _seed(self, get_seed: Any, op_seed: Optional[int]) -> Any:
        self.is_seeded |= get_seed(0)[0] != internals.get("unseeded")
        if op_seed is not None or (self._keeps_own and self.is_seeded):
            return get_seed(op_seed)
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(("steptrace.tuning", "steptrace.inter")):
            frame = frame.f_back
        kind = frame.f_code.co_name  # Such as `random_uniform`. It is `get_seed` for a dataset.
        counts = self._counts(is_a_dataset=kind == "get_seed")
        counts[kind] += 1
        seeds = get_seed(zlib.crc32(f"{kind} {counts[kind]} {counts is self._of_the_job}".encode()))
        with tf.init_scope():
            if tf.executing_eagerly() and counts is not self._of_the_job:
                self.of_steps.add(seeds[1])
        return seeds

    def _counts(self, is_a_dataset: bool) -> Counter[str]:
        if tf.executing_eagerly():
            return self._of_the_job if is_a_dataset else self._of_the_step
        graphs = [tf.get_default_graph()]
        while getattr(graphs[-1], "outer_graph", None):
            graphs.append(graphs[-1].outer_graph)
        with tf.init_scope():
            functions = [graph for graph in graphs if graph.building_function] if tf.executing_eagerly() else []
        if any(_THROWN_AWAY.search(graph.name) for graph in functions):
            return collections.Counter()
        if any(_OF_A_DATASET.match(graph.name) for graph in functions):
            return self._of_the_job
        return self._of_graphs.setdefault((functions or graphs)[-1], collections.Counter())

    def _note_cache(self, cache: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        self.frozen_draws += pipelines.draws_since_a_cache(dataset)
        return cache(dataset, *args, **kwargs)
