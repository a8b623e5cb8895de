"""What tuning needs of a live tf.data pipeline: where it ends, and whether running it sooner could change it."""

import re
from typing import Any, Callable, Iterator

import tensorflow.compat.v1 as tf

from steptrace import internals
from steptrace.interception import Patches

# TensorFlow marks these as stateful, but they only read files, check, print, or hold ops that are judged themselves.
_HARMLESS = re.compile(
    r"Assert|PrintV2|Print|ReadFile|MatchingFiles|StatefulPartitionedCall|If|While|Case|DummySeedGenerator"
    r"|(TFRecord|TextLine|FixedLengthRecord|CSV|Tensor|TensorSlice|SparseTensorSlice|Range)Dataset(V\d)?"
    r"|(TensorArray|Stack)\w*"
)
_RANDOM = re.compile(r"Random|TruncatedNormal|Multinomial|SampleDistorted|CandidateSampler")


def at_each_end(patches: Patches, finish: Callable[[Any], Any]) -> None:
    """Has `finish` add the last stages to each dataset, just as it is given to an iterator."""

    def make_iterator(make: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        return make(finish(dataset), *args, **kwargs)

    def start_iterator(start: Any, iterator: Any, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        return start(iterator, finish(dataset), *args, **kwargs)

    patches.at("Dataset.one_shot", make_iterator)
    patches.at("Dataset.initializable", make_iterator)
    patches.on(tf.data.Iterator, "make_initializer", start_iterator)
    if not tf.__version__.startswith("1."):
        patches.at("Iterator.create", start_iterator)


def at_each_map(patches: Patches, add: Callable[..., Any]) -> None:
    """And at each interleave."""
    for owner in (tf.data.Dataset, internals.get("datasets").DatasetV2):
        patches.on(owner, "map", add)
        patches.on(owner, "interleave", add)


def keeps_state(stage: Any) -> bool:
    """Whether its function calls Python, draws random numbers or uses a variable or a table."""
    return any(stateful_ops(stage))


def shares_state(last: Any) -> bool:
    """Whether any stage keeps state that the loop may use too. A random op's is its own."""
    stages = [last]
    for stage in stages:
        stages += stage._inputs()
    return any(not _RANDOM.search(op_type) for stage in stages for op_type in stateful_ops(stage))


def draws_since_a_cache(last: Any) -> int:
    """How many stages, of it and those before it, give other elements or another order in each epoch."""
    stage = unwrapped(last)
    if "Cache" in type(stage).__name__:
        return 0
    draws = getattr(stage, "_reshuffle_each_iteration", False) or any(map(_RANDOM.search, stateful_ops(stage)))
    return int(draws is True) + sum(map(draws_since_a_cache, stage._inputs()))


def draws_random(op_type: str) -> bool:
    return bool(_RANDOM.search(op_type)) and internals.is_stateful(op_type)


def unwrapped(stage: Any) -> Any:
    return vars(stage).get("_dataset", stage) if type(stage) is internals.get("datasets").DatasetV1Adapter else stage


def stateful_ops(stage: Any) -> Iterator[str]:
    for wrapper in unwrapped(stage)._functions():
        graph = wrapper.function.graph
        called = list(map(internals.definition_of, graph._functions.values()))
        types = {op.type for op in graph.get_operations()}.union(
            node.op for function in called for node in function.node_def
        )
        types -= {function.signature.name for function in called}
        yield from (
            kind
            for kind in types
            if re.search("PyFunc|Shuffle", kind)  # TensorFlow 1 does not call a shuffle stateful.
            or (internals.is_stateful(kind) and not _HARMLESS.fullmatch(kind))
        )
