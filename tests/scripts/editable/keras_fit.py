"""keras_fit.py [rates]: fits twice, and predicts in three ways. It prints what it learnt and predicted."""

import contextlib
import sys

import numpy as np
import tensorflow as tf
from tensorflow import keras

keras.utils.set_random_seed(0)
x, y = np.random.rand(1200, 4).astype("float32"), np.random.rand(1200, 1).astype("float32")


class Rates(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        self.model.optimizer.learning_rate.assign(0.1 / (batch + 1))


class Idle(keras.callbacks.Callback):
    def on_batch_begin(self, batch, logs=None):
        """Nothing to do."""

    def on_batch_end(self, batch, logs=None):
        return


class Rows(keras.utils.Sequence):
    def __init__(self):
        super().__init__()
        self.starts = np.arange(0, 1200, 100)

    def __len__(self):
        return len(self.starts)

    def __getitem__(self, index):
        rows = []
        rows.append(x[self.starts[index] :][:100])
        return np.concatenate(rows), y[self.starts[index] :][:100]


class Counting(Rows):
    def __getitem__(self, index):
        self.last = index
        return x[self.last :][:100], y[self.last :][:100]


model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1)])
model.compile(
    optimizer="sgd",
    loss="mse",  # Of the one output.
)
batches = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(99).batch(50)
model.fit(batches, epochs=3, validation_data=(x, y), callbacks=[Rates()] * ("rates" in sys.argv), verbose=0)
apart, counting = Rows(), Counting()
model.fit(apart, callbacks=[Idle()], shuffle=False, verbose=0)
model.fit(counting, shuffle=False, verbose=0)
for start in range(3):
    print(model.predict(x[start : start + 1], verbose=0).round(4))
print(model.predict(x, verbose=0).sum().round(2))
centring = keras.Sequential([keras.Input([4]), keras.layers.Lambda(lambda rows: rows - tf.reduce_mean(rows, 0))])
print(centring.predict(x, verbose=0)[0].round(4))
words = keras.layers.TextVectorization()
with contextlib.redirect_stdout(sys.stderr):  # Its progress bar.
    words.adapt(tf.data.Dataset.from_tensor_slices(["a b", "b c"] * 20))
print(words.vocabulary_size(), model.get_weights()[0].round(4).tolist())
