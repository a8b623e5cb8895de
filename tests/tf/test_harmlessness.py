"""Profiling never harms training."""

import concurrent.futures
import gc
import linecache
import sys
import threading
import weakref

import numpy as np
import pytest

from steptrace.hooks import CostModelHook, ProfilerHook, TraceHook, tracing
from steptrace.hooks.runtime.compat import tf
from tests.support import SCRIPTS, cli, cli_json, manifest, python, steps_in
from tests.tf.graphs import IS_TF1, Witness, global_step, oldest_and_newest_only, regression, train


def test_weights_are_bit_identical_and_the_graph_is_unchanged(tmp_path):
    def outcome(hooks):
        with tf.Graph().as_default() as graph:
            tf.set_random_seed(3)
            train_op, _, weights = regression(global_step())
            with tf.train.MonitoredTrainingSession(hooks=hooks) as session:
                for _ in range(30):
                    session.run(train_op)
                return session.run(weights).tobytes(), [op.name for op in graph.get_operations()]

    hooks = [TraceHook(tmp_path, "1,every:3"), CostModelHook(tmp_path, [5]), ProfilerHook(7, output_dir=str(tmp_path))]
    assert outcome(hooks) == outcome([])
    assert len(steps_in(tmp_path)) == 14


def test_the_callers_run_options_come_back_unchanged_even_from_a_failed_run(tmp_path):
    fed = tf.placeholder_with_default(1.0, [])
    train_op = regression(global_step(), tf.ones([4, 8]) * tf.check_numerics(fed, "fed"))[0]
    options, witness = tf.RunOptions(timeout_in_ms=60_000, inter_op_thread_pool=-1), Witness()
    before = options.SerializeToString()
    with tf.train.MonitoredTrainingSession(
        hooks=[TraceHook(tmp_path, [1, 3]), CostModelHook(tmp_path, [1]), witness]
    ) as session:
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(train_op, {fed: float("nan")}, options=options)
        for _ in range(5):
            assert options.SerializeToString() == before
            session.run(train_op, options=options)
    assert witness.traced == [1, 3]


@pytest.mark.parametrize("asked", [{}, {"trace_level": "SOFTWARE_TRACE"}, {"output_partition_graphs": True}])
def test_the_callers_run_metadata_holds_only_what_it_asked_for_and_may_be_reused(tmp_path, asked):
    train_op, metadata, fields = regression(global_step())[0], tf.RunMetadata(), []
    with tf.train.MonitoredTrainingSession(hooks=[TraceHook(tmp_path, [1])]) as session:
        for _ in range(2):
            session.run(train_op, options=tf.RunOptions(**asked), run_metadata=metadata)
            fields.append((bool(metadata.step_stats.dev_stats), len(metadata.partition_graphs)))
            metadata.Clear()
    assert fields[0] == fields[1]
    saved = tf.RunMetadata.FromString((tmp_path / "run_metadata-1.pb").read_bytes())
    assert saved.step_stats.dev_stats and saved.partition_graphs


HEAVY = """
import resource, sys, numpy as np, tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
table = tf.constant(np.random.RandomState(0).rand(25_000, 1000).astype("float32"))
rows = tf.gather(table, tf.random.uniform([4], 0, 9, tf.int32))
loss = tf.reduce_sum(tf.matmul(rows, tf.get_variable("weights", [1000, 4])))
train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    sizes = [session.run(train_op) or resident() for _ in range(20)]
print(max(*sizes, resident()) - sizes[0])
"""


@oldest_and_newest_only
def test_a_dataset_in_the_graph_is_neither_written_nor_held(tmp_path):
    (tmp_path / "job.py").write_text(HEAVY)
    result = python("-m", "steptrace", "run", "--steps=3-12", f"--output_dir={tmp_path / 't'}", tmp_path / "job.py")
    assert (steps_in(tmp_path / "t"), int(result.out) < 50e6) == (list(range(3, 13)), True)
    assert sum(path.stat().st_size for path in (tmp_path / "t").iterdir()) < 3e6
    assert cli_json("memory", tmp_path / "t")["peak_bytes"] > 100e6
    assert cli_json("profile", tmp_path / "t")["root"]["float_ops"] >= 2 * 2 * 4 * 1000 * 4
    assert "cannot be imported" in cli("place", tmp_path / "t", "--cluster=v100x4", "--most_tries=1").out


