"""pipelines.py KIND: a seeded trainer with a slow map of that kind. It prints a digest of its examples and weights."""

import hashlib
import sys
import time

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
tf.set_random_seed(1)
kind, cursor = sys.argv[1], [0]
counter = tf.Variable(0.0, use_resource=True, trainable=False)


def through_one_cursor(row):
    cursor[0] = row
    time.sleep(0.008)
    return np.float32(cursor[0])


def computed(row):
    return tf.reduce_mean(tf.math.lgamma(tf.fill([60_000], 1 / tf.cast(row + 1, tf.float32))))


FUNCTIONS = {
    "pure": computed,
    "racy": lambda row: tf.py_func(through_one_cursor, [row], tf.float32),
    "random": lambda row: computed(row) + tf.random.uniform([]),
    "counting": lambda row: computed(row) + counter.assign_add(1.0),
}
rows = tf.data.Dataset.range(10**6).map(FUNCTIONS[kind])
iterator = tf.data.make_initializable_iterator(rows.shuffle(16).batch(8))
inputs = tf.reshape(iterator.get_next(), [8, 1])
weights = tf.get_variable("weights", [1, 4])
loss = tf.reduce_mean(tf.tanh(inputs @ weights))
train_op = tf.train.GradientDescentOptimizer(0.01).minimize(loss, tf.train.get_or_create_global_step())
digest = hashlib.sha1()
with tf.Session() as session:
    session.run([tf.global_variables_initializer(), iterator.initializer])
    for _ in range(40):
        digest.update(session.run([train_op, inputs])[1].tobytes())
    digest.update(session.run(weights).tobytes())
print(digest.hexdigest())
