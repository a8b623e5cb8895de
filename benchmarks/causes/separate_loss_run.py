from harness import FIXED, loss_of, minimize, steps, tf

frozen = tf.random.normal([256, 768])
for _ in range(3):
    frozen = tf.tanh(frozen @ tf.Variable(tf.eye(768), trainable=False))
loss = loss_of(frozen, width=16)
train_op = minimize(loss)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in steps():
        session.run([train_op, loss] if FIXED else train_op)
        if not FIXED:
            session.run(loss)  # planted: other_run
