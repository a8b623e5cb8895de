"""A callback reports to a slow server after every batch."""

import time

from harness import FIXED, fit, keras


class Reporter(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        if not FIXED or batch % 1000 == 0:
            time.sleep(0.015)  # planted: hook


fit(callbacks=[Reporter()])
