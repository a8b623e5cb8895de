"""The marks of `diagnosis`, for trainers that use Keras, tf.function or eager execution. It needs TensorFlow 2."""

from benchmarks import diagnosis
from steptrace.hooks.runtime.compat import HAS_EAGER_ADAPTERS


def run(scratch: str) -> None:
    if HAS_EAGER_ADAPTERS:
        diagnosis.score_all(list(diagnosis.own_causes("causes_tf2")), scratch)
    else:
        print("skipped: it needs TensorFlow 2.4 or later")
