from harness import FIXED, tf, train

table = tf.get_variable("table", [150_000, 64])
loss = tf.reduce_mean(tf.square(tf.gather(table, tf.random.uniform([128], 0, 150_000, tf.int32))))
optimizer = tf.train.AdagradOptimizer(0.1) if FIXED else tf.train.AdamOptimizer()
train(optimizer.minimize(loss, tf.train.get_or_create_global_step()))  # planted: compute
