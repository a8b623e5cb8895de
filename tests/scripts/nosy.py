"""Has its own flags, gin and signal handler, and prints all that `steptrace run` must leave alone."""

import json
import os
import signal
import sys

early = "tensorflow" in sys.modules
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import gin  # noqa: E402
import tensorflow.compat.v1 as tf  # noqa: E402
from absl import app, flags  # noqa: E402

flags.DEFINE_string("steps", "", "")
flags.DEFINE_string("output_dir", "", "")


@gin.configurable
class TraceHook:
    def __init__(self, steps=None):
        self.steps = steps


def main(arguments):
    gin.parse_config("TraceHook.steps = 'mine'")
    gin.finalize()
    with tf.Graph().as_default(), tf.Session() as session:
        value = tf.square(tf.random.normal([2]))
        for _ in range(3):
            session.run(value)
        seen = [early, __name__, sys.modules["__main__"].__file__, sys.argv, sys.path, arguments, flags.FLAGS.steps]
        seen += [TraceHook().steps, gin.config_str(), os.environ["PYTHONPATH"].split(os.pathsep)[-2:]]
        print(json.dumps([*seen, [str(signal.getsignal(number)) for number in (signal.SIGTERM, signal.SIGUSR1)]]))
    sys.exit(7)


app.run(main)
