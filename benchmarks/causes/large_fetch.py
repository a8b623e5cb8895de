from harness import FIXED, loss_of, minimize, steps, tf

table = tf.get_variable("table", [100_000, 128], trainable=False)
train_op, watched = minimize(loss_of(tf.ones([64, 512]))), table[0] if FIXED else table
with tf.train.MonitoredTrainingSession() as session:
    for _ in steps():
        session.run([train_op, watched])  # planted: fetch
