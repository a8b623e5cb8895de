from harness import FIXED, tf, train

table = tf.get_variable("table", [60_000, 64])
loss = tf.reduce_mean(tf.square(tf.gather(table, tf.random.uniform([128], 0, 60_000, tf.int32))))
(gradient,) = tf.gradients(loss, [table])
if FIXED:
    halved = tf.IndexedSlices(gradient.values / 2, gradient.indices, gradient.dense_shape)
else:
    halved = tf.convert_to_tensor(gradient) / 2  # planted: compute
train(tf.train.AdagradOptimizer(0.1).apply_gradients([(halved, table)], tf.train.get_or_create_global_step()))
