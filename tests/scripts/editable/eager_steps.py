"""An eager loop of many tapes. Those that say why not cannot go into a tf.function."""

import argparse
import collections

import numpy as np
import tensorflow as tf
from tensorflow import keras

keras.utils.set_random_seed(0)
x = np.random.rand(8, 4).astype("float32")
beta, decay, schedule, history, calls = 0.5, 0.1, {"gain": 1.0}, [], 0
flags, config = argparse.Namespace(scale=1.0), collections.UserDict(shift=0.0)


class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.parts = {"only": keras.layers.Dense(1)}

    def call(self, rows):
        outputs = []
        for layer in self.parts.values():
            outputs.append(layer(rows))
        return tf.concat(outputs, 1)


net, optimizer = Net(), keras.optimizers.SGD(0.01)


def plain(rows):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(net(rows) ** 2) * decay * flags.scale
    return tape.gradient(loss, net.trainable_variables)


def annealed(rows):
    with tf.GradientTape() as tape:  # Why not: reads beta
        loss = tf.reduce_mean(net(rows)) * beta
    return tape.gradient(loss, net.trainable_variables)


def gain():
    return schedule["gain"]


def scheduled(rows):
    with tf.GradientTape() as tape:  # Why not: reads schedule
        loss = tf.reduce_mean(net(rows)) * gain()
    return tape.gradient(loss, net.trainable_variables)


def by_an_attribute(rows):
    with tf.GradientTape() as tape:  # Why not: reads heat
        loss = tf.reduce_mean(net(rows)) * Settings.heat
    return tape.gradient(loss, net.trainable_variables)


def configured(rows):
    with tf.GradientTape() as tape:  # Why not: reads config
        loss = tf.reduce_mean(net(rows) + config["shift"])
    return tape.gradient(loss, net.trainable_variables)


def noisy(rows):
    with tf.GradientTape() as tape:  # Why not: calls np.random.rand
        loss = tf.reduce_mean(net(rows)) * np.random.rand()
    return tape.gradient(loss, net.trainable_variables)


def logged(rows):
    with tf.GradientTape() as tape:  # Why not: reads history
        history.append(net(rows))
    return tape.gradient(history[-1], net.trainable_variables)


def counted(rows):
    global calls
    with tf.GradientTape() as tape:  # Why not: changes Python's state
        calls += 1
        loss = tf.reduce_mean(net(rows))
    return tape.gradient(loss, net.trainable_variables)


class Settings:
    heat = 1.0


for epoch in range(15):
    if epoch == 13:
        beta = schedule["gain"] = Settings.heat = 2.0
        config.update(shift=1.0)
        repr(flags)
    for rows in (x[:4], x[4:]):
        others = [step(rows) for step in (annealed, scheduled, by_an_attribute, configured, noisy, logged, counted)]
        extra = plain(rows)[0] + sum(gradients[0] for gradients in others)
        is_small = rows[:, :1] < 0.5
        # The update.
        with tf.GradientTape() as tape:
            outputs = net(rows)
            loss = tf.reduce_mean((outputs - 1) ** 2 * (1 - is_small))  # The target is 1.
        gradients = tape.gradient(loss, net.trainable_variables)
        optimizer.apply_gradients(zip([gradients[0] + extra, gradients[1]], net.trainable_variables))
    print(round(float(loss), 4), calls, len(history))
