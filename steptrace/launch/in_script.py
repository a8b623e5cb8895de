"""The part of `steptrace run` that lives in the script's process.

It starts the job's record, and loads nothing more until the script has imported TensorFlow, which reads environment
variables that the script may set first. It attaches only at the first session or eager op.
"""

import contextlib
import functools
import importlib
import json
import os
import sys
import time
from typing import TYPE_CHECKING, Any, Callable, Iterator, List, Optional

import wrapt

from steptrace import internals, system
from steptrace.capture import keras_backend, marks
from steptrace.capture.schedule import Schedule
from steptrace.errors import describe_exception
from steptrace.garbage import CollectionClock
from steptrace.interception import Patches
from steptrace.launch.hook_building import configure, private_gin
from steptrace.launch.settings import TRIAL_FAULT, LaunchSettings
from steptrace.model.activity import Activity, Detail
from steptrace.probe import owner
from steptrace.probe.owner import Probe
from steptrace.record import layout

if TYPE_CHECKING:
    from steptrace.launch.startup.own_imports import OwnImports
    from steptrace.launch.watching.follower import Follower
    from steptrace.probe.worker import Worker

# A hook may ask for these in the middle of training, when the script's own modules come first.
_LOADED_ON_DEMAND = ("api", "analysis.diff", "planning.prediction", "views.json_view", "views.report")
_HOOKS = "steptrace.hooks"
_GPU_TRACER = "TF_ENABLE_OSS_GPU_PROFILER"


def arm(
    text: str,
    began: float,
    own_imports: "OwnImports",
    descriptor: Optional[int],
    worker: Optional["Worker"],
    is_fork: bool = False,
) -> None:
    """In the command's own process, a trial's or a child's.

    Args:
        text: the `LaunchSettings`.
        began: when the loading of steptrace did.
        descriptor: of the socket to the scribe. A trial or a child starts one for itself, if it needs one.
        worker: None unless this is a child of the command.
    """
    settings = LaunchSettings(**json.loads(text))
    if settings.only_applies:
        _override_gin(settings)
        wrapt.register_post_import_hook(lambda _: _only_apply(settings, own_imports), "tensorflow")
        return
    probe = _probe_for(settings, descriptor, worker)
    if worker and probe.children_folder:
        settings = settings._replace(output_dir=os.path.join(probe.children_folder, probe.name))
    unused_parameters: Callable[[], List[str]] = list if is_fork else _override_gin(settings)
    if is_fork and "tensorflow" in sys.modules:  # It has its parent's.
        settings = settings._replace(tuned=None)
    # Now, so that an early SIGUSR1 does not kill the script.
    steps = None if settings.steps is None else Schedule(settings.steps)
    hidden = "tensorflow" not in sys.modules and _hide_missing_gpu_tracer()

    def explain() -> None:
        if "tensorflow" in sys.modules:
            why = "the program made no tf.Session, and ran no eager op on TensorFlow 2."
        else:
            why = "the program never imported TensorFlow, and no child of it trained."
        if keras_backend.is_tensorflow() and not (worker or probe.has_trained_children):
            print(f"steptrace: nothing was traced: {why}", file=sys.stderr)

    def attach() -> None:
        try:
            with probe.span(Activity.STEPTRACE), own_imports, private_gin():
                _attach(settings, steps)
                for module in _LOADED_ON_DEMAND if own_imports.may_clash() else ():
                    importlib.import_module(f"steptrace.{module}")
        except Exception as error:
            print(f"steptrace: cannot trace ({error}). The script goes on.", file=sys.stderr)
        probe.release(attach)

    waiting: List[Callable[[], None]] = []

    def arm_waiting(_: object) -> None:
        waiting.pop()() if waiting else None

    def imported(_: object) -> None:
        if settings.trial_dir:
            arguments = probe, settings.trial_dir, home, settings, unused_parameters, own_imports, collector
            waiting.append(functools.partial(_arm_trial, *arguments))
            # If it is the script's import of the hooks that brought TensorFlow in, they are still half loaded.
            arm_waiting(None) if _HOOKS not in sys.modules else None
        elif os.getpid() == probe.pid:
            if settings.tuned:  # Now, since pipelines are built before any session.
                with own_imports:
                    _tune_tensorflow(probe, settings)
            probe.shared(probe.keras_lines.watch)  # The first layers are made before the first op.
            _before_first_work(probe, attach)
        if hidden:
            os.unsetenv(_GPU_TRACER)

    if settings.trial_dir:
        from steptrace.launch.watching import python_seeds
        from steptrace.tuning.isolation import renames

        home, collector = os.getcwd(), CollectionClock() if settings.output_dir else None
        wrapt.register_post_import_hook(arm_waiting, _HOOKS)
        renames.move_across_layers()
        python_seeds.seed()
        probe.record() if settings.output_dir else None
    else:
        probe.hold(attach, explain)
        probe.record()
    for folder in () if worker else settings.local_folders:
        probe.output(folder)  # The scribe knows them by these numbers.
    detail = Detail.NONE if worker else Detail.LAUNCH
    probe.note(Activity.STEPTRACE, began if settings.job else probe.origin, detail=detail)
    wrapt.register_post_import_hook(imported, "tensorflow")


