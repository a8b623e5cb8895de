"""A teacher's outputs come from model.predict, one batch at a time."""

import tensorflow as tf
from harness import FIXED, INPUTS, network, steps, train_function

teacher, train_step = network(), train_function(network())
teach = tf.function(teacher)
for _ in steps(50):
    train_step(INPUTS, teach(INPUTS) if FIXED else teacher.predict(INPUTS, verbose=0))  # planted: other_run
