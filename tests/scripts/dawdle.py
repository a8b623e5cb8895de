"""Slows a reference trainer's loop, from gin."""

import time

import gin

from steptrace.hooks.runtime.compat import tf


@gin.configurable
class Dawdle(tf.train.SessionRunHook):
    def __init__(self, seconds):
        self._seconds = seconds

    def before_run(self, context):
        time.sleep(self._seconds)
