"""Real clusters: one process for each task, on loopback."""

import contextlib
import json
import os
import signal
import subprocess
import time

import pytest

import steptrace
from steptrace.hooks.runtime.compat import VERSION, tf
from tests.support import SCRIPTS, addresses, cli, cli_json, finish, manifest, start, steps_in
from tests.tf.graphs import HAS_ESTIMATOR, needs_estimator, oldest_and_newest_only, reference_only, traced_run
from tests.tf.test_trainers import MNIST, TINY


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def define(self, *flags, **sizes):
        free = addresses(sum(sizes.values()))
        self.spec, self.flags = {job: [free.pop() for _ in range(size)] for job, size in sizes.items()}, flags
        for index in range(sizes.get("ps", 0)):
            self.start("ps", index)

    def start(self, job, index, *flags):
        config = {"TF_CONFIG": json.dumps({"cluster": self.spec, "task": {"type": job, "index": index}})}
        command = [*MNIST, *TINY, f"--model_dir={self.folder}", *self.flags, *flags]
        self.processes.append(start(*command, env=config, stdout=subprocess.DEVNULL))
        return self.processes[-1]

    def launch(self, job, index, *arguments):
        """A task of cluster_task.py, under `steptrace run`."""
        config = {"TF_CONFIG": json.dumps({"cluster": self.spec, "task": {"type": job, "index": index}})}
        command = ["-m", "steptrace", "run", f"--output_dir={self.folder}", SCRIPTS / "cluster_task.py", *arguments]
        self.processes.append(start(*command, env=config, stdout=subprocess.DEVNULL, start_new_session=True))
        return self.processes[-1]

    def launch_all(self, *arguments, **sizes):
        free = addresses(sum(sizes.values()))
        self.spec = {job: [free.pop() for _ in range(size)] for job, size in sizes.items()}
        return {f"{job}-{n}": self.launch(job, n, *arguments) for job, size in sizes.items() for n in range(size)}

    def finding(self, title):
        (found,) = (each for each in cli_json("advise", self.folder)["findings"] if title in each["title"])
        return found

    def wait_for_traces(self, task, count):
        folder, deadline = self.folder / "trace" / task, time.monotonic() + 180
        while not folder.exists() or len(steps_in(folder)) < count:
            assert time.monotonic() < deadline, [process.poll() for process in self.processes]
            time.sleep(0.1)


@pytest.fixture
def cluster(tmp_path):
    made = Cluster(tmp_path)
    yield made
    for process in made.processes:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def line_of(text):
    lines = (SCRIPTS / "cluster_task.py").read_text().splitlines()
    return f"cluster_task.py:{next(number for number, line in enumerate(lines, 1) if text in line)}"


def dawdling(seconds):
    return [
        "--gin_param=import dawdle",
        "--gin_param=train.hooks=[@TraceHook, @Dawdle]",
        f"--gin_param=Dawdle.seconds={seconds}",
    ]


@reference_only
def test_names_the_slow_worker_and_a_restart_loses_no_trace(cluster):
    cluster.define("--api=session", "--max_steps=1000000", "--trace_steps=every:25", ps=2, worker=3)
    workers = [cluster.start("worker", index, *dawdling(0.5 if index == 1 else 0.05)) for index in range(3)]
    for index in range(3):
        cluster.wait_for_traces(f"worker-{index}", 3)
    folder = cluster.folder / "trace" / "worker-2"
    workers[2].kill()
    workers[2].wait()
    finished = {path.name: path.read_bytes() for path in folder.glob("*-[0-9]*")}
    workers[2] = cluster.start("worker", 2, *dawdling(0.05))
    cluster.wait_for_traces("worker-2", len(steps_in(folder)) + 2)
    for worker in workers:
        worker.terminate()
        worker.communicate(timeout=60)
    assert all((folder / name).read_bytes() == content for name, content in finished.items())
    assert set(steps_in(folder)) <= {entry["step"] for entry in manifest(folder)["steps"]}

    found = cli_json("summary", cluster.folder / "trace")["cluster"]
    assert "worker-1" in found["stragglers"]  # Another may really be one too, while it waits for a core.
    assert "is held up by worker-1" in cli("summary", cluster.folder / "trace").out
    assert [server["task"] for server in found["parameter_servers"]] == ["ps-0", "ps-1"]
    assert found["imbalance"] > 1.3  # Round robin leaves every kernel on one server and every bias on the other.
    assert found["variables"][0] == {"name": "dense1/weights", "bytes": 2 * 98 * 8 * 4}  # One read and one gradient.
    assert set(found["clock_offsets_us"].values()) == {0}
    cli_json("report", cluster.folder / "trace", "-o", cluster.folder / "r.html")
    assert "All tasks" in (cluster.folder / "r.html").read_text()
    cli_json("convert", cluster.folder / "trace", cluster.folder / "merged.json")
    assert {step["task"] for step in cli_json("summary", cluster.folder / "merged.json")["steps"]} == {
        "worker-0",
        "worker-1",
        "worker-2",
    }


@oldest_and_newest_only
def test_synchronous_replicas(cluster):
    api = "estimator" if HAS_ESTIMATOR else "session"
    cluster.define(f"--api={api}", "--sync_replicas", "--max_steps=12", "--trace_steps=5,7,9", ps=1, chief=1, worker=1)
    for process in [cluster.start("chief", 0), cluster.start("worker", 0, *dawdling(0.3))]:
        finish(process)
    assert (
        steps_in(cluster.folder / "trace" / "chief-0") == steps_in(cluster.folder / "trace" / "worker-0") == [5, 7, 9]
    )
    assert cli_json("summary", cluster.folder / "trace")["cluster"]["stragglers"] == ["worker-0"]


