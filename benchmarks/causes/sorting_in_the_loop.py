import numpy as np
from harness import FIXED, loss_of, minimize, steps, tf

inputs = tf.placeholder(tf.float32, [64, 512])
train_op = minimize(loss_of(inputs))
examples, difficulty = np.ones([1000, 512], "float32"), np.random.RandomState(0).rand(150_000)
order = np.argsort(difficulty)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in steps():
        order = order if FIXED else np.argsort(difficulty)  # planted: python
        session.run(train_op, {inputs: examples[order[:64] % 1000]})
