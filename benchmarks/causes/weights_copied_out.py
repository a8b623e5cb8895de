from harness import FIXED, loss_of, minimize, steps, tf

table = tf.get_variable("table", [40_000, 256], trainable=False)
train_op, scaled = minimize(loss_of(tf.ones([64, 512]))), tf.nn.l2_normalize(table, 1)
with tf.train.MonitoredTrainingSession() as session:
    for step in steps():
        session.run(train_op)
        if step % 2 == 0 and not FIXED:
            neighbours = session.run(scaled)[:3]  # planted: other_run
