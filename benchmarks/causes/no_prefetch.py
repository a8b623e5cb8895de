import time

import numpy as np
from harness import FIXED, loss_of, minimize, next_of, tf, train


def download():
    while True:
        time.sleep(0.015)
        yield np.ones([64, 512], "float32")


batches = tf.data.Dataset.from_generator(download, tf.float32, [64, 512])  # planted: input
inputs = next_of(batches.prefetch(1) if FIXED else batches)
for _ in range(12):
    inputs = tf.tanh(inputs @ tf.Variable(tf.eye(512)))
train(minimize(loss_of(inputs)))
