import time

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
images = tf.placeholder(tf.float32, [None, 784], name="images")
hidden = tf.nn.relu(images @ tf.get_variable("hidden", [784, 512]))
loss = tf.reduce_mean(tf.square(hidden @ tf.get_variable("output", [512, 10]) - 1))
train_op = tf.train.GradientDescentOptimizer(1e-3).minimize(loss, tf.train.get_or_create_global_step())
for weights in tf.trainable_variables():
    tf.summary.histogram(weights.op.name, weights)
summaries = tf.summary.merge_all()
pixels = np.random.randint(0, 256, [256, 784], np.uint8)


def normalize(batch):
    return np.float32([[pixel / 255 for pixel in image] for image in batch.tolist()])


with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    started = time.perf_counter()
    for step in range(1, 101):
        session.run(train_op, {images: normalize(pixels)})
        if step % 1 == 0:
            session.run(summaries)
    print("%.1f ms a step" % ((time.perf_counter() - started) * 10))
