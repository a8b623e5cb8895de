import json

from harness import FIXED, Clock, estimator, ones, tf


class Auditor(tf.train.SessionRunHook):
    def after_run(self, context, values):
        for number in range(0 if FIXED else 40):
            json.dumps(list(range(number, number + 4000)))  # planted: hook


estimator().train(ones, [Auditor(), Clock()], steps=71)
