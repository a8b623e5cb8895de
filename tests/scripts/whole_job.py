"""whole_job.py FOLDER HOW: parses, trains a model and then a probe, scores rows, and ends as HOW says.

With FOLDER "-" it knows nothing of steptrace.
"""

import os
import signal
import sys
import time

import numpy as np
import tensorflow.compat.v1 as tf

folder, how = sys.argv[1:3]
if folder != "-":
    from steptrace.hooks import TraceHook
hooks = [] if folder == "-" else [TraceHook(folder, "6,17")]
tf.disable_eager_execution()


def parse():
    time.sleep(how == "ends")


def fit(name, steps, pause):
    with tf.Graph().as_default():
        rows = tf.placeholder(tf.float32, [None, 8])
        with tf.variable_scope(name):
            scores = rows @ tf.get_variable("weights", [8, 8])
        step = tf.train.get_or_create_global_step()
        train_op = tf.train.GradientDescentOptimizer(1e-3).minimize(tf.reduce_sum(scores), step)
        with tf.train.MonitoredTrainingSession(hooks=hooks) as session:
            for done in range(steps):
                session.run(train_op, {rows: np.ones([4, 8])})
                time.sleep(pause)
                if how == "endless":
                    print(done + 1, time.time(), flush=True)
            for _ in range(200 if name == "probe" else 0):
                session.run(scores, {rows: np.ones([1, 8])})


parse()
fit("model", 10**6 if how == "endless" else 30, 0.03 * (how in ("ends", "endless")))
fit("probe", 20, 0)
if how == "raises":
    raise ValueError("on purpose")
if how == "interrupted":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)
print(time.time())
sys.exit(3 if how == "exits_3" else 0)
