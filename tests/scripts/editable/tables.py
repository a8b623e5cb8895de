"""Several optimizers update embedding tables, in a session. It prints what it learnt."""

import sys

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
tf.set_random_seed(0)
np.random.seed(0)
ids, step = tf.placeholder(tf.int32, [4]), tf.train.get_or_create_global_step()
tables = [tf.Variable(np.random.rand(50, 2).astype("float32")) for _ in range(6)]
losses = [tf.reduce_sum(tf.square(tf.gather(table, ids) - 2)) for table in tables]


class Own(tf.train.AdamOptimizer):
    """It could be lazy."""


inline = tf.train.AdamOptimizer(0.1).minimize(losses[0], step, var_list=tables[:1])
adam = tf.train.AdamOptimizer(0.1)
named = adam.minimize(losses[1], global_step=None)
applied = tf.train.AdamOptimizer(0.1).apply_gradients(zip(tf.gradients(losses[2], tables), tables))
momentum = tf.train.MomentumOptimizer(0.1, 0.9).minimize(losses[3])
subclass = Own(0.1).minimize(losses[4])
dense = tf.train.AdamOptimizer(0.1).minimize(tf.nn.l2_loss(tables[5]))
noise = tf.random.uniform([]) if "draws" in sys.argv else step
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(40):
        sess.run([inline, named, applied, momentum, subclass, dense], {ids: np.random.randint(50, size=4)})
    print(sess.run(noise), [table[:9].round(4).tolist() for table in sess.run(tables)])
