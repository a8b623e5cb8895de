"""What the TensorFlow 2 trainers share. Each has one planted slowdown, on the line marked `# planted: KIND`.

`--fixed` applies the change that steptrace advises. The clock owes nothing to steptrace.
"""

import atexit
import shutil
import sys
import tempfile
import time

import numpy as np
import tensorflow as tf

keras = tf.keras
FIXED = "--fixed" in sys.argv
STEPS, WARM_UP, BATCH, WIDTH = 90, 10, 64, 256
FOLDER = tempfile.mkdtemp()
INPUTS, TARGETS = np.ones([BATCH, WIDTH], "float32"), np.ones([BATCH, 10], "float32")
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


class Clock(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        _ticks.append(time.perf_counter())


def network(depth=2):
    hidden = [keras.layers.Dense(WIDTH, "relu") for _ in range(depth)]
    return keras.Sequential([keras.Input([WIDTH]), *hidden, keras.layers.Dense(10)])


def batches():
    return tf.data.Dataset.from_tensors((INPUTS, TARGETS)).repeat()


def fit(data=None, callbacks=(), run_eagerly=False, **options):
    model = network()
    model.compile("adam", "mse", run_eagerly=run_eagerly)
    options = {"steps_per_epoch": STEPS, "verbose": 0, "shuffle": False, **options}
    model.fit(batches() if data is None else data, callbacks=[Clock(), *callbacks], **options)


def update(model, optimizer, tape, loss):
    optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))


def train_function(model):
    optimizer = keras.optimizers.Adam()

    @tf.function
    def train_step(inputs, targets):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(inputs) - targets))
        update(model, optimizer, tape, loss)
        return loss

    return train_step
