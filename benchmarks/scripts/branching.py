"""branching.py TARGET STEPS [--joined]: trains four unequal towers. It prints the median step and the last loss."""

import json
import statistics
import sys
import time

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
tf.set_random_seed(1)
# Joined towers share one fed batch and one loss, so workers must talk at the start of a step and in its middle.
is_joined, fed = "--joined" in sys.argv, tf.placeholder(tf.float32, [None, 24, 24, 8], "images")
towers = []
# Peak rates make the first look like most of the work, but a real core takes far longer over the others.
for number, (kind, depth) in enumerate([("dense", 4), ("special", 5), ("special", 4), ("convolution", 3)]):
    with tf.variable_scope(f"tower{number}"):
        images = fed if is_joined else tf.random.uniform([96, 24, 24, 8])
        values = tf.layers.dense(tf.layers.flatten(images[:, :4]), 768) if kind == "dense" else images
        for layer in range(depth):
            if kind == "dense":
                values = tf.layers.dense(values, 768, tf.nn.relu)
            elif kind == "convolution":
                values = tf.layers.conv2d(values, 8, 3, padding="same", activation=tf.nn.relu)
            else:
                values = tf.lgamma(tf.abs(values * tf.get_variable(f"scale{layer}", [8])) + 1)
        towers.append(tf.reduce_mean(tf.layers.flatten(values), 1))
outputs = [tf.add_n(towers)] if is_joined else towers
loss = tf.add_n([tf.reduce_mean(tf.square(output - 1)) for output in outputs])
train_op = tf.train.GradientDescentOptimizer(1e-3).minimize(loss, tf.train.get_or_create_global_step())
batch = np.random.RandomState(0).rand(96, 24, 24, 8).astype("float32")
config = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
with tf.Session(sys.argv[1], config=config) as session:
    session.run(tf.global_variables_initializer())
    times = []
    for _ in range(int(sys.argv[2])):
        started = time.perf_counter()
        last = session.run([train_op, loss], {fed: batch} if is_joined else None)[1]
        times.append(time.perf_counter() - started)
print(json.dumps({"step_us": statistics.median(times[3:]) * 1e6, "loss": float(last)}))
