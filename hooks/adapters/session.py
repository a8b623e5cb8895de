"""What the adapters for graph-mode loops share: a `tf.Session` as a `Loop`, and a tracer around its runs."""

import collections
import contextlib
import functools
import sys
import weakref
import zlib
from time import perf_counter
from typing import TYPE_CHECKING, Any, Callable, Counter, Dict, Hashable, Iterable, Iterator, List, Optional, Set, Tuple

import numpy as np

from steptrace.capture.role import RunRole
from steptrace.hooks.adapters import hook_lines
from steptrace.hooks.adapters.failures import interruption_of
from steptrace.hooks.adapters.probes import SessionProbes
from steptrace.hooks.backends import devices
from steptrace.hooks.backends.run_metadata import RunMetadataBackend
from steptrace.hooks.graph import feeds, op_counts, padding, waits
from steptrace.hooks.graph.live_graph import LiveGraphSource
from steptrace.hooks.graph.placing import PREDICTION
from steptrace.hooks.graph.run_kinds import CALLER, RunKinds, is_hooked
from steptrace.hooks.graph.run_roles import RunRoles
from steptrace.hooks.graph.walks import upstream
from steptrace.hooks.runtime.compat import VERSION, tf
from steptrace.hooks.runtime.joined_loop import JoinedLoop, StepUnreadableError, step_info
from steptrace.hooks.runtime.subscriber import Subscriber
from steptrace.hooks.runtime.tracer import Tracer
from steptrace.model.activity import Activity
from steptrace.model.loop import Loop
from steptrace.model.trace import StepInfo
from steptrace.probe.loop_log import KnownRun, LoopLog
from steptrace.probe.stacks import RawStack, StackTable, stack_at
from steptrace.probe.threads import get_ident
from steptrace.record.channel import JobInfo
from steptrace.record.layout import TRAIN, Destination
from steptrace.record.manifest import LoopState

if TYPE_CHECKING:
    from steptrace.hooks.base import StepHook

Execute = Callable[[Any, Any, Any, Any], Any]  # Takes what `Session.run` takes.
MADE_AT = "_steptrace_made_at"  # The attribute of a session that holds the stack which made it.
_OPERATION = tf.Operation
_MOST_TRAIN_OPS = 1000
_STEPS_TO_A_LOOK = 8  # At the size of what is fed.


class _StepRead(List[Any]):
    """The fetches of steptrace's own read of the counter, which every adapter lets pass."""


class SessionLoop(JoinedLoop):
    graph: LiveGraphSource

    def __init__(self, session: Any, destination: Destination, roles: RunRoles) -> None:
        self.session = weakref.ref(session)  # A session that its program drops must still free its memory.
        self._config, self.task, self._roles = getattr(session, "_config", None), destination.task, roles
        self.graph, self.gpus = LiveGraphSource(session.graph), devices.chosen_gpus(self._config)
        self.shares_counter = bool(getattr(session, "sess_str", ""))
        self.probes: Optional[SessionProbes] = None
        self.hook_names: Set[str] = set()
        self.train_ops: Set[Any] = set()  # All that a traced run may fetch.
        self.open_length = 0  # The longest sequence that was fed where the graph leaves the length open.
        self._made_at: RawStack = vars(session).get(MADE_AT) or stack_at(sys._getframe())
        variables = [(each.name, each.shape) for each in session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)]
        self.stage, self.model = destination.stage, f"{zlib.crc32(str(variables).encode()):08x}"

    def activity(self) -> Activity:
        self._roles.look_at_graph()
        is_forward = self.stage == TRAIN and not self._roles.has_train_op
        return Activity.PREDICTION if is_forward else super().activity()

    def read_step(self) -> Optional[int]:
        variable, session = self._roles.global_step, self.session()
        if variable is None or session is None:
            return None
        try:
            return int(type(session).run(session, _StepRead([variable]))[0])  # The class's, to pass by our wrapper.
        except tf.errors.OpError as error:
            raise StepUnreadableError from error

    def describe(self) -> StepInfo:
        config = self._config or tf.ConfigProto()
        return step_info(self.task, config.inter_op_parallelism_threads, config.intra_op_parallelism_threads)

    def most_ops(self) -> float:
        return op_counts.most_ops(upstream(list(self.train_ops)), self.open_length)

    def set_probes(self, log: Optional[LoopLog]) -> None:
        if self.probes:
            self.probes.remove()
        session = self.session()
        self.probes = SessionProbes(session, log) if log and session is not None else None

    def annotate(self, loop: Loop, stacks: StackTable) -> None:
        graph = self.graph.graph
        queue_threads: Counter[str] = collections.Counter()
        for runner in graph.get_collection(tf.GraphKeys.QUEUE_RUNNERS):
            if isinstance(runner, tf.train.QueueRunner):
                queue_threads[runner.queue.queue_ref.op.name] += len(runner.enqueue_ops)
        loop.stack = stacks.number(self._made_at)
        loop.hook_lines = hook_lines.find(self.hook_names, self._made_at, stacks)
        loop.queue_threads, loop.plan = dict(queue_threads), getattr(graph, PREDICTION, None)
        loop.graph_ops_at_end = self.graph.op_count


