"""What can be known of an error that ended a run."""

import collections
import contextlib
import re
from typing import Any

from steptrace import system
from steptrace.formats.source_files import with_portable_paths
from steptrace.hooks.runtime.compat import tf
from steptrace.hooks.runtime.joined_loop import Interruption
from steptrace.model.mishaps import Failure
from steptrace.model.redaction import without_settings, without_traceback

_MESSAGE_LIMIT = 20_000
_EXHAUSTED_DEVICE = re.compile(r" on (/\S+) by allocator")


def interruption_of(error: BaseException, feed_dict: Any, session: Any) -> Interruption:
    name, errors = type(error).__name__, tf.errors
    if not isinstance(error, errors.OpError) or isinstance(error, (errors.OutOfRangeError, errors.CancelledError)):
        return Interruption(name, input_ran_out=isinstance(error, errors.OutOfRangeError))
    message = with_portable_paths(without_settings(without_traceback(error.message)))
    failure, op = Failure(0, name, message[:_MESSAGE_LIMIT]), error.op
    if isinstance(op, tf.Operation):
        failure.op, failure.op_type, failure.device = op.name, op.type, op.device
        failure.input_shapes = [each.shape.as_list() if each.shape.ndims is not None else None for each in op.inputs]
    if isinstance(error, errors.ResourceExhaustedError):
        with contextlib.suppress(Exception):  # The program must get its own error, whatever state the session is in.
            _note_limits(failure, feed_dict or {}, session)
    return Interruption(name, failure=failure)


def _note_limits(failure: Failure, feed_dict: Any, session: Any) -> None:
    arrays = [each for each in feed_dict.values() if isinstance(each, list) or getattr(each, "ndim", None)]
    failure.batch_size = next((length for length, _ in collections.Counter(map(len, arrays)).most_common(1)), None)
    named = _EXHAUSTED_DEVICE.search(failure.message)
    failure.device = named[1] if named else failure.device
    if "GPU" in (failure.device or ""):
        limits = {device.name: device.memory_limit_bytes for device in session.list_devices()}
        failure.limit_bytes = limits.get(failure.device)
    elif not session.sess_str:  # Otherwise it may have been another process's memory.
        failure.limit_bytes, failure.resident_bytes = system.resident_limit(), system.resident_and_peak()[0] or None
