"""A trainer that waits 20 ms for each batch, and says how it ends: clocked.py STEPS."""

import sys
import time

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
inputs = tf.placeholder_with_default(tf.ones([4, 8]), [4, 8])
train_op = tf.train.GradientDescentOptimizer(1e-3).minimize(
    tf.reduce_sum(inputs @ tf.get_variable("weights", [8, 8])), tf.train.get_or_create_global_step()
)


def load():
    time.sleep(0.02)
    return np.ones([4, 8], "f")


class Farewell(tf.train.SessionRunHook):
    def end(self, session):
        print("ended at", session.run(tf.train.get_global_step()))


try:
    with tf.train.MonitoredTrainingSession(hooks=[Farewell()]) as session:
        for _ in range(int(sys.argv[1])):
            session.run(train_op, {inputs: load()})
    print("after the loop")
finally:
    print("finally")
