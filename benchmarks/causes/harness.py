"""What the trainers here share. Each has one planted slowdown, on the line marked `# planted: KIND`.

`--fixed` applies the change that steptrace advises. The clock owes nothing to steptrace.
"""

import atexit
import shutil
import sys
import tempfile
import time

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
FIXED = "--fixed" in sys.argv
STEPS, WARM_UP = 70, 10
FOLDER = tempfile.mkdtemp()
_ticks = []


@atexit.register
def _report():
    shutil.rmtree(FOLDER, ignore_errors=True)
    print("ms per step: %.3f" % ((_ticks[-1] - _ticks[WARM_UP]) * 1000 / (len(_ticks) - 1 - WARM_UP)))


def steps(count=STEPS):
    _ticks.append(time.perf_counter())
    for step in range(1, count + 1):
        yield step
        _ticks.append(time.perf_counter())


class Clock(tf.train.SessionRunHook):
    """For loops that an Estimator runs."""

    def before_run(self, context):
        _ticks.append(time.perf_counter())


def loss_of(inputs, width=128):
    hidden = tf.nn.relu(inputs @ tf.get_variable("first", [int(inputs.shape[-1]), width]))
    return tf.reduce_mean(tf.square(hidden @ tf.get_variable("second", [width, 10]) - 1))


def minimize(loss):
    return tf.train.GradientDescentOptimizer(1e-4).minimize(loss, tf.train.get_or_create_global_step())


def train(train_op, count=STEPS, **options):
    with tf.train.MonitoredTrainingSession(**options) as session:
        for _ in steps(count):
            session.run(train_op)


def next_of(dataset):
    return tf.data.make_one_shot_iterator(dataset).get_next()


def estimator(model=loss_of, **config):
    def model_fn(features, mode):
        loss = model(features)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=minimize(loss))

    return tf.estimator.Estimator(model_fn, FOLDER, tf.estimator.RunConfig(**config))


def ones():
    return tf.data.Dataset.from_tensors(tf.ones([64, 512])).repeat()
