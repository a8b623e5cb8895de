import numpy as np
from harness import FIXED, loss_of, minimize, next_of, tf, train


def batches():
    rows = np.ones([128, 1024], "float32")
    while True:
        yield rows / 2 if FIXED else [[value / 2 for value in row] for row in rows.tolist()]  # planted: input


dataset = tf.data.Dataset.from_generator(batches, tf.float32, [128, 1024]).prefetch(2)
train(minimize(loss_of(next_of(dataset))))
