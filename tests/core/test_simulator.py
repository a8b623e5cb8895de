"""The simulator, on schedules small enough to work out by hand."""

import json

import pytest

from steptrace import InputError
from steptrace.model.executions import Transfer
from steptrace.planning.hardware import Cluster, Device, Link, fit_link, load_cluster
from steptrace.planning.simulator import Simulator
from steptrace.planning.workload import Task, Workload
from tests.support import CPU, cli_json, refusal, write_timeline

TWO = Cluster([Device("/gpu:0"), Device("/gpu:1")], Link(gb_per_sec=1, latency_us=5))


def task(micros, *inputs, size=0):
    return Task("op", "MatMul", "", [(producer, 0) for producer in inputs], {0: size}, measured_us=micros)


def test_one_transfer_serves_every_user_on_a_device_and_transfers_queue_on_a_link():
    tasks = [task(10, size=100_000), task(10, size=100_000), task(1, 0), task(1, 0), task(1, 1)]
    schedule = Simulator(Workload(tasks), TWO).run([0, 0, 1, 1, 1])
    assert [(move.start, move.end) for move in schedule.moves] == [(10, 115), (110, 215)]
    assert schedule.end == [10, 20, 116, 117, 216]


@pytest.mark.parametrize(("threads", "makespan"), [(1, 30), (2, 20), (3, 10)])
def test_thread_pools(threads, makespan):
    assert (
        Simulator(Workload([task(10)] * 3), Cluster([Device("/cpu:0", threads=threads)])).run([0] * 3).makespan
        == makespan
    )


def test_a_tensor_lives_until_its_last_user_ends():
    simulator = Simulator(
        Workload([task(1, size=100), task(1, 0, size=10), task(1, 1, size=20), task(1, 2, size=1)]), TWO
    )
    assert [simulator.peaks(placement, simulator.run(placement)) for placement in ([0, 0, 0, 0], [0, 1, 1, 1])] == [
        [110, 0],
        [100, 110],
    ]


@pytest.fixture
def trace(tmp_path):
    return write_timeline(
        tmp_path / "t.json",
        [
            (CPU, "next", "IteratorGetNext", 0, 300),
            (CPU, "long/a", "Conv2D", 300, 1000, "next"),
            (CPU, "short/b", "MatMul", 300, 400, "next"),
            (CPU, "join", "AddN", 1300, 100, "long/a", "short/b"),
        ],
    )


@pytest.mark.parametrize(
    ("flags", "micros"),
    [
        ([], 1400),
        (["--faster=MatMul=4"], 1400),
        (["--faster=long=10"], 800),
        (["--free_input"], 1100),
        (["--threads=1"], 1800),
        (["--edge=long/a:short/b"], 1800),
    ],
)
def test_what_ifs_and_the_result_is_a_trace(trace, tmp_path, flags, micros):
    assert cli_json("simulate", trace, *flags, "-o", tmp_path / "out.json")["predicted_us"] == micros
    (step,) = cli_json("summary", tmp_path / "out.json")["steps"]
    assert (step["wall_us"], step["simulated"]) == (micros, True)


def test_impossible_what_ifs_are_refused(trace):
    assert "Did you mean 'Conv2D'" in refusal("simulate", trace, "--faster=Conv2d=2")
    assert "cycle" in refusal("simulate", trace, "--edge=join:next")
    assert "no shapes" in refusal("simulate", trace, "--cluster=k40x4")


def test_cluster_files_in_json_and_gin(tmp_path):
    gpu = {"type": "GPU", "frequency": 745, "num_cores": 15, "environment": {"architecture": "3.5"}}
    (tmp_path / "a").write_text(json.dumps({"job": "worker", "tasks": 2, "devices": [gpu]}))
    (tmp_path / "b").write_text(f"K40 = {gpu!r}\ncluster.job = 'worker'\ncluster.tasks = 2\ncluster.devices = [%K40]")
    assert load_cluster(tmp_path / "a") == load_cluster(tmp_path / "b")
    assert load_cluster(tmp_path / "a").devices[1].name == "/job:worker/task:1/device:GPU:0"
    assert load_cluster("k40x4").devices[0].flops_per_us == 2880 * 745 * 2
    with pytest.raises(InputError, match="multiprocessors"):
        load_cluster({"devices": [{**gpu, "num_cores": 2880}]})


def test_links_are_fitted_to_the_transfers_that_did_not_wait():
    link = fit_link(
        [
            Transfer("t", "", "", size, 0, 7 + size / 5e3 + wait, False)
            for size in (100, 10**5, 10**7)
            for wait in (0, 900)
        ]
    )
    assert (link.gb_per_sec, link.latency_us) == pytest.approx((5, 7))


@pytest.mark.parametrize(("threads", "makespan"), [(1, 21_000), (2, 11_000)])
def test_a_worker_sends_only_when_it_has_a_thread_to_spare(threads, makespan):
    workers = [Device(f"/job:worker/task:{index}/cpu:0", threads=threads) for index in range(2)]
    cluster = Cluster(workers, between_tasks=Link(1, 0, core_share=0.5))
    tasks = [task(1000), task(10_000, 0), task(10_000, 0)]
    assert Simulator(Workload(tasks), cluster).run([0, 0, 1]).makespan == makespan
