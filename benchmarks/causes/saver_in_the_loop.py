from harness import FIXED, FOLDER, loss_of, minimize, steps, tf

tf.get_variable("frozen", [40_000, 128], trainable=False)
train_op, saver = minimize(loss_of(tf.ones([256, 512]))), tf.train.Saver(max_to_keep=1)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in steps():
        session.run(train_op)
        if step % (1000 if FIXED else 4) == 0:
            saver.save(session, FOLDER + "/model")  # planted: checkpoint
