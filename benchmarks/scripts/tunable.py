"""tunable.py KIND: a trainer with bad "threads", a serial "input" stage, or one that is "tuned" already."""

import sys
import time

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
kind = sys.argv[1]


def look_up(row):
    time.sleep(0.002)
    return np.ones([512], "float32")


if kind == "input":
    rows = tf.data.Dataset.range(10**9).map(lambda row: tf.py_func(look_up, [row], tf.float32))
    values = tf.reshape(tf.data.make_one_shot_iterator(rows.batch(32)).get_next(), [32, 512])
else:
    values = tf.random.normal([256, 512])
for _ in range(4):
    values = tf.layers.dense(values, 512, tf.nn.relu)
train_op = tf.train.GradientDescentOptimizer(1e-4).minimize(tf.nn.l2_loss(values), tf.train.get_or_create_global_step())
threads = 1 if kind == "threads" else 0
with tf.train.MonitoredTrainingSession(
    config=tf.ConfigProto(inter_op_parallelism_threads=threads, intra_op_parallelism_threads=threads)
) as session:
    for _ in range(10_000):
        session.run(train_op)
