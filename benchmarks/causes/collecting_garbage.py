import gc

from harness import FIXED, loss_of, minimize, steps, tf

train_op = minimize(loss_of(tf.random.normal([256, 1024]), width=512))
with tf.train.MonitoredTrainingSession() as session:
    for step in steps():
        session.run(train_op)
        if step % 3 == 0 and not FIXED:
            gc.collect()  # planted: python
        latest = step
