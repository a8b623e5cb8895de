"""troubled.py TROUBLE: a loop that slows down, leaks or hangs."""

import queue
import sys

import numpy as np
import tensorflow.compat.v1 as tf

trouble = sys.argv[1]
tf.disable_eager_execution()
rows = tf.placeholder(tf.float32, [None, 256])
if trouble == "queue":
    rows = tf.train.batch([tf.ones([256])], 8)
scores = rows @ tf.get_variable("weights", [256, 256])
train_op = tf.train.GradientDescentOptimizer(0).minimize(tf.reduce_sum(scores), tf.train.get_or_create_global_step())
small, large, kept = np.ones([128, 256], "f"), np.ones([8192, 256], "f"), []

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    if trouble == "queue":
        session.run(train_op)
    if trouble == "python":
        queue.Queue().get()
    if trouble == "slows":
        for step in range(3150):
            session.run(train_op, {rows: large if step >= 3000 else small})
    if trouble == "leaks":
        for _ in range(400):
            session.run(train_op, {rows: large[:1024]})
            kept.append(np.ones(1 << 17))
