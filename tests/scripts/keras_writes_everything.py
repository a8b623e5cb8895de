"""A Keras trainer with a slow serial map, and the callbacks that write files."""

import sys
import time

import numpy as np
import tensorflow as tf

keras, folder = tf.keras, sys.argv[1]


def look_up(index):
    time.sleep(0.004)
    return np.ones(8, "float32")


def example(index):
    features = tf.ensure_shape(tf.numpy_function(look_up, [index], tf.float32), [8])
    return features, features[:1]


data = tf.data.Dataset.range(80).map(example).batch(8)
model = keras.Sequential([keras.Input([8]), keras.layers.Dense(1)])
model.compile("sgd", "mse")
callbacks = [
    keras.callbacks.ModelCheckpoint(f"{folder}/saved/model.keras"),
    keras.callbacks.ModelCheckpoint(f"{folder}/model.weights.h5", save_weights_only=True),
    keras.callbacks.BackupAndRestore(f"{folder}/backup"),
    keras.callbacks.CSVLogger(f"{folder}/log.csv"),
    keras.callbacks.TensorBoard(f"{folder}/board", write_graph=False),
]
model.fit(data, epochs=30, callbacks=callbacks, verbose=0, shuffle=False)
