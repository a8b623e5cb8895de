"""sized.py KIND SIZE: 50 steps whose traces grow with SIZE. It prints its peak resident bytes.

`loop` is a recurrent cell over SIZE time steps, `deep` a graph of SIZE layers, and `eager` those layers with no graph.
"""

import resource
import sys

import tensorflow

kind, size = sys.argv[1], int(sys.argv[2])
tf = tensorflow.compat.v1


def deep(weights):
    values = weights
    for _ in range(size):
        values = tf.tanh(values * weights)
    return tf.reduce_sum(values)


def loop(weights):
    def cell(step, state):
        return [step + 1, tf.tanh(tf.matmul(state, weights)) * tf.sigmoid(tf.matmul(state, weights)) + state]

    return tf.reduce_sum(tf.while_loop(lambda step, _: step < size, cell, [0, weights + 0], maximum_iterations=size)[1])


if kind == "eager":
    weights, optimizer = tensorflow.Variable(tf.ones([8, 8])), tensorflow.keras.optimizers.SGD(1e-6)
    for _ in range(50):
        with tensorflow.GradientTape() as tape:
            loss = deep(weights)
        optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])
else:
    tf.disable_eager_execution()
    loss = {"deep": deep, "loop": loop}[kind](tf.Variable(tf.ones([8, 8])))
    step = tf.train.GradientDescentOptimizer(1e-6).minimize(loss, tf.train.get_or_create_global_step())
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for _ in range(50):
            session.run(step)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
