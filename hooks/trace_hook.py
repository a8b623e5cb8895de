"""Traces exactly the scheduled steps."""

from typing import Optional, Sequence, Union

from steptrace.hooks import request
from steptrace.hooks.capture_hook import CaptureHook
from steptrace.schedule import Schedule, Steps


class TraceHook(CaptureHook):
    """Writes the timeline, step stats and run metadata of each scheduled step.

    Args:
        output_dir: the run folder: a local path, or any that `tf.io.gfile` can write.
        steps: an int, text like "1,99,200-204,every:1000", a trigger, or a list of these.
        trace_level: "FULL_TRACE", "SOFTWARE_TRACE" (no GPU kernel times) or "HARDWARE_TRACE"; or its number.
        show_dataflow: draw arrows from producers to consumers in the timeline.
        show_memory: add a counter for each allocator to the timeline.
        formats: which of "timeline", "step_stats", "run_metadata" and "cost_graph" to write.
        gzip: compress the files, adding ".gz" to their names.
        keep_last: how many steps to keep; the oldest go first. None keeps all.
        max_bytes: the most that this hook's files may take; the oldest go first. None sets no cap.
        tensorboard: also add each step to TensorBoard's graph view, in an event file in `output_dir`.
    """

    def __init__(
        self,
        output_dir: str,
        steps: Steps = (1, 99),
        trace_level: Union[int, str] = "FULL_TRACE",
        show_dataflow: bool = True,
        show_memory: bool = False,
        formats: Sequence[str] = ("timeline", "step_stats", "run_metadata"),
        gzip: bool = False,
        keep_last: Optional[int] = request.DEFAULT_KEEP_LAST,
        max_bytes: Optional[int] = request.DEFAULT_MAX_BYTES,
        tensorboard: bool = False,
    ) -> None:
        super().__init__(
            request.Request(
                request.folder_name(output_dir),
                Schedule(steps),
                tuple(formats.replace(" ", "").split(",") if isinstance(formats, str) else formats),
                trace_level=request.trace_level_number(trace_level),
                dataflow=show_dataflow,
                memory=show_memory,
                gzip=gzip,
                tensorboard=tensorboard,
                keep_last=keep_last,
                max_bytes=max_bytes,
            )
        )
