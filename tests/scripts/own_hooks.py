"""A user's hooks, with no gin decorator. `Echo` prints each call that it gets."""

from steptrace.hooks import StepHook, Trigger


class Echo(StepHook):
    def on_step(self, step):
        print(f"step {step} {self.current_stage()}\n", end="", flush=True)

    def on_trace(self, step, trace):
        trains = any("Apply" in op["type"] for op in trace.ops())
        print(f"trace {step} {self.current_stage()} {trains}\n", end="", flush=True)

    def on_end(self):
        print("end", flush=True)


class Fetcher(StepHook):
    """An ordinary SessionRunHook as well, that never calls super()."""

    def before_run(self, context):
        import tensorflow.compat.v1 as tf

        return tf.train.SessionRunArgs(context.session.graph.get_collection("variables")[:1])

    def after_run(self, context, values):
        print(f"fetched {[each.shape for each in values.results]}\n", end="", flush=True)


class NthRun(Trigger):
    def __init__(self, run):
        self.runs_left = run

    def due(self, now):
        self.runs_left -= 1
        return self.runs_left == 0
