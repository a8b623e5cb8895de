from harness import FIXED, loss_of, minimize, steps, tf

rate = tf.Variable(1.0, trainable=False)
train_op, fed = minimize(loss_of(tf.ones([64, 512]) * rate)), tf.placeholder(tf.float32, [])
set_rate = rate.assign(fed)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in steps():
        update = set_rate if FIXED else rate.assign(1 / step)  # planted: graph_change
        session.run([train_op, update], {fed: 1 / step})
