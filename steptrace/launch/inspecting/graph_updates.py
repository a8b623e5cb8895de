"""Notes where the user's code adds an update by TensorFlow 1's Adam to a graph, and what gradients it is given."""

import weakref
from typing import Any, Iterable, List, Optional, Tuple

import tensorflow.compat.v1 as tf

from steptrace.interception import Patches
from steptrace.launch.inspecting.call_log import CallLog, Entry
from steptrace.remedies.inspection import GRAPH_UPDATES, Trait


class GraphUpdates:
    def __init__(self, log: CallLog, patches: Patches) -> None:
        self._log = log
        self._entries: "weakref.WeakKeyDictionary[Any, List[Entry]]" = weakref.WeakKeyDictionary()  # By graph.
        patches.at("Optimizer.apply_in_a_graph", self._apply)
        patches.at("get_seed", self._note_seed)

    def _apply(
        self, apply: Any, optimizer: Any, grads_and_vars: Iterable[Tuple[Any, Any]], *args: Any, **kwargs: Any
    ) -> Any:
        entry = None if tf.executing_eagerly() else self._log.note(apply.__name__, GRAPH_UPDATES)
        if entry:
            grads_and_vars = tuple(grads_and_vars)
            self._entries.setdefault(tf.get_default_graph(), []).append(entry)
            with entry.looking():
                # A subclass, such as LazyAdam, may treat rows in its own way.
                entry.mark(Trait.PLAIN_ADAM, type(optimizer) is tf.train.AdamOptimizer)
                entry.mark(Trait.SPARSE, any(isinstance(gradient, tf.IndexedSlices) for gradient, _ in grads_and_vars))
        return apply(optimizer, grads_and_vars, *args, **kwargs)

    def _note_seed(self, get_seed: Any, op_seed: Optional[int]) -> Any:
        for entry in self._entries.get(tf.get_default_graph(), ()) if op_seed is None else ():
            entry.mark(Trait.PRECEDES_DRAWS, True)
        return get_seed(op_seed)
