"""Does a stack show a thread that waits for another thread or process? Only the libraries' frames tell."""

from steptrace.model import stacks
from steptrace.model.frames import POOLS, Origin, Stack

_HANDS_OVER = (*POOLS, "queue.py", "threading.py", "selectors.py", "subprocess.py")
_WAITS = (
    "get put join wait _wait _try_wait _wait_for_tstate_lock acquire __enter__ result next select poll _poll _recv "
    "communicate _communicate _retrieve retrieve worker _worker"
).split()
_NETWORK = ("socket.py", "ssl.py", "http/", "urllib", "requests/", "httpx/", "httpcore/", "aiohttp/", "grpc/")


def is_for_others(stack: Stack) -> bool:
    """For a queue, a pool, a future, a thread or a child."""
    last = stack[-1] if stack else None
    is_a_wait = last and last.origin != Origin.USER and last.file.startswith(_HANDS_OVER) and last.function in _WAITS
    return bool(is_a_wait) and not is_for_the_network(stack)


def is_for_the_network(stack: Stack) -> bool:
    return any(each.origin != Origin.USER and each.file.startswith(_NETWORK) for each in stacks.below_the_users(stack))


def is_for_tensorflow(stack: Stack) -> bool:
    """For a run or a batch, either of which may in turn wait for a generator or a `py_func`."""
    takes_a_batch = any(each.is_framework and each.function.startswith("iterator_get_next") for each in stack[-1:])
    return takes_a_batch or stacks.is_in_runtime(stack)


def is_called_by_tensorflow(stack: Stack) -> bool:
    return any(frame.is_framework and frame.file.endswith("ops/script_ops.py") for frame in stack)


def uses_a_pool(stack: Stack) -> bool:
    return any(frame.origin != Origin.USER and frame.file.startswith(POOLS) for frame in stack)
