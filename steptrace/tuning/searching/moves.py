"""What a profile says is worth trying, most promising first."""

import dataclasses
import os
from dataclasses import dataclass
from typing import Iterator, List, NamedTuple, Optional, Sequence

from steptrace.analysis.loop.account import LoopAccount
from steptrace.analysis.loop.input_report import InputReport, StageTime
from steptrace.model.activity import Activity
from steptrace.model.loop import LoopStyle
from steptrace.model.trace import StepInfo
from steptrace.remedies.edits.edit import Edit
from steptrace.remedies.edits.parallel_input import PARALLEL, PREFETCH
from steptrace.remedies.machine import KEEP_FREED_MEMORY
from steptrace.remedies.remedy import Change
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.settings import OWN_THREAD, Settings
from steptrace.tuning.trial import Runtime

_WORTH_TRYING = 0.1  # Of the step.
_WAITING = 0.6  # Python that is on a CPU for less of its time than this gains from more threads than cores.
_IN_THE_SESSION = (Activity.COMPUTE, Activity.OVERHEAD, Activity.TRANSFER, Activity.INPUT, Activity.UNEXPLAINED)
# A trace can miss the wait for input. It then shows as unexplained, or as overhead if the traced step lost its core.
_MAY_BE_A_WAIT = (Activity.INPUT, Activity.UNEXPLAINED, Activity.OVERHEAD)


@dataclass
class TuningMove:
    name: str
    options: List[Candidate]  # Each goes on top of the best so far.
    risk: Optional[Change] = None
    is_ladder: bool = False  # An option is tried only if the one before it gained.
    runs_state_sooner: bool = False  # So its batches must be compared with the baseline's.
    secs: float = 0  # The most that it could save, if that is known.
    edit: Optional[Edit] = None

    @classmethod
    def of_edit(cls, edit: Edit) -> "TuningMove":
        risk = None if edit.changes == Change.NOTHING else edit.changes
        return cls(edit.what, [Candidate(Settings(), (edit,))], risk, secs=edit.secs, edit=edit)

    @classmethod
    def of_settings(
        cls,
        name: str,
        options: List[Settings],
        risk: Optional[Change] = None,
        is_ladder: bool = False,
        runs_state_sooner: bool = False,
        secs: float = 0,
    ) -> "TuningMove":
        return cls(name, list(map(Candidate, options)), risk, is_ladder, runs_state_sooner, secs)

    @property
    def source(self) -> Optional[str]:
        return str(self.edit.place) if self.edit else None

    @property
    def period(self) -> Optional[int]:
        return self.edit.period if self.edit else 0


_move = TuningMove.of_settings


class ProfiledJob(NamedTuple):
    loop: Optional[LoopAccount]
    info: StepInfo
    runtime: Runtime
    secs: float = 0  # As far as it was seen.

    @property
    def cores(self) -> int:
        return self.info.cores or 1

    def share(self, *kinds: Activity) -> float:
        """Without an account, anything might matter."""
        return sum(map(self.loop.us, kinds)) / self.loop.step_us if self.loop else 0.5


def session_share(job: ProfiledJob) -> float:
    return job.share(*_IN_THE_SESSION)


def worth_trying(job: ProfiledJob, edits: Sequence[Edit] = ()) -> List[TuningMove]:
    """The one that could save the most comes first."""
    moves = [*map(TuningMove.of_edit, edits), *_allocator(job), *_of_the_step(job)]
    # A setting can do what these edits do where they cannot be made, and keeps a seeded graph's numbers as they were.
    edited = {edit.what for edit in edits if edit.changes == Change.NOTHING}
    settable = {move.name for move in moves if not (move.edit or move.risk) and move.options} - edited
    moves = [move for move in moves if move.name not in (settable if move.edit else edited) and move.options]
    return sorted(moves, key=lambda move: -move.secs)


def _of_the_step(job: ProfiledJob) -> List[TuningMove]:
    if session_share(job) < _WORTH_TRYING:
        return []
    report = job.loop.input if job.loop and job.share(*_MAY_BE_A_WAIT) >= _WORTH_TRYING else None
    moves = [*(_input_moves(job, report) if report else ()), *_thread_moves(job)]
    moves = [part for move in moves for part in _apart_from_more_python(move, job)]
    if job.share(Activity.COMPUTE, Activity.OVERHEAD, Activity.TRANSFER) >= 2 * _WORTH_TRYING:
        moves += [*_library_moves(job), *_graph_moves(job)]
    return moves


def _allocator(job: ProfiledJob) -> Iterator[TuningMove]:
    """glibc maps and unmaps each large tensor, and the kernel then clears its pages again."""
    secs = job.runtime.kernel_secs
    if job.runtime.has_glibc and secs >= _WORTH_TRYING * job.secs and not KEEP_FREED_MEMORY.keys() & os.environ.keys():
        yield _move("keep freed memory for reuse", [Settings(environment=KEEP_FREED_MEMORY)], secs=secs / job.cores)


def _apart_from_more_python(move: TuningMove, job: ProfiledJob) -> List[TuningMove]:
    """Where TensorFlow calls Python, more inter-op threads let calls overlap that took turns before."""
    if move.risk or not job.runtime.calls_python:
        return [move]
    now = job.info.inter_op_threads or job.cores
    more = [option for option in move.options if (option.settings.inter_op_threads or 0) > now]
    rest = dataclasses.replace(move, options=[option for option in move.options if option not in more])
    return [rest, TuningMove("more threads for ops that call Python", more, Change.NUMBERS, runs_state_sooner=True)]


