"""What a profiled trial saw of the program's own calls. With the source, it is what an edit is proved safe from."""

from dataclasses import dataclass, field
from typing import Dict, List, Optional

from steptrace.text_enum import TextEnum

USUAL_BATCH, LARGE_BATCH = 32, 512
TAPE, TRACED_TAPE, MODEL_CALL = "a tape", "a tape in a tf.function", "a model"  # These count as methods.
UPDATES = ("apply_gradients", "apply")  # An optimizer's methods.
GRAPH_UPDATES = ("apply_gradients", "minimize")  # Those of TensorFlow 1's.


class Trait(TextEnum):
    # Of a call of a model's or a layer's.
    ONE_BATCH = "one batch"  # Its arrays would fit into a large one.
    ONE_STEP = "one step"  # A fit's examples make no more.
    ONE_ARRAY = "one array"  # So its length is the number of examples.
    SMALL_BATCHES = "small batches"  # Of its input, or for a fit, of its validation data.
    BATCHES_DO_NOT_MATTER = "batches do not matter"  # Tried both ways, it gave the same results.
    SINGLE_ELEMENTS = "single elements"  # This and the next are of a dataset.
    REPEATABLE = "repeatable"  # It is read whole in each epoch, has a length, and shares no state.
    SINGLE_STEPS = "single steps"  # It compiles a function that takes one step in each call.
    RUNS_EAGERLY = "runs eagerly"
    VALIDATES = "validates"
    BATCH_CALLBACK = "batch callback"
    VALIDATION_CALLBACK = "validation callback"  # One may act on the validation's results.
    VARYING_SHAPES = "varying shapes"
    UNKNOWN_LENGTH = "unknown length"  # Only the end of its data, or of its validation data, ends an epoch.
    # Of an eager call of a model or an optimizer.
    WATCHED = "watched"  # So what it ran of the user's is in `Inspection.step`.
    PLAIN_TENSORS = "plain tensors"  # It takes and gives only those, with no mask.
    KEEPS_LOGITS = "keeps logits"  # On its result, where Keras's cross-entropies look for them.
    # Of an update that is added to a graph.
    PLAIN_ADAM = "plain Adam"
    SPARSE = "sparse"  # One of its gradients is.
    PRECEDES_DRAWS = "precedes draws"  # A random op was added later, with no seed of its own.
    # Of a stage of a pipeline.
    PURE = "pure"  # Its own function keeps no state.
    FIXED = "fixed"  # It gives the same elements in the same order in every epoch.
    FOLLOWS_FIXED = "follows fixed"
    SHARES_STATE = "shares state"  # It or an earlier stage does, with the loop.
    ELEMENTWISE = "elementwise"  # Its function would do the same to a batch.
    FILTERS_BY_INPUT = "filters by input"  # It reads only what the map before it passes through.
    # Of a session's run.
    WRITES = "writes"
    DRAWS = "draws"
    CONSUMES = "consumes"  # From an iterator, a queue or Python.
    NEEDED_NEXT = (
        "needed next"  # The next run needs each of its ops that reads a variable, and so runs that before an update.
    )


class Kind(TextEnum):
    """What a name stood for. A library's method has the kind of its object."""

    TENSOR = "tensor"
    ARRAY = "array"
    CAST_ARRAY = "cast array"  # Of float64 or bool, which TensorFlow does not mix with float32.
    IMMUTABLE = "immutable"
    CONTAINER = "container"
    TENSORS = "tensors"  # A container of tensors and arrays.
    TENSORFLOW = "tensorflow"
    USERS = "user's"  # A function of theirs, or an object that is called as one.
    UNRUN = "unrun"  # The same, but it was not seen to run.
    PURE = "pure"  # A function that only computes.
    RANDOM = "random"
    LIBRARY = "library"  # Any other function.
    FOREIGN = "foreign"  # An object with a library's methods, which may change it with no sign in the user's source.
    OBJECT = "object"


@dataclass(frozen=True)
class Place:
    path: str  # From the working folder, if it is in that.
    line: int

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass
class Function:
    """One of the user's, as it ran."""

    place: Place  # Line 0 for a module.
    callers: List[Place] = field(default_factory=list)
    is_in_a_keras_step: bool = False
    kinds: Dict[str, List[Kind]] = field(default_factory=dict)  # By dotted name.
    models: List[str] = field(default_factory=list)  # Those of the names that stood for a Keras model.


@dataclass
class Calls:
    """All those of one method at one place."""

    place: Place
    method: str
    stack: List[Place]  # Of the first, the outermost first.
    nth: int = 0  # Among that line's calls of the method.
    count: int = 0
    secs: float = 0
    ways: int = 0  # How many different stacks led to it.
    steps: List[int] = field(default_factory=list)  # That the job had taken before it: the first few that differ.
    always: List[Trait] = field(default_factory=list)
    ever: List[Trait] = field(default_factory=list)
    limits: List[int] = field(default_factory=list)  # The numbers of steps that it was told to take.
    length: Optional[int] = None  # Of a stage, in elements.
    bytes: Optional[int] = None  # Of all of those.
    loader: List[Function] = field(default_factory=list)  # What a fit's `Sequence` runs, if its batches repeat.


@dataclass
class Pipeline:
    stages: List[Optional[int]]  # Indices of `calls`, from the source on. None for a stage that a library added.
    steps: List[int] = field(default_factory=list)  # As for `Calls`, of its iterators.
    length: Optional[int] = None
    is_cached: bool = False
    is_prefetched: bool = False


@dataclass
class Inspection:
    files: List[str] = field(default_factory=list)  # The user's, that were loaded.
    script: str = ""  # The one of those that was run.
    collecting_secs: float = 0  # That Python's garbage collector took.
    calls: List[Calls] = field(default_factory=list)
    pipelines: List[Pipeline] = field(default_factory=list)
    step: List[Function] = field(default_factory=list)  # What ran during a few steps, and a few eager calls.
    attributes: List[str] = field(default_factory=list)  # Of the layers and optimizers that those used.
    optimizer_attributes: List[str] = field(default_factory=list)
    seeded_draws: List[Place] = field(default_factory=list)  # On the way to an eager random op that the script seeds.
    epoch_steps: int = 0  # Of the first fit.
    version: List[int] = field(default_factory=list)  # TensorFlow's.
    is_keras_3: bool = False
    seeds_count_ops: bool = False  # So one more op would change the script's seeded random numbers.
