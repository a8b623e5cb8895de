"""Takes a trace as TensorFlow 2 does: the process's one profiler is on while the step runs."""

import pathlib
import tempfile
import threading
import time
from typing import Any, Dict, List, Optional

from steptrace import internals
from steptrace.capture.budget import Prices
from steptrace.errors import describe_exception
from steptrace.formats.xplane import cutting
from steptrace.formats.xplane.activities import MARKER, WALL_CLOCK
from steptrace.hooks.backends import devices
from steptrace.hooks.backends.hardware_tracer import HardwareTracer
from steptrace.hooks.runtime.backend import TRACE_LEVELS, Backend, Recorder
from steptrace.hooks.runtime.compat import tensorflow, tf
from steptrace.internals import Feature
from steptrace.probe.folder import RawTrace
from steptrace.probe.owner import Probe

_IN_USE = "TensorFlow's profiler, of which a process has one, was in use"
_MOST_STEPS, _MOST_SECS = 10, 5  # Of one profile. Until it stops, a kill would lose all of its steps.


class Profile:
    """The profiler, from a start to a stop. It never raises. If it cannot record, `problem` says why.

    On a GPU each stop finalizes CUPTI, which has crashed programs that use CUDA graphs. So there it may stay on from
    one traced step to the next.
    """

    def __init__(self, hardware: HardwareTracer, trace_level: int) -> None:
        self._hardware, self._lock, self.thread = hardware, threading.RLock(), threading.get_ident()
        self.level, self._began = trace_level, time.monotonic()
        self.problem: Optional[str] = None
        self.recorder: Optional[ProfilerRecorder] = None  # Of the step that is under way.
        self.clocks: List[int] = []  # Of its steps' markers.
        self.pieces: Dict[object, bytes] = {}  # By those, once it has stopped.
        self._session: Any = None
        if not internals.has(Feature.PROFILER):
            self.problem = "this TensorFlow's profiler is not as steptrace knows it"
            return
        if not hardware.take(self, self._give_way):
            self.problem = _IN_USE
            return
        try:
            devices.wait()  # Or the trace would begin with the kernels of the step before.
            self._folder = tempfile.TemporaryDirectory(prefix="steptrace-")  # It gives its result only as a file.
            self._session = internals.get("ProfilerSession")()
            self._session.start(self._folder.name, {} if self._is_on_devices else {"device_tracer_level": 0})
            self._hardware.running = self
        except Exception as error:
            is_taken = isinstance(error, tf.errors.AlreadyExistsError)
            self.problem = _IN_USE if is_taken else f"the profiler could not start ({describe_exception(error)})"
            self._session = None
            self._hardware.give_back(self)

    @property
    def _is_on_devices(self) -> bool:
        return self.level != TRACE_LEVELS["SOFTWARE_TRACE"]

    @property
    def may_stay_on(self) -> bool:
        has_room = len(self.clocks) < _MOST_STEPS and time.monotonic() - self._began < _MOST_SECS
        return bool(self._session and has_room and self._is_on_devices and devices.gpus())

    def begin_step(self) -> "ProfilerRecorder":
        with self._lock:
            if self.recorder is None:
                if self.clocks:
                    devices.wait()
                self.clocks.append(round(time.time() * 1e6))
                self.recorder = ProfilerRecorder(self, self.clocks[-1])
            return self.recorder

    def stop_if_overdue(self) -> None:
        """For when the step that it stayed on for does not come. It would go on recording all else."""
        with self._lock:
            if self.recorder is None and time.monotonic() - self._began >= _MOST_SECS:
                self.stop()

    def stop(self) -> None:
        with self._lock:
            session, self._session = self._session, None
            if session is None:
                return
            self._hardware.running = None
            try:
                with self._folder as folder:
                    session.export_to_tb()
                    data = next(pathlib.Path(folder).rglob("*.xplane.pb")).read_bytes()
                self.pieces = cutting.by_marker(data) if self.clocks[1:] else dict.fromkeys(self.clocks, data)
            except Exception as error:
                self.problem = f"the profiler's result could not be read ({describe_exception(error)})"
            finally:
                self._hardware.give_back(self)

    def _give_way(self) -> None:
        """The program's own use of the profiler would otherwise raise. Only the step under way is lost."""
        with self._lock:
            self.stop()
            if self.recorder:
                self.pieces.pop(self.clocks[-1], None)
                self.problem = _IN_USE


class ProfilerRecorder(Recorder):
    def __init__(self, profile: Profile, clock: int) -> None:
        self._profile, self._clock = profile, clock
        self.step: Optional[int] = None  # For the marker, by which TensorBoard tells steps apart.
        self._marker: Any = None  # One in the program's own profile would pass for a step of its own.
        if not profile.problem:
            self._marker = tensorflow.profiler.experimental.Trace(MARKER, _r=1, **{WALL_CLOCK: clock})

    def pause(self) -> bool:
        self._end_step()
        if not self._profile.may_stay_on:
            self._profile.stop()
        return not (self._profile.pieces or self._profile.problem)

    def stop(self) -> None:
        self._end_step()
        self._profile.stop()

    def capture(self) -> RawTrace:
        self.stop()
        data = self._profile.pieces.get(self._clock, b"")
        ran_ops = b"ExecutorState::Process" in data or b"EagerKernelExecute" in data
        why_empty = self._profile.problem or "no op ran in the part of it that could be recorded"
        return RawTrace(data, True, tf.RunOptions.TraceLevel.Name(self._profile.level), None if ran_ops else why_empty)

    def _end_step(self) -> None:
        marker, self._marker = self._marker, None
        if marker is None:
            return
        if self._profile.thread == threading.get_ident():
            devices.wait()  # The profiler drops the kernels that have not finished.
        if self.step is not None:
            marker.set_metadata(step_num=self.step)
        marker.__exit__(None, None, None)
        self._profile.recorder = None


class ProfilerBackend(Backend[ProfilerRecorder]):
    prices = Prices(bytes_per_op=55, memory_bytes=18, taking_secs=80e-9, reading_secs=600e-9)

    def __init__(self, probe: Probe) -> None:
        self._hardware: HardwareTracer = probe.shared(HardwareTracer)

    def start(self, trace_level: int, with_graphs: bool) -> ProfilerRecorder:
        """A recorder that this thread already has is for the same step, and is shared."""
        running: Optional[Profile] = self._hardware.running
        if running and running.thread == threading.get_ident() and (running.recorder or running.level == trace_level):
            recorder = running.begin_step()
            if self._hardware.running is running:  # Or else another thread has just stopped it.
                return recorder
        elif running and not running.recorder:
            running.stop()
        return Profile(self._hardware, trace_level).begin_step()

    def look_after(self) -> None:
        running: Optional[Profile] = self._hardware.running
        if running:
            running.stop_if_overdue()