def is_own_read(fetches: Any) -> bool:
    return type(fetches) is _StepRead


class TracedSession:
    """A tracer for one session. An adapter passes each of the session's runs through `run`.

    Args:
        are_callers: says whether a run's options, and its metadata, are the program's own objects.
        is_monitored: whether only the runs that went through the hooks can be steps.
    """

    def __init__(
        self,
        session: Any,
        destination: Destination,
        roles: RunRoles,
        hooks: Iterable["StepHook"],
        is_monitored: bool = False,
        are_callers: Callable[[], Tuple[bool, bool]] = lambda: (True, True),
    ) -> None:
        self._graph, self._destination, self.roles = session.graph, destination, roles
        self._is_monitored, self._are_callers = is_monitored, are_callers
        self.loop = SessionLoop(session, destination, roles)
        backend = functools.partial(RunMetadataBackend, getattr(session, "_config", None), session.graph)
        self.tracer = Tracer(self.loop, backend, hooks)
        self.tracer.probe.explain_run = waits.open_run
        self._log, self._kinds = self.tracer.log, RunKinds(roles, self.tracer.log)
        self._sizes: Dict[KnownRun, feeds.SizeWatch] = collections.defaultdict(feeds.SizeWatch)
        self._finalizer = weakref.finalize(session, self.tracer.finish, LoopState.STOPPED, wait=False)
        self._finalizer.atexit = False  # The probe ends it then, and waits for the files.

    def subscribe(self, hook: "StepHook") -> None:
        if all(subscriber.hook is not hook for subscriber in self.tracer.subscribers):
            job = JobInfo(VERSION, *self._destination)
            self.tracer.subscribe(Subscriber(self.tracer.probe, hook, job, self._graph, self.loop.model))
            self.name_hooks([hook])

    def name_hooks(self, hooks: Iterable[Any]) -> None:
        """So that time in their methods is booked to their classes."""
        for hook in hooks:
            self.loop.hook_names.add(type(hook).__name__)
            for method in ("before_run", "after_run", "on_step"):
                code = getattr(getattr(hook, method, None), "__code__", None)
                if code:
                    self._log.stacks.name(code, f"{type(hook).__name__}.{method}")

    def run(
        self,
        execute: Execute,
        fetches: Any,
        feed_dict: Any = None,
        options: Any = None,
        run_metadata: Any = None,
        *,
        is_hooks_own: bool = False,
        prepare: Optional[Callable[[Any], Any]] = None,
    ) -> Any:
        """Calls `execute`, with other options and metadata if the run is to be traced.

        Args:
            is_hooks_own: a hook made this run itself, so it is never a step.
            prepare: is given a traced run's options first, and is not timed.
        """
        started, log = perf_counter(), self._log
        lone = fetches.get(CALLER) if type(fetches) is dict and len(fetches) == 1 else None
        try:
            # The commonest run, a monitored session's train op alone, is recognised without a call.
            signature = -id(lone) if type(lone) is _OPERATION else self._kinds.signature(fetches)
        except Exception as error:
            self.tracer.survive(error)
            signature = None
        if signature is None:
            return execute(fetches, feed_dict, options, run_metadata)
        known = self._kinds.known.get((signature,) if is_hooks_own else signature)
        if feed_dict and known is not None and known.role.is_step and not log.fast_steps_left % _STEPS_TO_A_LOOK:
            self._look_at_feeds(known, feed_dict)
        if known is not None and log.admits(known, started):
            try:
                # A monitored session always passes options. Without empty ones, the hardware tracer has none to read.
                results = execute(fetches, feed_dict, options if options and options.ByteSize() else None, run_metadata)
            except BaseException as error:
                self.tracer.failed(None, known.role.is_step, interruption_of(error, feed_dict, self.loop.session()))
                raise
            log.events.append((known, started, perf_counter(), get_ident()))
            return results
        known = known or self._learn(fetches, feed_dict, signature, is_hooks_own)
        opened = self.tracer.before(known, started) if known else None
        if opened is None:
            return execute(fetches, feed_dict, options, run_metadata)
        try:
            if opened.recorder:
                are_callers = self._are_callers() if is_hooked(fetches) else (True, True)
                options, run_metadata = opened.recorder.arguments(options, run_metadata, *are_callers)
                if prepare:
                    prepare(options)
            started = perf_counter()
            results = execute(fetches, feed_dict, options, run_metadata)
        except BaseException as error:
            self.tracer.failed(
                opened, opened.known.role.is_step, interruption_of(error, feed_dict, self.loop.session())
            )
            raise
        ended, probes = perf_counter(), self.loop.probes
        if probes and not opened.recorder:
            with self._surviving():
                probes.note(opened.known.kind, started, ended, fetches, feed_dict, results)
        self.tracer.after(opened, started, ended)
        return results

    def mark_start(self) -> None:
        with self._surviving():
            self.roles.look_at_graph()
        self.tracer.mark_start()

    def role_of(self, fetches: Any) -> RunRole:
        with self._surviving():
            return self.roles.of(fetches)
        return RunRole(is_step=False)

    def finish(self, state: LoopState) -> None:
        self._finalizer.detach()
        self.tracer.finish(state)

    def _look_at_feeds(self, known: KnownRun, feed_dict: Any) -> None:
        try:
            changed = self._sizes[known].look(feed_dict)
        except Exception:  # TensorFlow will say what is wrong with the feeds.
            return
        if changed:
            self.tracer.note_changed_feed(changed)

    def _learn(self, fetches: Any, feed_dict: Any, signature: Hashable, is_hooks_own: bool) -> Optional[KnownRun]:
        may_be_step = is_hooked(fetches) if self._is_monitored else not is_hooks_own
        with self._surviving():
            known = self._kinds.learn(fetches, (signature,) if is_hooks_own else signature, may_be_step)
            if known.kind.trains and len(self.loop.train_ops) < _MOST_TRAIN_OPS:
                self.loop.train_ops.update(self.roles.ops_of(fetches))
            if not known.kind.feeds:  # Probes may never meet a run that is rare, or that follows the loop.
                with contextlib.suppress(Exception):  # TensorFlow will say what is wrong with the feeds.
                    fed = list(feeds.fed_tensors(self._graph, feed_dict))
                    known.kind.feeds = feeds.FeedWatcher().describe(fed)
                    known.kind.examples = feeds.examples_in(feeds.shape_of(value) for _, value in fed)
                    if known.kind.trains and fed and not self._log.loop.padding:
                        sequences = [value for _, value in fed if padding.may_be_padded(feeds.shape_of(value))]
                        self._log.loop.padding = padding.of(map(np.asarray, sequences))
                    self.loop.open_length = max(self.loop.open_length, feeds.open_length(fed))
            return known
        return None

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.tracer.survive(error)
