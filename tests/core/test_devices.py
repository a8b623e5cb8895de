"""A GPU's counters, and loops whose calls return before their work is done. The times are made up."""

import sys
import types

import pytest

from steptrace.model.job import GpuGauge
from steptrace.model.loop import LoopStyle
from steptrace.scribe.gpu_meter import GpuMeter
from tests.records import MAIN, MadeJob, library, user
from tests.support import cli, cli_json, write_timeline

READING = (user("main", 91), library("tensorflow/python/framework/ops.py", "_numpy"))
TRACE = {20: [("MatMul", 10_000), ("Relu", 10_000), ("Add", 10_000), ("Mul", 10_000)]}


@pytest.mark.parametrize(
    ("wait_secs", "python_secs", "python_us"),
    [(0.039, 0, 0), (0.009, 0.03, 0), (0.039, 0.03, 30_000), (0, 0.059, 20_000)],
    ids=["waits", "overlaps", "follows the wait", "outlasts the device"],
)
def test_the_wait_is_the_devices_and_only_python_beyond_it_costs(tmp_path, wait_secs, python_secs, python_us):
    job = MadeJob()
    job.loop(style=LoopStyle.CUSTOM, runs_ahead=True)
    for _ in range(200):
        job.step(0.001)
        job.sampled(python_secs, MAIN, user("augment", 7))
        job.sampled(wait_secs, *READING)
    parts = cli_json("summary", job.save(tmp_path, traces=TRACE))["loop"]["parts"]
    found = {kind: sum(each["us"] for each in parts if each["kind"] == kind) for kind in ("compute", "python", "fetch")}
    assert found == pytest.approx({"compute": 40_000, "python": python_us, "fetch": 0}, abs=1500)
    assert [each["checker"] for each in cli_json("advise", tmp_path)["findings"]] == ["python"] * bool(python_us)


def test_keras_3_reading_a_steps_logs_is_a_wait_though_the_trace_was_faster(tmp_path):
    job = MadeJob()
    job.loop(style=LoopStyle.KERAS, runs_ahead=True)
    fit = library("keras/src/backend/tensorflow/trainer.py", "fit")
    for _ in range(200):
        job.step(0.001)
        job.sampled(0.099, MAIN, fit, library("keras/src/backend/tensorflow/ops/core.py", "convert_to_numpy"))
    parts = cli_json("summary", job.save(tmp_path, traces=TRACE))["loop"]["parts"]
    assert sum(each["us"] for each in parts if each["name"] == "Keras's own work") == 0


class NVMLError(Exception):
    pass


@pytest.fixture
def nvml(monkeypatch):
    """It stands in for the library on a machine with three GPUs."""
    made = types.ModuleType("pynvml")
    vars(made).update(
        __spec__=types.SimpleNamespace(),
        NVMLError=NVMLError,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 3,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetName=lambda index: "A100",
        nvmlDeviceGetUUID=lambda index: f"GPU-{index}f3a",
        nvmlDeviceGetUtilizationRates=lambda index: types.SimpleNamespace(gpu=10 * index),
        nvmlDeviceGetMemoryInfo=lambda index: types.SimpleNamespace(used=index, total=16),
    )
    monkeypatch.setitem(sys.modules, "pynvml", made)
    return made


@pytest.mark.parametrize(
    ("visible", "busy"), [("2,0", [20, 0]), ("GPU-1", [10]), ("GPU-", []), ("", []), ("1,-1,2", [10])]
)
def test_only_the_jobs_own_gpus_are_read_in_its_own_order(nvml, visible, busy):
    assert [(each.gpu, each.busy_percent) for each in GpuMeter(visible, None, None).read(0)] == list(enumerate(busy))


@pytest.mark.parametrize(("visible", "chosen", "busy"), [(None, ["2"], [20]), ("2,1", ["1"], [10]), (None, [], [])])
def test_tensorflow_chooses_among_the_gpus_that_cuda_shows(nvml, visible, chosen, busy):
    assert [(each.gpu, each.busy_percent) for each in GpuMeter(visible, None, chosen).read(0)] == list(enumerate(busy))


@pytest.mark.parametrize(
    ("visible", "order", "busy"), [("1", None, []), (None, None, []), ("1", "PCI_BUS_ID", [10]), ("GPU-2", None, [20])]
)
def test_unlike_gpus_are_read_only_where_cudas_numbers_are_known_to_be_the_drivers(nvml, visible, order, busy):
    nvml.nvmlDeviceGetName = ["Quadro P400", "A100", "A100"].__getitem__
    assert [each.busy_percent for each in GpuMeter(visible, order, None).read(0)] == busy


def test_without_a_driver_nothing_is_read(nvml):
    def fail():
        raise NVMLError

    nvml.nvmlInit = fail
    assert GpuMeter(None, None, None).read(0) == []


def test_a_gpus_use_is_its_mean_over_the_loop(job, tmp_path):
    job.steps(1000, 0.01)
    readings = [(0.05, 0, 1), (2, 50, 2), (3, 20, 9), (6, 100, 4)]
    job.book.entries.gpus += [GpuGauge(secs * 1e6, 0, busy, used * 10**9, 16 * 10**9) for secs, busy, used in readings]
    said = " ".join(cli("summary", job.save(tmp_path, traces=TRACE)).out.split())
    assert "GPU:0 was busy 80% of the time, with 9 GB of its 16 GB reserved" in said


@pytest.mark.parametrize(("busy", "is_said"), [(20, True), (95, False)])
def test_a_gpu_that_the_driver_saw_busy_is_not_called_idle_for_its_traced_step(tmp_path, busy, is_said):
    assert bool(on_a_gpu(tmp_path, busy=busy).keys() & {"launches", "accelerator_use"}) == is_said


@pytest.mark.parametrize(
    ("op_type", "gpus", "is_advised"),
    [("AddV2", 1, True), ("AddV2", 2, False), ("CudnnRNNV3", 1, False), ("_XlaRun", 1, False)],
)
def test_xla_is_advised_only_where_keras_would_take_it_and_has_not(tmp_path, op_type, gpus, is_advised):
    assert ("jit_compile" in on_a_gpu(tmp_path, op_type, gpus)["launches"]["fix"]) == is_advised


def on_a_gpu(folder, op_type="AddV2", gpus=1, busy=20):
    """The findings of a fit whose traced step has 200 kernels of 10 us, 50 us apart."""
    job = MadeJob()
    job.loop(style=LoopStyle.KERAS)
    job.steps(1000, 0.01)
    job.book.entries.gpus += [GpuGauge(secs * 1e6, 0, busy, 1, 16) for secs in range(1, 10)]
    events = [
        (row, f"op_{gpu}_{count}", "AddV2" if count else op_type, 50 * count, micros)
        for gpu in range(gpus)
        for row, micros in (
            (f"/job:localhost/replica:0/task:0/device:GPU:{gpu}", 2),
            (f"/device:GPU:{gpu}/stream:all", 10),
        )
        for count in range(200)
    ]
    write_timeline(job.save(folder) / "timeline-20.json", events)
    return {finding["checker"]: finding for finding in cli_json("advise", folder)["findings"]}
