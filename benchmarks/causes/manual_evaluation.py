from harness import FIXED, loss_of, minimize, steps, tf

train_op = minimize(loss_of(tf.ones([256, 512])))
with tf.variable_scope(tf.get_variable_scope(), reuse=True):
    held_out_loss = loss_of(tf.random.normal([512, 512]))


def validate(session):
    return sum(session.run(held_out_loss) for _ in range(20))


with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in steps():
        session.run(train_op)
        if step % (1000 if FIXED else 10) == 0:
            validate(session)  # planted: evaluation