def _serial_stages(report: InputReport, cores: int) -> List[StageTime]:
    """The costly ones; or all, where no stage could be timed."""
    whole = sum(stage.us or 0 for stage in report.stages)
    return [
        stage
        for stage in report.stages
        if stage.source
        and stage.type in ("Map", "ParallelMap", "Interleave", "ParallelInterleave")
        and (0 < stage.parallelism < cores or _waits(stage))
        and (not report.limiting or (stage.us or 0) >= _WORTH_TRYING * whole)
    ]


def _waits(stage: StageTime) -> bool:
    return stage.python is not None and stage.python.cpu_share < _WAITING


def _input_moves(job: ProfiledJob, report: InputReport) -> Iterator[TuningMove]:
    def keeps_state(stage: StageTime) -> bool:
        return bool(stage.python or stage.draws_random) or stage.source in job.runtime.stateful_places

    serial = _serial_stages(report, job.cores)
    for risk in (None, Change.NUMBERS):
        stages = [stage for stage in serial if keeps_state(stage) == bool(risk)]
        waits = any(map(_waits, stages))
        first = 4 * max([job.cores, *(stage.parallelism for stage in stages)]) if waits else job.cores
        ladder = [
            # Each call of a `py_func` holds an inter-op thread while it waits.
            Settings(calls if waits else None, parallel_calls={stage.source or "": calls for stage in stages})
            for calls in ((first, 3 * first, 9 * first) if waits else (first, 2 * first))
        ]
        name = "parallel maps that call Python or keep state" if risk else PARALLEL
        yield _move(name, ladder if stages else [], risk, is_ladder=True, runs_state_sooner=bool(risk))
    if report.stages and report.stages[-1].type != "Prefetch":
        shares = job.runtime.input_shares_state
        name = "prefetching input that calls Python or keeps state" if shares else PREFETCH
        yield _move(name, [Settings(prefetch=2)], Change.NUMBERS if shares else None, runs_state_sooner=shares)
    if report.queue and (report.queue.threads or 0) >= report.op_threads:
        yield _move("threads for the queue", [Settings((report.queue.threads or 0) + job.cores)])
    if serial or any(stage.parallelism != 1 for stage in report.stages):
        yield _move("taking whichever example is ready first", [Settings(any_order=True)], Change.ORDER)


def _thread_moves(job: ProfiledJob) -> Iterator[TuningMove]:
    cores = job.cores
    now = job.info.inter_op_threads or cores, job.info.intra_op_threads or cores
    if job.share(Activity.INPUT) > 0.5 and now[0] >= cores:  # Fewer would starve the input.
        yield _move("threads", [Settings(None, intra) for intra in dict.fromkeys((cores, 1)) if intra != now[1]])
        return
    # With Python in the graph, or a queue, the caller's thread could wait for itself.
    is_alone = job.loop and job.loop.style == LoopStyle.SESSION and not (job.runtime.calls_python or job.loop.input)
    one, two = OWN_THREAD if is_alone else 1, min(2, cores)
    pairs = [(cores, cores), (one, cores), (cores, 1), (two, cores), (two, max(cores // 2, 1))]
    if is_alone or job.share(Activity.OVERHEAD, Activity.OTHER_RUN) > 2 * _WORTH_TRYING:
        pairs.insert(1, (one, 1))  # Small ops lose more in changing threads than they gain.
    yield _move("threads", [Settings(*pair) for pair in dict.fromkeys(pairs) if pair != now])


def _variable(name: str, *values: object) -> List[Settings]:
    return [Settings(environment={name: str(value)}) for value in values if os.environ.get(name) != str(value)]


def _library_moves(job: ProfiledJob) -> Iterator[TuningMove]:
    if job.runtime.openmp:
        yield _move("OpenMP's threads", _variable("OMP_NUM_THREADS", *sorted({job.cores, max(job.cores // 2, 1)})))
        is_gnu = job.runtime.openmp == "libgomp"
        yield _move("OpenMP's spinning", _variable(*("OMP_WAIT_POLICY", "PASSIVE") if is_gnu else ("KMP_BLOCKTIME", 0)))
    if job.runtime.has_onednn_switch and not job.runtime.has_gpu:
        yield _move("oneDNN", _variable("TF_ENABLE_ONEDNN_OPTS", 0, 1), Change.NUMBERS)


def _rewrites(*changes: str) -> List[Settings]:
    return [Settings(rewrites={name: value}) for name, value in map(str.split, changes)]


def _graph_moves(job: ProfiledJob) -> Iterator[TuningMove]:
    gpu = job.runtime.has_gpu
    if job.runtime.has_xla:
        variables = {} if gpu else {"TF_XLA_FLAGS": "--tf_xla_cpu_global_jit"}
        yield _move("XLA's automatic clusters", [Settings(xla=True, environment=variables)], Change.NUMBERS)
    # These two only move ops and edges. They can matter only where scheduling or copying does.
    if job.share(Activity.OVERHEAD, Activity.TRANSFER) > 2 * _WORTH_TRYING:
        yield _move(
            "Grappler's scheduling",
            _rewrites("dependency_optimization OFF", *(["pin_to_host_optimization ON"] if gpu else [])),
        )
    passes = ["remapping OFF", "arithmetic_optimization OFF", *(["layout_optimizer OFF"] if gpu else [])]
    for option in _rewrites(*passes):
        yield _move("Grappler's fusing and arithmetic", [option], Change.NUMBERS)
