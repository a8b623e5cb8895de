"""The weight of a loss term is a Python number that changes on every step."""

import tensorflow as tf
from harness import FIXED, INPUTS, TARGETS, keras, network, steps, update

model, optimizer = network(1), keras.optimizers.SGD()


@tf.function
def train_step(inputs, targets, weight):
    with tf.GradientTape() as tape:
        loss = weight * tf.reduce_mean(tf.square(model(inputs) - targets))
    update(model, optimizer, tape, loss)


for step in steps(50):
    train_step(INPUTS, TARGETS, tf.constant(1 / step) if FIXED else 1 / step)  # planted: graph_change
