"""On a GPU, and on a CPU in asynchronous mode, a call returns before its work is done."""

import contextlib
from typing import Any, List, Optional

from steptrace import internals
from steptrace.hooks.runtime.compat import tf


def _context() -> Any:
    return internals.get("context")()


def gpus() -> List[str]:
    """Those of this process. Asking for the list would fix the devices before the program has configured them."""
    known = vars(_context()).get("_logical_devices") or ()
    own = _context().host_address_space() if known else ""
    return [each.name for each in known if each.device_type == "GPU" and _is_local(each.name, own)]


def _is_local(device: str, address_space: str) -> bool:
    return "/job:" not in device or device.startswith(address_space + "/")


def run_behind_the_host() -> bool:
    return bool(_context().is_async() or gpus())


def wait() -> None:
    """An op's error is left for the program's next call. TensorFlow's own `sync_devices` would clear it."""
    if not tf.executing_eagerly():
        return
    with contextlib.suppress(tf.errors.OpError):
        for name in gpus():
            with tf.device(name):
                # Before 2.12 there is no op for this, but a copy to the host also waits for what went before.
                tf.raw_ops.SyncDevice() if hasattr(tf.raw_ops, "SyncDevice") else tf.add(0.0, 0.0).numpy()
        if _context().is_async():
            _context().executor.wait()


def chosen_gpus(config: Any = None) -> Optional[List[str]]:
    """CUDA's numbers for those that the program chose, as Horovod has it do. None: all. `config` is a session's."""
    if config is not None and config.gpu_options.visible_device_list:
        return [number.strip() for number in config.gpu_options.visible_device_list.split(",")]
    visible = vars(_context()).get("_visible_device_list")
    return [each.name.rpartition(":")[2] for each in visible if each.device_type == "GPU"] if visible else None
