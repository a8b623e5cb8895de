"""A generator scales its batches one number at a time."""

import numpy as np
from harness import FIXED, INPUTS, TARGETS, fit


def generate():
    while True:
        if FIXED:
            yield INPUTS / 255, TARGETS
        else:
            yield np.array([[value / 255 for value in row] for row in INPUTS], "float32"), TARGETS  # planted: input


fit(generate())
