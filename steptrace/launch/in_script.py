"""The part of `steptrace run` that lives in the script's process.

It loads nothing until the script has imported TensorFlow, which reads environment variables that the script may set
first, and attaches only at the first session.
"""

import atexit
import importlib
import os
import sys
from typing import Any, Callable, Dict, List

import wrapt

from steptrace.capture.schedule import Schedule
from steptrace.interception import Interception
from steptrace.launch.hook_building import build_hooks, private_gin
from steptrace.launch.settings import LaunchSettings


def arm(settings: LaunchSettings) -> None:
    # Now, so that an early SIGUSR1 does not kill the script.
    steps = None if settings.steps is None else Schedule(settings.steps)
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
            with private_gin():
                hooks = build_hooks(settings, steps)
                importlib.import_module("steptrace.hooks.adapters.attach").attach(hooks=hooks)
        except Exception as error:
            print(f"steptrace: cannot trace ({error}). The script goes on.", file=sys.stderr)

    atexit.register(explain)
    wrapt.register_post_import_hook(lambda _: _before_first_session(attach), "tensorflow")


def _before_first_session(action: Callable[[], None]) -> None:
    from tensorflow.python.client.session import BaseSession
    from tensorflow.python.training.monitored_session import _MonitoredSession

    interceptions: List[Interception] = []
    wrappers: Dict[type, object] = {}

    def intercept(owner: Any) -> Interception:
        def first_init(init: Any, *args: Any, **kwargs: Any) -> None:
            on_top = vars(owner)["__init__"] is wrappers[owner]
            if interceptions:
                while interceptions:
                    interceptions.pop().undo()
                action()
            # `action` may have wrapped it. If the script has too, its wrapper must not be called twice.
            (owner.__init__ if on_top else init)(*args, **kwargs)

        interception = Interception(owner, "__init__", first_init)
        wrappers[owner] = vars(owner)["__init__"]
        return interception

    interceptions += map(intercept, (BaseSession, _MonitoredSession))
