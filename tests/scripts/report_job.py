"""One job with a slow start, a wasteful line, a hang and a late slowdown, for the browser tests."""

import queue
import threading
import time

import numpy as np
import tensorflow.compat.v1 as tf


def parse_rows(until):
    while time.monotonic() < until:
        [float(word) for word in ("1.5 " * 100).split()]


def wait_for_approval():
    answers = queue.Queue()
    threading.Timer(7, answers.put, [True]).start()
    answers.get()


parse_rows(time.monotonic() + 3)
rows, kernel = tf.placeholder(tf.float32, [None, 4, 256]), tf.get_variable("kernel", [256, 256])
mixed = tf.matmul(rows, tf.tile(kernel[None], [tf.shape(rows)[0], 1, 1]))
train_op = tf.train.GradientDescentOptimizer(0).minimize(tf.reduce_sum(mixed), tf.train.get_or_create_global_step())
small, large = np.ones([8, 4, 256], "f"), np.ones([512, 4, 256], "f")
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    wait_for_approval()
    for step in range(1, 64):  # The slow ones are too few to be two phases, whatever the machine does.
        session.run(train_op, {rows: large if step > 40 else small})
        time.sleep(0.03)
