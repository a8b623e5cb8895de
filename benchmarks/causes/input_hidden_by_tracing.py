import time

import numpy as np
from harness import FIXED, minimize, next_of, tf, train


def batches():
    while True:
        time.sleep(0 if FIXED else 0.012)  # planted: input
        yield np.ones([4, 8], "float32")


values = next_of(tf.data.Dataset.from_generator(batches, tf.float32, [4, 8]).prefetch(4))
scale = tf.Variable(tf.ones([8]))
for _ in range(150):
    values = tf.tanh(values * scale)
train(minimize(tf.reduce_sum(values)), 150)
