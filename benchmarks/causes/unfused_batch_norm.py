from harness import FIXED, minimize, tf, train

images = tf.Variable(tf.random.normal([32, 32, 32, 32]))
scale, offset = tf.Variable(tf.ones([32])), tf.Variable(tf.zeros([32]))
normalize = tf.nn.batch_normalization
if FIXED:
    normal = tf.nn.fused_batch_norm(images, scale, offset)[0]
else:
    normal = normalize(images, *tf.nn.moments(images, [0, 1, 2]), offset, scale, 1e-3)  # planted: compute
train(minimize(tf.nn.l2_loss(normal)))
