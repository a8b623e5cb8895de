"""What the tests of TensorFlow 2's own loops share."""

import gc

import pytest

from steptrace.hooks.runtime.compat import HAS_EAGER_ADAPTERS

if not HAS_EAGER_ADAPTERS:
    pytest.skip("needs TensorFlow 2.4 or later", allow_module_level=True)

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

keras = tf.keras
TELLTALE = "Digamma"


@pytest.fixture(autouse=True)
def graph():
    """In place of the graph that the other tests run in. Dropping their models can hold any thread up for seconds."""
    gc.collect()
    with context.eager_mode():
        yield


class Telltale(keras.layers.Layer):
    """Runs one op that nothing else does, in the chosen calls of its own count."""

    def __init__(self, calls):
        super().__init__(name="telltale")
        self.calls, self.count = (
            tuple(calls),
            self.add_weight(name="count", shape=(), initializer="zeros", trainable=False),
        )

    def call(self, inputs, training=False):
        if not training:
            return inputs
        self.count.assign_add(1.0)
        is_chosen = tf.reduce_any(tf.equal(tf.convert_to_tensor(self.count), tf.constant(self.calls, tf.float32)))
        return inputs + tf.cond(
            is_chosen, lambda: tf.stop_gradient(tf.math.digamma(2 + tf.abs(inputs))), lambda: inputs
        )

    def compute_output_shape(self, shape):
        return shape


def network(telltale_calls=(0,)):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input([4]), Telltale(telltale_calls), keras.layers.Dense(2, name="out")], name="net")


def batches(count):
    random = np.random.RandomState(0)
    return tf.data.Dataset.from_tensor_slices(tuple(random.rand(count, 8, width).astype("f") for width in (4, 2)))


def train_step_of(model, optimizer):
    def train_step(inputs, targets):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(inputs, training=True) - targets))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))

    return train_step