def _probe_for(settings: LaunchSettings, descriptor: Optional[int], worker: Optional["Worker"]) -> Probe:
    age_secs = system.age_secs() if worker or not settings.started else time.time() - settings.started
    probe = owner.start([], age_secs, descriptor)
    probe.worker, probe.launcher, probe.name = worker, settings.launcher, (not worker and settings.job) or probe.name
    probe.main_thread = worker.main_thread if worker else probe.main_thread  # `threading` may not yet know of a fork.
    for folder in settings.local_folders[:1]:
        probe.children_folder = layout.children_folder(folder, settings.job)
    return probe


def _attach(settings: LaunchSettings, steps: Optional[Schedule]) -> None:
    hooks = configure(settings, steps)[0]
    from steptrace.hooks.attaching.attach import attach
    from steptrace.hooks.graph.placing import Placing
    from steptrace.hooks.runtime.hook_state import state_of
    from steptrace.launch.stopping import StopHook

    if settings.placement:
        Placing(settings.placement).start()
    hooks += [StopHook(settings.stop_after)] if hooks and settings.stop_after else []
    for hook in hooks:
        state_of(hook).is_launchers = True
    if hooks:
        attach(hooks=hooks)


def _override_gin(settings: LaunchSettings) -> Callable[[], List[str]]:
    """Returns a way to ask which of the tuned parameters the script has not used."""
    parameters = (settings.tuned or {}).get("gin_params")
    if not parameters:
        return list
    from steptrace.tuning.gin_overrides import GinOverrides

    return GinOverrides(parameters).unused


def _tune_tensorflow(probe: Probe, settings: LaunchSettings) -> None:
    patches = probe.patches()
    probe.hold(_applied(settings, patches), patches.undo)


def _only_apply(settings: LaunchSettings, own_imports: "OwnImports") -> None:
    with own_imports:
        _applied(settings, Patches())


def _applied(settings: LaunchSettings, patches: Patches) -> object:
    from steptrace.tuning.applying import TunedTensorFlow
    from steptrace.tuning.settings import Settings

    return TunedTensorFlow(Settings(**settings.tuned or {}), patches)


def _arm_trial(
    probe: Probe,
    folder: str,
    home: str,
    settings: LaunchSettings,
    unused_parameters: Callable[[], List[str]],
    own_imports: "OwnImports",
    collector: Optional[CollectionClock],
) -> None:
    """`collector` is None unless it is profiled."""

    def start(follower: "Follower") -> None:
        with _or_exit(folder), own_imports, private_gin():
            follower.start(settings.output_dir)

    with _or_exit(folder), own_imports, private_gin():
        from steptrace.launch.watching.follower import Follower
        from steptrace.tuning.course import Plan

        # First, so that it sees the pipelines as tuning leaves them.
        follower = Follower(folder, Plan(**settings.plan or {}), probe.patches(), unused_parameters)
        if collector:
            from steptrace.launch.inspecting.inspector import Inspector

            follower.inspector = Inspector(home, follower.steps, probe.patches(), collector)
        if settings.tuned:
            _tune_tensorflow(probe, settings)
        _before_first_work(probe, lambda: start(follower))


@contextlib.contextmanager
def _or_exit(folder: str) -> Iterator[None]:
    """The error would pass for the script's own, or the script might catch it and train to its end."""
    try:
        yield
    except Exception as error:
        with open(os.path.join(folder, TRIAL_FAULT), "w", encoding="utf-8") as file:
            file.write(f"On TensorFlow {sys.modules['tensorflow'].__version__} it met {describe_exception(error)}")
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


def _before_first_work(probe: Probe, action: Callable[[], None]) -> None:
    patches = probe.patches()

    def intercept(home: Any, name: str) -> None:
        def first_call(original: Any, *args: Any, **kwargs: Any) -> Any:
            on_top = vars(home)[name] is wrapper
            if not patches.is_undone:
                patches.undo()
                action() if os.getpid() == probe.pid else None
            # `action` may have wrapped it. If the script has too, its wrapper must not be called twice.
            return (getattr(home, name) if on_top else original)(*args, **kwargs)

        patches.on(home, name, first_call)
        wrapper = vars(home)[name]

    is_eager = internals.version() >= (2, 0)
    for found in map(internals.home, ["Session.__init__", "MonitoredSession.__init__", *["Context.start"] * is_eager]):
        intercept(*found) if found else None
    if is_eager:
        intercept(marks, "current_listeners")
