"""Dumps the cost graph of the scheduled steps."""

from typing import Any, Optional

from steptrace.capture.schedule import Schedule, Steps
from steptrace.formats.files.storage import folder_name
from steptrace.hooks.base import StepHook
from steptrace.hooks.runtime.compat import VERSION, tf
from steptrace.record.folder.trace_files import DEFAULT_KEEP_LAST, DEFAULT_MAX_BYTES, TraceFiles
from steptrace.run import Run


class CostModelHook(StepHook):
    """Writes cost_graph-N.json, rebuilt from the step's trace, in any session.

    When TensorFlow supplies its own cost graph for that run (see `session_config`), it is kept as
    native_cost_graph-N.json.

    Args:
        output_dir: the run folder.
        steps: a schedule, as for `TraceHook`.
        gzip: compress the files.
        keep_last: how many steps to keep. None keeps all.
        max_bytes: the most that this hook's files may take. None sets no cap.
    """

    def __init__(
        self,
        output_dir: str,
        steps: Steps = (99,),
        gzip: bool = False,
        keep_last: Optional[int] = DEFAULT_KEEP_LAST,
        max_bytes: Optional[int] = DEFAULT_MAX_BYTES,
    ) -> None:
        self.__files = TraceFiles(
            ("cost_graph", "native_cost_graph"), gzip=gzip, keep_last=keep_last, max_bytes=max_bytes
        )
        super().__init__(Schedule(steps), folder_name(output_dir), "FULL_TRACE", partition_graphs=True)

    def on_trace(self, step: int, trace: Run) -> None:
        self.save_trace(trace, self.__files)


def session_config(
    cost_model: Optional[bool] = None, single_thread: bool = False, optimizers: bool = True, base: Optional[Any] = None
) -> Any:
    """A `ConfigProto` for measuring costs.

    Args:
        cost_model: have TensorFlow build its own cost graph. It then collects statistics on every step. None: only on
            TensorFlow 1, since TensorFlow 2 swaps its allocator for that, and crashes as it frees older tensors.
        single_thread: run one op at a time on one thread, so that ops do not slow each other.
        optimizers: False turns off Grappler and the classic optimizers, so that every op runs as written.
        base: a `ConfigProto` to start from; it is not changed. None starts from the defaults.
    """
    config = tf.ConfigProto()
    if base is not None:
        config.CopyFrom(base)
    if VERSION.startswith("1.") if cost_model is None else cost_model:
        config.graph_options.build_cost_model = 1
    if single_thread:
        config.inter_op_parallelism_threads = config.intra_op_parallelism_threads = 1
        config.use_per_session_threads = True  # Otherwise the process's first session decides the pool's size.
    if not optimizers:
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config
