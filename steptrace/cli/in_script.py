"""The part of `steptrace run` that lives in the script's process.

It loads nothing until the script has imported TensorFlow, which reads environment variables that the script may set
first, and attaches only at the first session.
"""

import atexit
import contextlib
import importlib.util
import os
import sys
from typing import Any, Callable, Dict, Iterator, List

import steptrace
from steptrace.errors import InputError
from steptrace.schedule import Schedule


def arm(settings: Dict[str, Any]) -> None:
    steps = settings["steps"] and Schedule(settings["steps"])  # Now, so that an early SIGUSR1 does not kill the script.
    pid = os.getpid()

    def explain() -> None:
        if "tensorflow" in sys.modules:
            why = "the program made no tf.Session. Eager code and tf.function need TensorFlow's own profiler."
        else:
            why = "the program never imported TensorFlow. A child process is not traced: start it with `steptrace run`."
        if os.getpid() == pid:
            print(f"steptrace: nothing was traced: {why}", file=sys.stderr)

    def attach() -> None:
        atexit.unregister(explain)
        try:
            with _private_gin():
                hooks = build_hooks({**settings, "steps": steps})
                importlib.import_module("steptrace.hooks.attaching").attach(hooks=hooks)
        except Exception as error:
            print(f"steptrace: cannot trace ({error}). The script goes on.", file=sys.stderr)

    atexit.register(explain)
    sys.meta_path.insert(0, _AfterTensorFlowImport(lambda: _before_first_session(attach)))


def build_hooks(settings: Dict[str, Any]) -> List[Any]:
    import gin

    from steptrace.hooks import TraceHook, gin_files
    from steptrace.hooks.plain_session import checked_hooks

    # Named as in the trainers, so that their gin files work here too.
    @gin.configurable("train", module="steptrace.run")
    def listed(hooks: Any = None) -> Any:
        return hooks

    gin_files.parse(settings["gin_files"], settings["gin_params"])
    configured = gin_files.configured_hooks() or [TraceHook]
    gin_files.aim_hooks(settings["output_dir"], settings["steps"], settings["default_dir"])
    hooks = checked_hooks(gin_files.make_hooks(configured if listed() is None else listed()))
    gin.clear_config()
    if not hooks:
        raise InputError("train.hooks is empty, so there is nothing to attach.")
    return hooks


@contextlib.contextmanager
def _private_gin() -> Iterator[None]:
    """Imports gin afresh and then hides that copy, so that the script's configurables and ours never meet."""

    def take() -> Dict[str, Any]:
        shared = [
            name
            for name in sys.modules
            if name.partition(".")[0] == "gin" or name in ("steptrace.hooks", "steptrace.hooks.gin_files")
        ]
        vars(steptrace).pop("hooks", None)
        return {name: sys.modules.pop(name) for name in shared}

    theirs = take()
    try:
        yield
    finally:
        take()
        sys.modules.update(theirs)
        if "steptrace.hooks" in theirs:
            vars(steptrace)["hooks"] = theirs["steptrace.hooks"]


def _before_first_session(action: Callable[[], None]) -> None:
    from tensorflow.python.client.session import BaseSession
    from tensorflow.python.training.monitored_session import _MonitoredSession

    originals = {owner: owner.__init__ for owner in (BaseSession, _MonitoredSession)}

    def tripwire(owner: Any) -> Callable[..., None]:
        def first_init(*args: Any, **kwargs: Any) -> None:
            if originals:
                while originals:
                    each, original = originals.popitem()
                    each.__init__ = original
                action()
            owner.__init__(*args, **kwargs)

        return first_init

    for owner in originals:
        owner.__init__ = tripwire(owner)


class _AfterTensorFlowImport:
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._looking = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "tensorflow" or self._looking:
            return None
        self._looking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._looking = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_act(module: Any) -> None:
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                self._action()

        spec.loader.exec_module = execute_and_act
        return spec
