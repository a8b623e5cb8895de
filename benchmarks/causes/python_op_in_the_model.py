import numpy as np
from harness import FIXED, loss_of, minimize, tf, train


def layer(values, slow=False):
    if not slow:
        return tf.maximum(values, 0)
    rectified = tf.py_func(lambda rows: np.float32([[max(v, 0) for v in row] for row in rows]), [values], tf.float32)
    return tf.reshape(rectified, values.shape)


inputs = layer(tf.random.normal([32, 256]), slow=not FIXED)  # planted: compute
train(minimize(loss_of(inputs) + tf.reduce_sum(layer(tf.random.normal([1, 2]), slow=True))))
