"""A large table is copied out on every step, for one number."""

import tensorflow as tf
from harness import FIXED, batches, network, steps, train_function

train_step, table, seen = train_function(network()), tf.Variable(tf.ones([40_000, 256])), []
for _, batch in zip(steps(), batches()):
    train_step(*batch)
    seen.append(table[0, 0] if FIXED else table.numpy()[0, 0])  # planted: fetch
