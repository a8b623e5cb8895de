"""A custom loop with no tf.function."""

import tensorflow as tf
from harness import FIXED, batches, keras, network, steps, update

model, optimizer = network(4), keras.optimizers.Adam()


def train_step(inputs, targets):
    with tf.GradientTape() as tape:  # planted: overhead
        loss = tf.reduce_mean(tf.square(model(inputs) - targets))
    update(model, optimizer, tape, loss)


train_step = tf.function(train_step) if FIXED else train_step
for _, batch in zip(steps(), batches()):
    train_step(*batch)
