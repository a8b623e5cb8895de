"""report_subjects.py FOLDER: records several small jobs, each for something that the page must show."""

import contextlib
import os
import sys
import time

import numpy as np

from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import tf

WIDTH = 32


def tokenize(rows):
    time.sleep(0.03)
    return np.arange(64, dtype="int32")


def dense(values, width, name):
    with tf.variable_scope(name):
        return tf.nn.relu(values @ tf.get_variable("kernel", [int(values.shape[1]), width]))


def transformer(words, layers, wide_layer=None):
    with tf.variable_scope("bert"):
        with tf.variable_scope("embeddings"):
            values = tf.gather(tf.get_variable("words", [1000, WIDTH]), tf.reshape(words, [-1]))
        for number in range(layers):
            with tf.variable_scope(f"encoder/layer_{number}"):
                query, key = dense(values, WIDTH, "attention/query"), dense(values, WIDTH, "attention/key")
                values += tf.nn.softmax(tf.matmul(query, key, transpose_b=True), name="attention/weights") @ values
                hidden = dense(values, WIDTH * (256 if number == wide_layer else 4), "intermediate")
                values = tf.tanh(values + dense(hidden, WIDTH, "output"))
    return tf.train.AdamOptimizer(1e-6).minimize(tf.reduce_mean(values), tf.train.get_or_create_global_step())


def log_statistics():
    time.sleep(0.02)


def large(name, wide_layer=None):
    batches = tf.data.Dataset.range(10**6).batch(4).map(lambda rows: tf.py_func(tokenize, [rows], tf.int32))
    words = tf.reshape(tf.data.make_one_shot_iterator(batches).get_next(), [4, 16])
    train_op = transformer(words, 12, wide_layer)
    with tf.train.MonitoredSession(hooks=[TraceHook(name, "1,6,13,20", formats=["run_metadata"])]) as session:
        for _ in range(32):
            session.run(train_op)
            log_statistics()


def hungry():
    weight = tf.get_variable("weight", [])
    loss = tf.reduce_sum(tf.random.uniform([40 << 20]) * weight)
    train_op = tf.train.GradientDescentOptimizer(0).minimize(loss, tf.train.get_or_create_global_step())
    with tf.train.MonitoredSession(hooks=[TraceHook("hungry", [1, 3])]) as session:
        for _ in range(3):
            session.run(train_op)


def failed():
    rows = tf.placeholder_with_default(tf.constant(4, tf.int64), [])
    words = tf.cast(tf.random.uniform([rows, 1 << 20], name="huge")[:4, :16], tf.int32)
    train_op = transformer(words, 1)
    with contextlib.suppress(tf.errors.ResourceExhaustedError):
        with tf.train.MonitoredSession(hooks=[TraceHook("failed", [99])]) as session:
            session.run(train_op)
            session.run(train_op, {rows: 1 << 30})


def partly_counted():
    weight = tf.get_variable("layer/weight", [200, 200])
    factor = tf.stop_gradient(tf.linalg.qr(weight @ weight, name="layer/qr")[0])
    loss = tf.reduce_sum(tf.square(factor) @ weight)
    train_op = tf.train.GradientDescentOptimizer(0).minimize(loss, tf.train.get_or_create_global_step())
    with tf.train.MonitoredSession(hooks=[TraceHook("partly_counted", [3])]) as session:
        for _ in range(3):
            session.run(train_op)


os.chdir(sys.argv[1])
for record in (lambda: large("large"), lambda: large("wide", 3), hungry, failed, partly_counted):
    with tf.Graph().as_default():
        record()
