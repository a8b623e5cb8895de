"""short_job.py KIND: 40 steps of a small model, whose every batch waits. It prints the sum of the weights."""

import sys
import time

import numpy as np
import tensorflow as tf

kind, STEPS = sys.argv[1], 40
keras, v1 = tf.keras, tf.compat.v1
if kind == "session":
    v1.disable_eager_execution()


def read_batch():
    time.sleep(0.1)  # the wait
    return np.ones([8, 64], "f"), np.ones([8, 1], "f")


def batches():
    while True:
        yield read_batch()


class Waits(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        read_batch()


def network():
    inputs = keras.Input([64])
    hidden = keras.layers.Dense(32, kernel_initializer="ones", name="hidden")(inputs)  # the layer
    model = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="zeros")(hidden))
    model.compile(keras.optimizers.SGD(1e-6), "mse")
    return model


def own_loop(model, optimizer):
    def train_step(inputs, targets):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(inputs) - targets))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))

    step = tf.function(train_step) if kind == "function" else train_step
    for _ in range(STEPS):
        step(*map(tf.constant, read_batch()))


def in_a_session():
    inputs, weights = v1.placeholder(tf.float32, [8, 64]), tf.Variable(tf.ones([64, 1]))
    hidden = tf.matmul(inputs, weights, name="hidden")  # the op
    step = v1.train.GradientDescentOptimizer(1e-3).minimize(tf.reduce_sum(hidden))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        for _ in range(STEPS):
            session.run(step, {inputs: read_batch()[0]})
        return [session.run(weights)]


def with_keras():
    model = network()
    if kind == "fit":
        arrays = np.ones([8 * STEPS // 2, 64], "f"), np.ones([8 * STEPS // 2, 1], "f")
        model.fit(*arrays, batch_size=8, epochs=2, callbacks=[Waits()], verbose=0)
    elif kind == "generator":
        fit = model.fit_generator if tf.__version__ < "2" else model.fit
        fit(batches(), steps_per_epoch=STEPS, verbose=0)
    else:
        own_loop(model, model.optimizer)
    return model.get_weights()


print(repr(sum(float(each.sum()) for each in (in_a_session if kind == "session" else with_keras)())))
