"""What steptrace knows of one hook, over all the loops that it serves."""

import collections
import functools
import logging
import threading
import weakref
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    Counter,
    Dict,
    Iterable,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Set,
    Tuple,
)

from steptrace.capture.progress import ScheduleProgress
from steptrace.capture.schedule import AUTO_STEPS, Schedule
from steptrace.errors import describe_exception
from steptrace.interception import Patches
from steptrace.model.activity import Activity
from steptrace.probe import owner
from steptrace.probe.hook_thread import HookThread
from steptrace.probe.owner import Probe

if TYPE_CHECKING:
    from steptrace.hooks.base import StepHook

_MODELS_TRACED, _MODELS_TRACED_FULLY = 32, 4
_states: "weakref.WeakKeyDictionary[StepHook, HookState]" = weakref.WeakKeyDictionary()


class HookSettings(NamedTuple):
    schedule: Schedule
    output_dir: Optional[str]
    trace_level: int
    partition_graphs: bool
    follows_steps: bool  # It overrides `on_step`.
    reads_traces: bool  # Its `on_trace` is the user's own.
    awaits_end: bool  # It overrides `on_end`.


class HookState:
    """Kept apart from the hook, which so stays free to be copied and pickled."""

    def __init__(self, hook: "StepHook") -> None:
        self._hook, self.name = weakref.ref(hook), type(hook).__name__
        self.settings, self.thread = hook._settings(), HookThread(self.name)
        self.steps_run = 0
        self.steps_traced: Counter[Tuple[str, str]] = collections.Counter()  # By stage and model.
        self._models: Dict[str, List[str]] = {}  # By stage.
        self.is_launchers = False  # `steptrace run` made it.
        self.has_started = self.folder_failed = self.is_over_budget = False
        self.recovering: "weakref.WeakKeyDictionary[object, ScheduleProgress]" = (
            weakref.WeakKeyDictionary()
        )  # By graph.
        self._holders, self._lock = 0, threading.RLock()
        self._said: Set[str] = set()

    def auto_steps(self, stage: str, model: str) -> Sequence[int]:
        """A model that is evaluated again and again is not traced each time, and a search's later ones only once."""
        models = self._models.setdefault(stage, [])
        if model not in models and len(models) < _MODELS_TRACED:
            models.append(model)
        wanted = len(AUTO_STEPS) if model in models[:_MODELS_TRACED_FULLY] else int(model in models)
        return AUTO_STEPS[: max(wanted - self.steps_traced[stage, model], 0)]

    def hold(self) -> None:
        """`on_end` waits until every loop and attachment that holds the hook has let it go."""
        with self._lock:
            self._holders += 1

    def release(self, probe: Probe, call: Optional[Callable[["StepHook"], None]] = None) -> None:
        """`call` stands in for calling `on_end` directly."""
        with self._lock:
            self._holders -= 1
            hook = None if self._holders else self._hook()

        def end(hook: "StepHook") -> None:
            try:
                probe.wait()  # It may want to read the files.
                call(hook) if call else hook.on_end()
            except BaseException as error:
                self.report("on_end", error)

        if hook is not None and self.settings.awaits_end:
            probe.call_hook(self.thread, functools.partial(end, hook))

    def report(self, method: str, error: BaseException) -> Optional[str]:
        """Logs a method's first error, and returns what it said."""
        text = f"{self.name}.{method} raised {describe_exception(error)}"
        return text if self.warn_once(method, f"{text}. Training goes on, and its later errors are not shown") else None

    def warn_once(self, topic: str, text: str) -> bool:
        is_new = topic not in self._said
        if is_new:
            self._said.add(topic)
            logging.getLogger("steptrace").warning("steptrace: %s.", text)
        return is_new


def state_of(hook: "StepHook") -> HookState:
    return _states.get(hook) or _states.setdefault(hook, HookState(hook))


def folders_of(hooks: Iterable["StepHook"]) -> List[str]:
    return list(filter(None, (state_of(hook).settings.output_dir for hook in hooks)))


def probe_for(hooks: Iterable["StepHook"]) -> Tuple[Probe, List[int]]:
    """The process's probe, and its numbers for the hooks' folders. Whoever asks must then hold it for a while."""
    folders = folders_of(hooks)
    probe = owner.start(folders)
    probe.shared(_time_saving)
    return probe, sorted(set(map(probe.output, folders)))


def _time_saving(patches: Patches) -> None:
    def timed(activity: Activity) -> Callable[..., Any]:
        def call(method: Any, *args: Any, **kwargs: Any) -> Any:
            with owner.start([]).span(activity, method.__name__):
                return method(*args, **kwargs)

        return call

    patches.when_imported("save", timed(Activity.CHECKPOINT))
    patches.when_imported("restore", timed(Activity.RESTORE))
