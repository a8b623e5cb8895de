"""TensorFlow's graph-mode API, on 1.15 and 2.x alike."""

from typing import Any

from steptrace import internals

try:
    import tensorflow
except ModuleNotFoundError as error:
    if error.name != "tensorflow":
        raise
    raise ModuleNotFoundError(
        "steptrace's hooks and trainers need TensorFlow. Install it, or steptrace's extra [tf1] or [tf2].",
        name=error.name,
    ) from None

tf: Any = tensorflow.compat.v1
VERSION: str = tensorflow.__version__
HAS_EAGER_ADAPTERS = internals.version() >= (2, 4)  # They rest on its inner workings.