@needs_estimator
def test_multi_worker_mirrored_strategy(cluster):
    cluster.define("--strategy=multi_worker_mirrored", "--max_steps=8", "--trace_steps=2,6", worker=2)
    for process in [cluster.start("worker", index) for index in range(2)]:
        finish(process)
    steps = cli_json("summary", cluster.folder / "trace")["steps"]
    assert [(step["step"], step["task"]) for step in steps] == [
        (2, "worker-0"),
        (2, "worker-1"),
        (6, "worker-0"),
        (6, "worker-1"),
    ]
    for path in (cluster.folder / "trace" / "worker-1").glob("run_metadata-*"):
        metadata = tf.RunMetadata.FromString(path.read_bytes())
        for node in (node for device in metadata.step_stats.dev_stats for node in device.node_stats):
            node.all_start_micros += 60_000_000
        path.write_bytes(metadata.SerializeToString())
    offsets = cli_json("summary", cluster.folder / "trace")["cluster"]["clock_offsets_us"]
    assert offsets == {"worker-0": 0, "worker-1": pytest.approx(60e6, abs=max(step["wall_us"] for step in steps[2:]))}


newest_only = pytest.mark.skipif(HAS_ESTIMATOR, reason="slow, so run on the newest TensorFlow alone")
keras_2_only = pytest.mark.skipif(not VERSION.startswith("2.15."), reason="it is Keras 2 that trains so")


@pytest.mark.parametrize(
    ("script", "trouble", "steps", "line"),
    [
        pytest.param("mirrored_fit", "late", 90, "time.sleep(0.15)", marks=keras_2_only),
        pytest.param("mirrored", "input", 40, "for step, rows in", marks=newest_only),
    ],
)
def test_a_worker_in_lock_step_is_named_with_its_cause(cluster, script, trouble, steps, line):
    for process in cluster.launch_all(script, trouble, steps, worker=2).values():
        finish(process)
    found = cluster.finding("worker-1 is a straggler")
    assert (found["source"], "worker-0 must wait" in found["evidence"]) == (line_of(line), True)
    assert 2e6 < found["job_saving_us"] < 1.3 * 0.15e6 * (steps // 3 if trouble == "late" else steps)
    stretches = cli_json("summary", cluster.folder)["cluster"]["stretches"]
    assert stretches[-1]["hold_ups"] and not (trouble == "late" and stretches[0]["hold_ups"])


@keras_2_only
def test_a_coordinators_workers_are_timed_and_no_step_is_made_up(cluster):
    said = finish(cluster.launch_all("coordinated", "input", 200, chief=1, worker=2, ps=1)["chief-0"]).err
    assert "cannot be traced" in said and not list(cluster.folder.rglob("timeline*"))
    assert "a step takes it" in cluster.finding("worker-1 is a straggler")["evidence"]
    status = cli_json("status", cluster.folder)
    assert (status["step"], [each["task"] for each in status["other_tasks"]]) == (200, ["ps-0", "worker-0", "worker-1"])


@reference_only
def test_a_server_that_answers_late_is_named(cluster):
    tasks = cluster.launch_all("sessions", "none", 40, worker=2, ps=2)
    while tasks["worker-0"].poll() is None or tasks["worker-1"].poll() is None:
        has_begun = (cluster.folder / "worker-0" / "manifest.json").exists()
        for order, secs in ((signal.SIGSTOP if has_begun else signal.SIGCONT, 0.1), (signal.SIGCONT, 0.002)):
            os.killpg(tasks["ps-1"].pid, order)
            time.sleep(secs)
    assert cluster.finding("The workers wait for")["title"].endswith("ps-1")


@reference_only
def test_a_worker_that_is_killed_and_restarted_is_timed(cluster):
    tasks = cluster.launch_all("sessions", "dies", 300, worker=2, ps=1)
    tasks["worker-1"].wait()
    died = time.monotonic()
    finish(cluster.launch("worker", 1, "sessions", "none", 10))
    gone_secs = time.monotonic() - died
    (absence,) = cli_json("summary", cluster.folder)["cluster"]["absences"]
    assert (absence["task"], absence["state"], absence["came_back"]) == ("worker-1", "killed", True)
    assert 1e6 < absence["us"] < (gone_secs + 2) * 1e6 and cluster.finding("worker-1 was killed, and came back")


def test_a_skewed_clock_is_aligned_from_transfers_and_a_repeated_device_counts_once():
    spec = tf.train.ClusterSpec(dict(zip(("ps", "worker"), ([address] for address in addresses(2)))))
    servers = [tf.train.Server(spec, job, 0) for job in ("ps", "worker")]
    with tf.device(tf.train.replica_device_setter(cluster=spec)):
        weights = tf.get_variable("weights", [300, 300])
        train_op = tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(tf.matmul(weights, weights)))
    metadata = traced_run(train_op, target=servers[1].target)
    true = steptrace.load(metadata).summary()
    assert max(each.bytes for each in true.focus.transfers if each.source.startswith("/job:ps")) == 300 * 300 * 4
    assert len(true.focus.devices) == 2
    unlogged = tf.RunMetadata.FromString(metadata.SerializeToString())
    for device in unlogged.step_stats.dev_stats:
        for node in [node for node in device.node_stats if node.node_name == "RecvTensor"]:
            device.node_stats.remove(node)
    assert steptrace.load(unlogged).summary().cluster.variables == true.cluster.variables != []
    for device in metadata.step_stats.dev_stats:
        for node in device.node_stats if "/job:ps" in device.device else ():
            node.all_start_micros += 60_000_000
    skewed = steptrace.load(metadata).summary()
    assert skewed.cluster.clock_offsets_us["worker-0"] == pytest.approx(-60e6, abs=true.focus.wall_us)
    assert skewed.focus.wall_us <= 2 * true.focus.wall_us
