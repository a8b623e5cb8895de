import subprocess

from harness import FIXED, loss_of, minimize, steps, tf


def temperature():
    return subprocess.check_output(["sleep", "0.02"])  # planted: python


train_op = minimize(loss_of(tf.random.normal([256, 512])))
with tf.train.MonitoredTrainingSession() as session:
    for _ in steps():
        session.run(train_op)
        if not FIXED:
            temperature()
