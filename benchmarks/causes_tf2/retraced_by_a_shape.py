"""Each batch has another length."""

import tensorflow as tf
from harness import FIXED, INPUTS, TARGETS, WIDTH, keras, network, steps, update

model, optimizer = network(1), keras.optimizers.SGD()


@tf.function(input_signature=[tf.TensorSpec([None, WIDTH]), tf.TensorSpec([None, 10])] if FIXED else None)
def train_step(inputs, targets):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(inputs) - targets))
    update(model, optimizer, tape, loss)


for step in steps(50):
    train_step(INPUTS[:step], TARGETS[:step])  # planted: graph_change
