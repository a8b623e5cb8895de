"""What is read of the machine, on stand-ins for the kinds that are not at hand."""

import itertools
import os
import time

import pytest

from steptrace import system
from steptrace.scribe import machine
from steptrace.scribe.load_meter import LoadMeter

GIB = 1 << 30


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slurm/job_7/step_0\n", {"slurm/job_7/memory.max": GIB, "slurm/job_7/step_0/memory.max": "max"}),
        ("5:memory:/slurm/job_7\n4:cpu:/\n", {"memory/slurm/job_7/memory.limit_in_bytes": GIB}),
    ],
)
def test_the_memory_limit_is_that_of_the_jobs_own_control_group(tmp_path, monkeypatch, membership, files):
    for name, limit in {**files, "slurm/job_8/memory.max": 1, "memory/memory.limit_in_bytes": 1 << 62}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    read = system.read
    monkeypatch.setattr(system, "read", lambda path: membership.encode() if path.endswith("/cgroup") else read(path))
    monkeypatch.setattr(system, "CGROUPS", str(tmp_path))
    assert system.resident_limit() == GIB


def test_the_age_needs_no_name_for_the_boot_clock(monkeypatch):
    import psutil

    monkeypatch.delattr(time, "CLOCK_BOOTTIME", raising=False)
    assert system.age_secs() == pytest.approx(time.time() - psutil.Process().create_time(), abs=2)


def test_work_that_is_shorter_than_a_tick_of_windows_clock_is_timed_all_the_same():
    micros = itertools.count()
    spent = lambda: sum(next(micros) for _ in range(999))  # noqa: E731
    assert machine.least_us(spent, lambda: next(micros) // 15_625 * 0.015625) == pytest.approx(1000, rel=0.15)


def test_the_wait_for_a_core_is_the_second_figure_of_the_schedulers(monkeypatch):
    files = {"/proc/7/task/7/schedstat": b"1000 2500000000 30\n", "/proc/8/task/8/schedstat": b""}
    monkeypatch.setattr(system, "read", files.get)
    assert (system.queued_secs(7), system.queued_secs(8)) == (2.5, 0)


def test_the_samplers_wait_for_a_core_is_not_the_jobs(monkeypatch):
    meter = LoadMeter(os.getpid(), 0, 0, lambda: 0)
    meter.own_thread = "8"
    waits = {f"/proc/{os.getpid()}/task/{thread}/schedstat": b"0 %d 0" % ns for thread, ns in ((7, 5000), (8, 9e8))}
    monkeypatch.setattr(os, "listdir", lambda _: ["7", "8"])
    monkeypatch.setattr(system, "read", waits.get)
    assert meter._queued(1e6) == 5


def test_a_wait_for_a_core_before_the_meter_began_is_in_no_reading(monkeypatch):
    path = f"/proc/{os.getpid()}/task/7/schedstat"
    files = {path: b"0 900000000 0"}
    monkeypatch.setattr(os, "listdir", lambda _: ["7"])
    monkeypatch.setattr(system, "read", lambda name: files.get(name, b""))
    meter = LoadMeter(os.getpid(), 0, 0, lambda: 0)
    files[path] = b"0 900005000 0"
    assert meter._queued(1e6) == 5