def test_traces_are_on_disk_when_an_exception_leaves_the_loop(tmp_path):
    train_op = regression(global_step())[0]
    with pytest.raises(KeyError), tf.train.MonitoredTrainingSession(hooks=[TraceHook(tmp_path, "1-20,99")]) as session:
        for _ in range(20):
            session.run(train_op)
        raise KeyError
    assert steps_in(tmp_path) == list(range(1, 21))
    assert (manifest(tmp_path)["state"], manifest(tmp_path)["missed"][0]["step"]) == ("stopped", 99)


def test_two_threads_can_trace_at_once(tmp_path):
    both_running, errors = threading.Barrier(2, timeout=60), []

    def job(name):
        with tf.Graph().as_default():
            meet = tf.py_func(both_running.wait, [], tf.int64)
            try:
                train([TraceHook(tmp_path / name, "1-3")], [regression(global_step())[0], meet], 3)
            except Exception as error:
                errors.append(error)

    threads = [threading.Thread(target=job, args=[name]) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert errors == []
    assert steps_in(tmp_path / "a") == steps_in(tmp_path / "b") == [1, 2, 3]
    assert {entry["trace_level"] for name in "ab" for entry in manifest(tmp_path / name)["steps"]} == {
        "FULL_TRACE",
        "SOFTWARE_TRACE",
    }


@pytest.mark.skipif(IS_TF1, reason="TF 1 has no such profiler")
def test_gives_way_to_the_tf2_profiler(tmp_path):
    import tensorflow

    with tensorflow.profiler.experimental.Profile(str(tmp_path / "theirs")):
        train([TraceHook(tmp_path, [2])], regression(global_step())[0], 3)
    assert manifest(tmp_path)["steps"][0]["trace_level"] == "SOFTWARE_TRACE"


def test_a_closed_session_and_its_graph_are_freed(tmp_path):
    hook = TraceHook(tmp_path, [1])
    with tf.Graph().as_default() as graph:
        train_op = regression(global_step())[0]
        with tf.Session() as session, tracing(session, hook):
            session.run(tf.global_variables_initializer())
            session.run(train_op)
    alive = [weakref.ref(graph), weakref.ref(session)]
    del graph, session, train_op
    gc.collect()
    assert [each() for each in alive] == [None, None]


def test_a_step_that_runs_out_of_memory_leaves_what_can_be_known(tmp_path):
    rows = tf.placeholder_with_default(tf.constant(2, tf.int64), [])
    huge = tf.reduce_sum(tf.random.uniform([rows, 1 << 20], name="huge"))
    train_op = regression(global_step(), tf.ones([4, 8]) * huge)[0]
    with pytest.raises(tf.errors.ResourceExhaustedError), tf.train.MonitoredTrainingSession(
        hooks=[TraceHook(tmp_path, [99])]
    ) as session:
        session.run(train_op)
        session.run(train_op, {rows: 1 << 30})
    said = cli("summary", tmp_path)
    assert said.code == 0
    assert (
        "Step 2 died of ResourceExhaustedError in huge/RandomUniform [RandomUniform] (test_harmlessness.py:" in said.out
    )
    assert manifest(tmp_path)["state"] == "failed"


def test_a_folder_that_breaks_between_two_sessions_of_a_job_does_not_end_it(tmp_path, caplog):
    train_op, hook = regression(global_step())[0], TraceHook(tmp_path / "t", [1])
    train([hook], train_op, 2)
    (tmp_path / "t").rename(tmp_path / "moved")
    (tmp_path / "t").write_text("")
    train([hook], train_op, 2)
    assert "Training goes on untraced" in caplog.text


def test_sampling_amid_garbage_collection_cannot_deadlock():
    program = (
        "import gc, threading\n"
        "from steptrace.probe.peek import other_threads\n"
        "for turn in range(3000):\n"
        "    gc.set_threshold(1 + turn % 7)\n"
        "    garbage = [threading.local()]\n"  # Freeing one takes the lock that listing the threads holds.
        "    garbage.append(garbage)\n"
        "    del garbage\n"
        "    assert threading.get_ident() not in other_threads() and gc.isenabled()\n"
        "gc.disable()\n"
        "other_threads()\n"
        "print(gc.isenabled())\n"
    )
    assert python("-c", program).out == "False\n"


def test_sampling_amid_garbage_collection_reads_no_frame_that_has_gone():
    result = python(SCRIPTS / "sampled_with_garbage.py")
    assert int(result.out) > 0
    assert "Exception in thread" not in result.err


def test_sampling_keeps_no_variable_of_a_function_that_has_returned():
    assert int(python(SCRIPTS / "sampled_with_views.py").out) > 400  # The stacks that were seen.


def test_no_finalizer_runs_in_a_step_since_one_would_swallow_ctrl_c(tmp_path):
    train_op, finalizers = regression(global_step())[0], []

    def watch(frame, event, _):
        if event == "call" and "__del__" in linecache.getline(frame.f_code.co_filename, frame.f_lineno):
            finalizers.append(frame.f_code)

    with tf.train.MonitoredSession(hooks=[TraceHook(tmp_path, [3])]) as session:
        session.run(train_op)
        gc.collect()
        sys.setprofile(watch)
        try:
            for _ in range(3):
                session.run(train_op)
        finally:
            sys.setprofile(None)
    assert (finalizers, steps_in(tmp_path)) == ([], [3])


@pytest.mark.parametrize("first", ["theirs", "ours", "ours, which needs theirs"])
def test_a_full_trace_of_the_programs_own_in_another_thread_neither_raises_nor_makes_a_step_raise(tmp_path, first):
    inside = {"theirs": threading.Event(), "ours": threading.Event()}
    done = {"theirs": threading.Event(), "ours": threading.Event()}

    def meet(who, other):
        inside[who].set()
        if first.startswith(who):
            done[other].wait(1 if first == "ours" else 60)
        return np.float32(0)

    train_op = regression(global_step(), tf.ones([4, 8]) + tf.py_func(lambda: meet("ours", "theirs"), [], tf.float32))[
        0
    ]
    theirs, metadata = tf.py_func(lambda: meet("theirs", "ours"), [], tf.float32), tf.RunMetadata()
    config = tf.ConfigProto(inter_op_parallelism_threads=4, use_per_session_threads=True)
    with tf.Session(config=config) as session, tf.Session(config=config) as other:
        session.run(tf.global_variables_initializer())

        def their_run():
            assert first == "theirs" or inside["ours"].wait(60)
            other.run(theirs, options=tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), run_metadata=metadata)
            done["theirs"].set()

        with tracing(session, TraceHook(tmp_path, [1, 2])), concurrent.futures.ThreadPoolExecutor(1) as pool:
            result = pool.submit(their_run)
            assert first != "theirs" or inside["theirs"].wait(60)
            session.run(train_op)
            done["ours"].set()
            result.result()
            session.run(train_op)
    levels = [entry["trace_level"] for entry in manifest(tmp_path)["steps"]]
    assert levels == [
        "SOFTWARE_TRACE" if first == "theirs" else "FULL_TRACE",
        "FULL_TRACE" if first == "theirs" else "SOFTWARE_TRACE",
    ]
    rows = [each.device for each in metadata.step_stats.dev_stats]
    assert rows and (not IS_TF1 or ("/host:CPU" in rows) == (first != "ours, which needs theirs"))
