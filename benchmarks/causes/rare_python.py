import time

from harness import FIXED, loss_of, minimize, steps, tf


def upload_metrics():
    time.sleep(0.2)  # planted: python


train_op = minimize(loss_of(tf.ones([256, 512])))
with tf.train.MonitoredTrainingSession() as session:
    for step in steps(210):
        session.run(train_op)
        if step % 50 == 0 and not FIXED:
            upload_metrics()
