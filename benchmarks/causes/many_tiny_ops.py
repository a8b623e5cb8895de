from harness import FIXED, loss_of, minimize, tf, train

columns = tf.random.normal([1500, 16])
if FIXED:
    features = tf.tanh(tf.sin(columns) * columns)
else:
    features = tf.stack([tf.tanh(tf.sin(each) * each) for each in tf.unstack(columns)])  # planted: overhead
train(minimize(loss_of(features, width=8)), 200)
