from harness import FIXED, loss_of, minimize, next_of, tf, train

with tf.Session() as session:
    picture = session.run(tf.image.encode_png(tf.cast(tf.random.uniform([384, 384, 3], 0, 16), tf.uint8)))


def thumbnail(encoded):
    return tf.reshape(tf.image.resize(tf.image.decode_png(encoded, 3), [8, 8]), [192])


rows = tf.data.Dataset.from_tensor_slices([picture] * 16)
rows = rows.map(thumbnail, 2)  # planted: input
rows = rows.cache() if FIXED else rows
train(minimize(loss_of(next_of(rows.repeat().batch(16, drop_remainder=True).prefetch(1)))))
