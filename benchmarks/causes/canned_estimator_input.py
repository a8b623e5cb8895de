import time

from harness import FIXED, FOLDER, Clock, tf


def fetch_row(key):
    time.sleep(0.001)
    return key


def input_fn():
    keys = tf.data.Dataset.range(1000).repeat()
    rows = keys.map(lambda key: tf.py_func(fetch_row, [key], tf.int64), 4 if FIXED else None)  # planted: input
    return (
        rows.batch(32)
        .map(lambda key: ({"x": tf.reshape(tf.cast(key, tf.float32), [-1, 1])}, tf.reshape(key % 2, [-1])))
        .prefetch(2)
    )


column = tf.feature_column.numeric_column("x")
tf.estimator.DNNClassifier([16], [column], FOLDER).train(input_fn, [Clock()], steps=71)
