"""Trains one seeded model in the way that its argument names, and prints a digest of the weights."""

import hashlib
import sys

import numpy as np
import tensorflow as tf

keras = tf.keras
BATCHES, EPOCHS = 12, 3


def model_and_data():
    keras.utils.set_random_seed(0)
    random = np.random.RandomState(0)
    inputs, targets = (random.rand(BATCHES * 16, width).astype("float32") for width in (32, 4))
    layers = [
        keras.layers.Dense(64, "relu", name="hidden"),
        keras.layers.Dropout(0.1),
        keras.layers.Dense(4, name="out"),
    ]
    model = keras.Sequential([keras.Input([32]), *layers], name="net")
    return model, tf.data.Dataset.from_tensor_slices((inputs, targets)).shuffle(64, seed=1).batch(16)


def digest(model):
    return hashlib.sha1(b"".join(each.tobytes() for each in model.get_weights())).hexdigest()


def fit(callbacks=(), **options):
    model, data = model_and_data()
    model.compile(keras.optimizers.Adam(), "mse", **options)
    model.fit(data, epochs=EPOCHS, validation_data=data.take(2), verbose=0, callbacks=list(callbacks))
    return model


def custom(wrap=tf.function):
    (model, data), optimizer = model_and_data(), keras.optimizers.Adam()

    def train_step(inputs, targets):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(inputs, training=True) - targets))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))

    def test_step(inputs):
        return tf.math.lgamma(model(inputs))

    train_step, test_step = wrap(train_step), wrap(test_step)
    for _ in range(EPOCHS):
        for inputs, targets in data:
            train_step(inputs, targets)
        for inputs, _ in data.take(2):
            test_step(inputs)
    return model


LOOPS = {
    "fit": fit,
    "fit_eagerly": lambda: fit(run_eagerly=True),
    "fit_compiled": lambda: fit(jit_compile=True),
    "fit_in_fives": lambda: fit(steps_per_execution=5),
    "function": custom,
    "eager": lambda: custom(lambda function: function),
}

if __name__ == "__main__":
    print(digest(LOOPS[sys.argv[1]]()))
