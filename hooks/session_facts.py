"""What a run folder records about a session, its configuration and its failures."""

import os
import sys
from typing import Any, Dict, Optional

from steptrace.hooks.compat import tf

_MESSAGE_LIMIT = 20_000


def threads(config: Any) -> Dict[str, Any]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    inter, intra = (config.inter_op_parallelism_threads, config.intra_op_parallelism_threads) if config else (0, 0)
    return {"cores": cores, "inter_op_threads": max(inter, 1) if inter else cores, "intra_op_threads": intra or cores}


def allows_partition_graphs(config: Any) -> bool:
    return not (config and getattr(config.experimental, "disable_output_partition_graphs", False))


def gin_config() -> Optional[str]:
    try:
        return str(sys.modules["gin"].operative_config_str()).strip() or None
    except Exception:  # The program has no gin, or a value that gin cannot print.
        return None


def is_recoverable(error: Optional[BaseException]) -> bool:
    return isinstance(error, (tf.errors.AbortedError, tf.errors.UnavailableError))


def failure(error: BaseException, step: int) -> Optional[Dict[str, Any]]:
    """TensorFlow returns no trace of a step that dies, so this is all that can be known of it."""
    if not isinstance(error, tf.errors.OpError) or isinstance(
        error, (tf.errors.OutOfRangeError, tf.errors.CancelledError)
    ):
        return None
    record = {"step": step, "error": type(error).__name__, "message": error.message[:_MESSAGE_LIMIT]}
    if error.op is not None:
        shapes = [tensor.shape.as_list() if tensor.shape.ndims is not None else None for tensor in error.op.inputs]
        record.update(op=error.op.name, op_type=error.op.type, device=error.op.device, input_shapes=shapes)
    return record
