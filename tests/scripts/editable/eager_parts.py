"""An agent whose steps must stay eager. The lines that say why not must stay so whole."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf
from tensorflow import keras

keras.utils.set_random_seed(0)


def net(outputs, activation=None):
    return keras.Sequential([keras.Input([4]), keras.layers.Dense(outputs, activation)])


class Tempered(keras.Model):
    def call(self, rows):
        return rows * heat


class Warming(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.01 * heat


class Agent:
    def __init__(self):
        self.eyes, self.actor, self.critic = net(4), net(2), net(1)
        self.optimizer = keras.optimizers.Adam(0.01)

    def act(self, state):
        return self.actor(self.eyes(state), training=False).numpy().argmax()

    def learn(self, states):
        with tf.GradientTape() as tape:
            values = self.critic(states) + self.actor(states)
            loss = tf.reduce_mean((values - np.random.rand()) ** 2)
        weights = self.actor.trainable_variables + self.critic.trainable_variables
        self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss


def heated(rows):
    return tempered(rows)  # Why not: which may change


pool = ThreadPoolExecutor(1)
agent, tempered, chooser, other = Agent(), Tempered(), net(3, "softmax"), net(1)
words = keras.Sequential([keras.layers.Embedding(3, 2, mask_zero=True)])
heat = 1.0
warming = keras.optimizers.SGD(Warming())
for episode in range(20):
    heat = 2.0 if episode > 15 else 1.0
    states = np.random.rand(8, 4)
    actions = [agent.act(state[None]) for state in states]
    loss = agent.learn(states)
    hot = pool.submit(heated, states).result()
    chances = chooser(states * 50)  # Why not: logits
    embedded = words(np.array([[1, 0]]))
    slopes = [tf.ones_like(weight) for weight in other.trainable_variables]
    warming.apply_gradients(zip(slopes, other.trainable_variables))  # Why not: reads heat
    surprise = keras.losses.sparse_categorical_crossentropy(np.zeros(8), chances)
    print(actions, float(loss), float(tf.reduce_sum(hot)), float(tf.reduce_sum(surprise)), other.get_weights()[1])
