import numpy as np
from harness import FIXED, loss_of, minimize, steps, tf

inputs = tf.placeholder(tf.float32, [None, 100_000], name="images")
train_op = minimize(loss_of(inputs[:, :512]))
batch = np.ones([64, 100_000], "float32" if FIXED else "float64")
with tf.train.MonitoredTrainingSession() as session:
    for _ in steps():
        session.run(train_op, {inputs: batch})  # planted: feed
