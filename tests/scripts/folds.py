"""Trains two folds and one other model in children, beside children that do not train."""

import multiprocessing
import subprocess
import sys
import time


def train(is_fold=True):
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default(), tf.Session() as session:
        train_op = tf.train.GradientDescentOptimizer(0.1).minimize(tf.get_variable("weight", []) ** 2)
        session.run(tf.global_variables_initializer())
        for _ in range(24 * is_fold):
            session.run(train_op)  # a fold's step
            time.sleep(0.05)  # a fold's wait
        for _ in range(12 * (not is_fold)):
            session.run(train_op)  # another's step


def only_predict():
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default(), tf.Session() as session:
        value = tf.random.normal([2])
        for _ in range(10):
            session.run(value)


if __name__ == "__main__":
    import tensorflow  # noqa: F401  So that the forks need not.

    subprocess.check_call([sys.executable, "-c", "pass"])
    work = [(train, [True])] * 2 + [(train, [False]), (only_predict, [])]
    children = [multiprocessing.get_context("fork").Process(target=each, args=given) for each, given in work]
    for child in children:
        child.start()
    for child in children:
        child.join()
