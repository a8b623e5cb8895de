"""A Sequence reads each batch from a slow disk."""

import time

from harness import FIXED, INPUTS, STEPS, TARGETS, fit, keras

WORKERS, IS_KERAS_3 = {"workers": 8} if FIXED else {}, hasattr(keras.utils, "PyDataset")


class Batches(keras.utils.Sequence):
    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        time.sleep(0.02)  # planted: input
        return INPUTS, TARGETS


fit(Batches(**WORKERS if IS_KERAS_3 else {}), steps_per_epoch=None, **{} if IS_KERAS_3 else WORKERS)
