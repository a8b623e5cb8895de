"""ModelCheckpoint saves after each batch."""

from harness import FIXED, FOLDER, fit, keras

path, every = f"{FOLDER}/model.weights.h5", 1000 if FIXED else 1
fit(callbacks=[keras.callbacks.ModelCheckpoint(path, save_weights_only=True, save_freq=every)])  # planted: checkpoint
