"""The part of `steptrace run` that lives in the script's process.

It loads nothing until the script has imported TensorFlow, which reads environment variables that the script may set
first, and attaches only at the first session.
"""

import atexit
import contextlib
import os
import sys
from typing import Any, Callable, Dict, Iterator, List, Optional

import wrapt

from steptrace.capture import startup
from steptrace.capture.schedule import Schedule
from steptrace.interception import Interception
from steptrace.launch.hook_building import configure, private_gin
from steptrace.launch.settings import LaunchSettings
from steptrace.launch.verdict import print_verdicts

_GPU_TRACER = "TF_ENABLE_OSS_GPU_PROFILER"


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
        startup.mark_end(startup.GRAPH)
        try:
            with private_gin():
                _attach(settings, steps)
        except Exception as error:
            print(f"steptrace: cannot trace ({error}). The script goes on.", file=sys.stderr)

    hidden, unused_parameters = _hide_missing_gpu_tracer(), _override_gin(settings)
    if not settings.trial_dir:
        atexit.register(explain)

    def imported(_: object) -> None:
        startup.mark_end(startup.IMPORTS)
        if settings.tuned:  # Now, since pipelines are built before any session.
            _tune_tensorflow(settings)
        if settings.trial_dir:
            _arm_trial(settings.trial_dir, settings.output_dir, unused_parameters)
        else:
            _before_first_session(attach)
        if hidden:
            os.unsetenv(_GPU_TRACER)

    wrapt.register_post_import_hook(imported, "tensorflow")


def _attach(settings: LaunchSettings, steps: Optional[Schedule]) -> None:
    (hooks, _), pid = configure(settings, steps), os.getpid()
    from steptrace.hooks.adapters.attach import attach
    from steptrace.hooks.runtime.hook_state import state_of
    from steptrace.launch.stopping import StopHook

    def finish() -> None:
        if os.getpid() == pid:
            attachment.detach_at_exit()
            states = [state for state in map(state_of, hooks) if state.steps_run]
            folders = [state.settings.output_dir for state in states if state.settings.output_dir]
            if folders:
                print_verdicts(folders)

    attachment = attach(hooks=hooks + ([StopHook(settings.stop_after)] if settings.stop_after else []))
    atexit.register(finish)


def _override_gin(settings: LaunchSettings) -> Callable[[], List[str]]:
    """Returns a way to ask which of the tuned parameters the script has not used."""
    parameters = (settings.tuned or {}).get("gin_params")
    if not parameters:
        return list
    from steptrace.tuning.gin_overrides import GinOverrides

    return GinOverrides(parameters).unused


def _tune_tensorflow(settings: LaunchSettings) -> None:
    from steptrace.tuning.applying import TunedTensorFlow
    from steptrace.tuning.settings import Settings

    TunedTensorFlow(Settings(**settings.tuned or {}))


def _arm_trial(folder: str, trace_dir: Optional[str], unused_parameters: Callable[[], List[str]]) -> None:
    def start() -> None:
        with _or_exit(), private_gin():
            from steptrace.launch.in_trial import TrialProcess

            TrialProcess(folder, trace_dir, unused_parameters)

    with _or_exit():
        from steptrace.launch import sandbox

        sandbox.install(os.path.join(folder, "files"))
        _before_first_session(start)


@contextlib.contextmanager
def _or_exit() -> Iterator[None]:
    """The script might catch an error, and go on to write its real files."""
    try:
        yield
    except Exception as error:
        print(f"RuntimeError: steptrace could not set up the trial ({error!r}).", file=sys.stderr, flush=True)
        os._exit(1)


def _hide_missing_gpu_tracer() -> bool:
    """With no NVIDIA driver, tensorflow-gpu 1.15 logs a CUDA error at each FULL_TRACE, unless told this as it loads."""
    has_driver = sys.platform != "linux" or any(
        map(os.path.exists, ("/proc/driver/nvidia", "/dev/nvidiactl", "/dev/dxg"))
    )
    if has_driver or _GPU_TRACER in os.environ:
        return False
    os.putenv(_GPU_TRACER, "0")  # Not through `os.environ`, where the script would see it.
    return True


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
