"""Plans from measured costs, applied to scripts that nobody edits; and what-ifs on the whole loop."""

import json
import time

import pytest

import steptrace
from steptrace.hooks import PlacementHook, TraceHook
from steptrace.hooks.runtime.compat import tf
from tests.support import cli, cli_json, python, refusal
from tests.tf.graphs import IS_TF1, global_step, oldest_and_newest_only, regression, train

TWO_CPUS = {"devices": [{"type": "CPU", "frequency": 2000, "num_cores": 1, "count": 2}]}
TOWERS = """
import sys, numpy as np, tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
tf.set_random_seed(1)
fed, losses = tf.placeholder(tf.float32, [None, 256]), []
for name in ("left", "right"):
    values = tf.matmul(fed, tf.get_variable(name + "/weights", [256, 256]), name=name + "/product")
    losses.append(tf.reduce_mean(tf.lgamma(tf.abs(values) + 1, name=name + "/lgamma")))
loss = tf.add_n(losses)
train_op = tf.train.MomentumOptimizer(0.01, 0.9).minimize(loss, tf.train.get_or_create_global_step())
config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
with tf.Session(config=config) as session:
    session.run(tf.global_variables_initializer())
    for _ in range(32):
        last = session.run([train_op, loss], {fed: np.ones([384, 256], "float32")})[1]
    tf.train.Saver().save(session, sys.argv[1] + "/model")
print(round(float(last), 5))
"""


@pytest.fixture
def towers(recorded):
    def record(folder):
        (folder / "job.py").write_text(TOWERS)
        (folder / "c.json").write_text(json.dumps(TWO_CPUS))
        (folder / "loss").write_text(run(folder, "one").out)

    folder = recorded("towers", record)
    return folder, (folder / "loss").read_text()


def run(folder, name, *flags):
    return python("-m", "steptrace", "run", f"--output_dir={folder / name}", *flags, folder / "job.py", folder)


def place(folder, *flags, source="one"):
    return cli_json(
        "place", folder / source, f"--cluster={folder / 'c.json'}", "--most_tries=200", "--budget=200", *flags
    )


def test_a_run_folder_gives_the_costs_and_shapes_and_its_plan_runs_with_the_same_loss(towers):
    folder, loss = towers
    plan = place(folder, "-o", folder / "placed.meta")
    assert (plan["measured_share"], plan["estimated_ops"]) == (1, 0)
    assert plan["single_device_us"] == pytest.approx(cli_json("simulate", folder / "one")["predicted_us"], rel=0.1)
    assert plan["predicted_us"] < plan["single_device_us"]
    assert run(folder, "two", f"--placement={folder / 'placed.meta'}").out == loss
    summary = cli_json("summary", folder / "two")
    nodes = tf.MetaGraphDef.FromString((folder / "placed.meta").read_bytes()).graph_def.node
    planned = {node.name: node.device[-5:] for node in nodes if node.op in ("Lgamma", "Digamma")}
    ran = {op["name"]: op["device"][-5:] for op in steptrace.load(folder / "two").ops()}
    assert len(planned) == 4 and planned.items() <= ran.items()  # Which go where depends on what each cost.
    assert set(ran.values()) == {"CPU:0", "CPU:1"}
    assert summary["loop"]["placement"]["predicted_us"] == plan["predicted_us"]
    assert "The plan predicted" in cli("summary", folder / "two").out


def test_costs_may_come_from_elsewhere_and_what_was_not_measured_is_estimated(towers, tmp_path):
    folder, _ = towers
    with tf.Graph().as_default():
        tf.train.import_meta_graph(str(folder / "one" / "graph.meta"))
        tf.add_to_collection("train_op", tf.matmul(tf.random.normal([300, 300]), tf.random.normal([300, 300])))
        tf.train.export_meta_graph(str(tmp_path / "more.meta"))
    plan = place(folder, f"--costs={folder / 'one'}", source=tmp_path / "more.meta")
    assert 0 < plan["measured_share"] < 1 < plan["estimated_ops"] < 20
    flags = ("--estimate", "--batch_size=7", "--batch_size=384")
    assert [place(folder, flag)["measured_share"] for flag in flags] == [0, 0, 1]
    tf.add_to_collection("train_op", tf.square(tf.ones([9]), name="unrelated"))
    tf.train.export_meta_graph(str(tmp_path / "other.meta"))
    assert "another graph" in refusal("place", tmp_path / "other.meta", f"--costs={folder / 'one'}", "--cluster=k40x4")


@oldest_and_newest_only
def test_a_plan_for_devices_that_are_not_there_is_left_aside(towers):
    folder, loss = towers
    cli_json("place", folder / "one", "--cluster=k40x4", "--most_tries=1", "-o", folder / "gpus.meta")
    result = run(folder, "none", f"--gin_param=PlacementHook.path={str(folder / 'gpus.meta')!r}")
    assert (result.out, "the session has no device /job:local" in result.err) == (loss, True)
    assert cli_json("summary", folder / "none")["loop"]["placement"] is None


def test_the_hook_moves_variables_and_the_savers_ops_follow(tmp_path):
    train_op, _, weights = regression(global_step())
    meta = tf.train.export_meta_graph()
    for node in meta.graph_def.node:
        node.device = "/device:CPU:1"
    with tf.train.MonitoredTrainingSession(
        checkpoint_dir=str(tmp_path), hooks=[PlacementHook(meta), TraceHook(tmp_path / "t", [2])]
    ) as session:
        for _ in range(3):
            session.run(train_op)
    devices = {op["device"][-5:] for op in steptrace.load(tmp_path / "t").ops() if "MatMul" in op["type"]}
    assert (devices, tf.train.load_variable(str(tmp_path), weights.op.name).shape) == ({"CPU:1"}, tuple(weights.shape))


@pytest.mark.parametrize("key", ["*/lgamma", "Lg*", "(left|right)/lgamma", "job.py:8"])
def test_faster_takes_patterns_and_lines(towers, key):
    def predicted(*keys):
        return cli_json("simulate", towers[0] / "one", *(f"--faster={each}=inf" for each in keys))["predicted_us"]

    by_name = predicted("Lgamma") if key == "Lg*" else predicted("left/lgamma", "right/lgamma")
    assert predicted(key) < by_name < predicted() if ":" in key else predicted(key) == by_name < predicted()
    assert "unknown line" in refusal("simulate", towers[0] / "one", "--faster=job.py:1=2")


@pytest.mark.parametrize("is_prefetched", [True, False][: 1 + IS_TF1])  # TensorFlow 2 adds a prefetch itself.
def test_a_faster_model_behind_a_slow_input_gains_only_if_they_take_turns(tmp_path, is_prefetched):
    def model_of(row):
        time.sleep(0.04)
        return row

    def slowly():
        while True:
            time.sleep(0.1)
            yield 1.0

    rows = tf.data.Dataset.from_generator(slowly, tf.float32, [])
    rows = rows.prefetch(2) if is_prefetched else rows
    output = tf.py_func(model_of, [tf.data.make_one_shot_iterator(rows).get_next()], tf.float32, name="model")
    with tf.control_dependencies([output]):
        train([TraceHook(tmp_path, [10, 18])], tf.assign_add(global_step(), 1), 26)
    faster, fed = (cli_json("simulate", tmp_path, flag)["loop"] for flag in ("--faster=model=2", "--free_input"))
    gain_us = faster["baseline_us"] - faster["predicted_us"]
    assert (faster["is_held_by_input"], gain_us > 10_000) == (is_prefetched, not is_prefetched)
    assert fed["predicted_us"] < 0.7 * fed["baseline_us"]
