"""Real loops are recorded with the right kinds, names and lines. tests/core checks the figures, on exact records."""

import json
import linecache
import re
import sys
import threading
import time

import numpy as np
import pytest

import steptrace
from steptrace.hooks import StepHook, TraceHook, tracing
from steptrace.hooks.runtime.compat import tf
from tests.support import FIXTURES, SCRIPTS, cli, cli_json, findings, manifest, python, steps_in
from tests.tf.graphs import IS_TF1, global_step, needs_estimator, needs_tf1, oldest_and_newest_only, regression, train
from tests.tf.test_steps import batches, estimator

ONES = np.ones([4, 8], "f")


def line_of(result):
    """The text of the line that a part or a finding names."""
    name, _, number = result["source"].partition(":")
    assert name == "test_loop.py"
    return linecache.getline(__file__, int(number)).strip()


def account(folder):
    return cli_json("summary", folder)["loop"]


def top_finding(folder, kind):
    """Of one kind, since how the kinds rank goes by the machine."""
    return next(finding for finding in findings(folder) if finding["saving_us"] and finding["kind"] == kind)


def parts_of(loop, *kinds):
    return [part for part in loop["parts"] if part["kind"] in kinds]


def most_us(own_us, loop):
    """The most that a mean of the loop's measured steps can be, by the test's own clock."""
    return 1.1 * np.mean(sorted(own_us)[-loop["untraced_steps"] // loop["steps_per_iteration"] :])


def plain_loop(folder, body, steps=30, traced="14,22"):
    """Returns the microseconds of each step but the first, by the test's own clock."""
    with tf.Session() as session, tracing(session, TraceHook(folder, traced)):
        session.run(tf.global_variables_initializer())
        ticks = [time.perf_counter()]
        for step in range(1, steps + 1):
            body(session, step)
            ticks.append(time.perf_counter())
    return np.diff(ticks[1:]) * 1e6


def pause(seconds):
    def wait(values):
        time.sleep(seconds)
        return values

    return wait


def sleeping(values, seconds, name=None):
    return tf.reshape(tf.py_func(pause(seconds), [values], values.dtype, name=name), values.shape)


def test_python_is_named_by_function_and_line_and_drawn_above_the_ops(tmp_path):
    train_op, interval = regression(global_step())[0], sys.getswitchinterval()

    def augment():
        time.sleep(0.05)

    def log():
        time.sleep(0.02)

    own_us = plain_loop(tmp_path, lambda session, step: (augment(), session.run(train_op), log()))
    loop = account(tmp_path)
    assert loop["verdict"] == "python" and 68_000 < loop["step_us"] < most_us(own_us, loop)
    assert [(part["name"], line_of(part)) for part in parts_of(loop, "python")[:2]] == [
        ("augment", "time.sleep(0.05)"),
        ("log", "time.sleep(0.02)"),
    ]
    assert line_of(top_finding(tmp_path, "python")) == "time.sleep(0.05)"
    events = json.loads((tmp_path / "timeline-14.json").read_text())["traceEvents"]
    drawn = [event for event in events if event["name"].startswith("augment (test_loop.py:")]
    first_op = min(event["ts"] for event in events if event.get("cat") == "Op")
    assert sum(event["dur"] for event in drawn) > 30_000
    assert all(event["pid"] == 0 and event["ts"] < first_op for event in drawn)
    assert any(event.op.name.startswith("augment") for event in steptrace.load(tmp_path).trace(14))
    assert sys.getswitchinterval() == interval


def test_work_on_every_nth_step_is_spread_even_far_from_any_trace(tmp_path):
    train_op = regression(global_step())[0]

    def body(session, step):
        session.run(train_op)
        if step % 200 == 0:
            time.sleep(0.8)

    plain_loop(tmp_path, body, steps=610, traced=[20])
    part = parts_of(account(tmp_path), "python")[0]
    assert (line_of(part), part["us"] > 0.8e6 / 200 / 2) == ("time.sleep(0.8)", True)


def test_a_hook_by_its_class_and_another_run_by_what_it_fetches(tmp_path):
    class Slow(tf.train.SessionRunHook):
        def after_run(self, context, values):
            time.sleep(0.03)

    train_op, metric = regression(global_step())[0], tf.identity(sleeping(tf.ones([2]), 0.05), "metric")
    with tf.train.MonitoredTrainingSession(hooks=[Slow(), TraceHook(tmp_path, [14])]) as session:
        for _ in range(24):
            session.run(train_op)
            session.run(metric)
    loop = account(tmp_path)
    parts = [parts_of(loop, kind)[0] for kind in ("hook", "other_run")]
    assert [(part["kind"], part["name"], line_of(part)) for part in parts] == [
        ("hook", "Slow", "time.sleep(0.03)"),
        ("other_run", "metric", "session.run(metric)"),
    ]


def test_waiting_for_an_inner_sessions_files_is_not_charged_to_the_loop(tmp_path):
    class SlowToEnd(StepHook):
        def on_end(self):
            time.sleep(0.5)

    def body(session, step):
        session.run(train_op)
        if step % 10 == 5:
            with tf.Session(graph=tf.Graph()) as inner, tracing(inner, SlowToEnd(steps=[])):
                inner.run(tf.constant(1) + 1)

    train_op = regression(global_step())[0]
    own_us, loop = plain_loop(tmp_path, body), account(tmp_path)
    assert loop["step_us"] * loop["steps"] < sum(own_us) - 3 * 500_000


def test_a_feed_that_must_be_converted(tmp_path):
    fed, rows = tf.placeholder(tf.float32, [None, 8], name="rows"), np.ones([100_000, 8]).tolist()
    train_op = regression(global_step(), fed[:4])[0]
    plain_loop(tmp_path, lambda session, step: session.run(train_op, {fed: rows}), steps=20, traced=[14])
    finding = top_finding(tmp_path, "feed")
    assert re.search(r"rows \(test_loop.py:\d+\) is given a list", finding["evidence"])
    assert "{fed: rows}" in line_of(finding)


def test_a_conversion_is_told_apart_from_the_copy_that_would_stay(tmp_path):
    fed, rows = tf.placeholder(tf.float32, [None, 8], name="rows"), np.ones([1_500_000, 8])
    train_op = regression(global_step(), fed[:4])[0]
    plain_loop(tmp_path, lambda session, step: session.run(train_op, {fed: rows}), steps=20, traced=[14])
    parts = {part["name"]: part["us"] for part in account(tmp_path)["parts"] if part["kind"] == "feed"}
    assert set(parts) == {"rows", "the converted rows"}


def test_a_graph_that_grows_is_traced_to_the_line_that_adds_the_ops(tmp_path):
    train_op, _, weights = regression(global_step())

    def body(session, step):
        norm = tf.norm(weights * step)
        session.run([train_op, norm])

    plain_loop(tmp_path, body)
    finding = top_finding(tmp_path, "graph_change")
    assert (finding["checker"], line_of(finding)) == ("graph_growth", "norm = tf.norm(weights * step)")
    assert steps_in(tmp_path) == [14, 22]


@needs_estimator
@pytest.mark.parametrize("kind", ["checkpoint", "summary"])
def test_an_estimators_own_hooks_are_traced_to_their_setting(tmp_path, kind):
    def model_fn(features, mode):
        tf.summary.histogram("table", tf.get_variable("table", [2000, 1000], trainable=False))
        train_op, loss, _ = regression(tf.train.get_global_step(), features)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    config = tf.estimator.RunConfig(
        save_checkpoints_steps=3 if kind == "checkpoint" else 999,
        save_summary_steps=2 if kind == "summary" else 999,
    )
    tf.estimator.Estimator(model_fn, str(tmp_path / "m"), config).train(batches, [TraceHook(tmp_path, [14])], 30)
    assert f'if kind == "{kind}"' in line_of(top_finding(tmp_path, kind))


@needs_estimator
def test_training_in_many_short_sessions_is_seen(tmp_path):
    model, hook = estimator(tmp_path / "m"), TraceHook(tmp_path, [5, 29])
    for _ in range(3):
        model.train(batches, [hook], steps=12)
    finding = top_finding(tmp_path, "graph_change")
    assert (finding["checker"], line_of(finding)) == ("new_sessions", "model.train(batches, [hook], steps=12)")


def many_tiny_ops_on(delay):
    def generate():
        while True:
            time.sleep(delay)
            yield ONES

    values = tf.data.make_one_shot_iterator(tf.data.Dataset.from_generator(generate, tf.float32, [4, 8]).prefetch(2))
    values, scale = values.get_next(), tf.Variable(tf.ones([8]))
    for _ in range(60):
        values = tf.tanh(values * scale)
    return regression(global_step(), values)[0]


@oldest_and_newest_only
def test_a_wait_that_tracing_hides_is_found_and_fails_the_gate(tmp_path):
    for name, delay in (("quick", 0), ("slow", 0.1)):
        with tf.Graph().as_default():
            train([TraceHook(tmp_path / name, "20-24")], many_tiny_ops_on(delay), 40)
    loop = account(tmp_path / "slow")
    assert loop["verdict"] == "input"
    finding = top_finding(tmp_path / "slow", "input")
    assert (line_of(finding), "prefetch" in finding["fix"]) == ("time.sleep(delay)", False)
    said = cli("diff", tmp_path / "quick", tmp_path / "slow", "--fail_over=10%")
    assert (said.code, "The largest change is in waiting for input" in said.out) == (1, True)


def train_on(folder, dataset, **options):
    iterator = tf.data.make_initializable_iterator(dataset)
    scaffold = tf.train.Scaffold(local_init_op=iterator.initializer)
    train(
        [TraceHook(folder, "12,17")],
        regression(global_step(), iterator.get_next()[:4])[0],
        22,
        scaffold=scaffold,
        **options,
    )


@pytest.mark.parametrize("parallel_calls", [None, 8])
def test_the_stage_that_limits_a_pipeline_and_no_advice_that_it_already_follows(tmp_path, parallel_calls):
    rows = tf.data.Dataset.from_tensor_slices(ONES).repeat()
    rows = rows.map(lambda row: sleeping(row, 0.0001))
    rows = rows.map(lambda row: sleeping(row, 0.01), parallel_calls)
    rows = rows.map(lambda row: row + 1)
    two_threads = tf.ConfigProto(inter_op_parallelism_threads=2, use_per_session_threads=True)
    train_on(tmp_path, rows.batch(8).prefetch(1), config=two_threads)
    (stage,) = [stage for stage in account(tmp_path)["input"]["stages"] if stage["limits"]]
    assert ("0.01" in line_of(stage), stage["parallelism"], stage["elements"]) == (True, parallel_calls or 1, 8)
    assert (stage["element_us"] >= 10_000, stage["python"]["function"]) == (True, "wait")
    fix = top_finding(tmp_path, "input")["fix"]
    assert ("prefetch" in fix, "num_parallel_calls" in fix) == (False, not parallel_calls)


def test_small_elements_are_batched_first(tmp_path):
    lines = tf.data.Dataset.from_tensors("1,2,3,4,5,6,7,8").repeat()
    rows = lines.map(lambda line: tf.stack(tf.io.decode_csv(line, [[0.0]] * 8)))
    train_on(tmp_path, rows.batch(2000).prefetch(1))
    finding = top_finding(tmp_path, "input")
    assert ("decode_csv" in line_of(finding), finding["fix"][:21]) == (True, "Batch before this map")


def test_a_starved_queue_is_named_with_its_producers(tmp_path):
    inputs = tf.train.batch([sleeping(tf.ones([8]), 0.01)], 4, name="rows")
    train([TraceHook(tmp_path, "12,17")], regression(global_step(), inputs)[0], 22)
    queue, finding = account(tmp_path)["input"]["queue"], top_finding(tmp_path, "input")
    assert (queue["name"], queue["threads"], queue["python"]["function"]) == ("rows/fifo_queue", 1, "wait")
    assert ("tf.train.batch" in line_of(finding), "num_threads" in finding["fix"]) == (True, True)


def test_a_queue_that_the_program_fills_itself(tmp_path):
    queue, stop = tf.FIFOQueue(2, tf.float32, [[4, 8]], name="mine"), threading.Event()
    train_op, enqueue = regression(global_step(), queue.dequeue())[0], queue.enqueue(ONES)

    def fill(session):
        while not stop.wait(0.02):
            session.run(enqueue)

    def body(session, step):
        if step == 1:
            threading.Thread(target=fill, args=[session], daemon=True).start()
        session.run(train_op)
        if step == 22:
            stop.set()

    plain_loop(tmp_path, body, steps=22, traced="12,17")
    found = account(tmp_path)["input"]["queue"]
    assert (found["name"], found["threads"], line_of(found)) == ("mine", 1, "session.run(enqueue)")


@pytest.mark.parametrize("counted_by", ["nobody", "the second", "both"])
def test_train_ops_that_take_turns_are_one_iteration(tmp_path, counted_by):
    def gan(folder, seconds):
        with tf.Graph().as_default():
            step, ops = None if counted_by == "nobody" else global_step(), []
            for name, wait, counts in (("D", seconds, counted_by == "both"), ("G", 0.01, True)):
                loss = tf.reduce_sum(sleeping(tf.ones([2]), wait, f"{name}_work") * tf.Variable(1.0))
                ops.append(tf.train.GradientDescentOptimizer(0.1).minimize(loss, step if counts else None, name=name))
            return plain_loop(folder, lambda session, _: [session.run(op) for op in ops], steps=24, traced=[16])

    own_us = gan(tmp_path / "a", 0.04)
    gan(tmp_path / "b", 0.1)
    (step,), loop = cli_json("summary", tmp_path / "a")["steps"], account(tmp_path / "a")
    assert (step["step"], step["train_ops"]) == (16, ["D", "G"])
    assert {"D_work", "G_work"} <= {op["name"] for op in step["ops"]}
    assert loop["parts"][0]["name"] == "ops of D" and 50_000 < loop["step_us"] < most_us(own_us, loop)
    assert cli_json("simulate", tmp_path / "a")["uncalibrated_us"] > 50_000
    assert cli_json("diff", tmp_path / "a", tmp_path / "b")["step_time"]["direction"] == "slower"


def test_the_gate_sees_time_between_runs_with_no_trace_at_all(tmp_path):
    train_op = regression(global_step(), sleeping(tf.ones([4, 8]), 0.02))[0]

    def run(name, every, steps=24):
        def body(session, step):
            session.run(train_op)
            time.sleep(0.15 * (step % every == 0))

        plain_loop(tmp_path / name, body, steps, traced=[999])
        return tmp_path / name

    quick = run("quick", 999)
    for every in (1, 6):
        said = cli("diff", quick, run(f"every{every}", every, 12 if every == 1 else 24), "--fail_over=10%")
        assert (said.code, "slower" in said.out, "your Python" in said.out) == (1, True, True), said
    assert cli("diff", quick, quick, "--fail_over=10%").code == 0
    assert account(quick)["verdict"] == "unexplained"  # Nothing divides a run that was never traced.


def test_no_account_is_given_without_the_data_for_one(tmp_path):
    train([TraceHook(tmp_path, "every:1")], regression(global_step())[0], 20)
    for path, why in (
        (tmp_path, "Too few steps ran untraced"),
        (FIXTURES / "run_v1" / "timeline-5.json", "A lone trace has no loop"),
    ):
        assert cli_json("summary", path)["loop"] is None
        assert why in cli("summary", path).out


def test_a_gradient_made_dense_is_traced_to_the_use_of_the_whole_table(tmp_path):
    table = tf.get_variable("table", [200_000, 32])
    loss = tf.reduce_sum(tf.square(tf.gather(table, tf.random.uniform([16], 0, 200_000, tf.int32))))
    loss += tf.nn.l2_loss(table)
    other = tf.get_variable("other", [200_000, 32], trainable=False)
    loss += tf.reduce_sum(tf.gather(other, tf.random.uniform([8], 0, 200_000, tf.int32)))
    train([TraceHook(tmp_path, "5,8")], tf.train.AdagradOptimizer(0.1).minimize(loss, global_step()), 12)
    (finding,) = (each for each in findings(tmp_path) if each["checker"] == "dense_gradient")
    assert line_of(finding) == "loss += tf.nn.l2_loss(table)"
    assert ("also use an optimizer" in finding["fix"], finding["changes"]) == (True, "numbers")
    assert "looks up 16 of its 200,000 rows" in finding["evidence"]


def test_adams_sparse_update_of_a_whole_table_has_a_fix_that_learns_the_same(tmp_path):
    table = tf.get_variable("table", [200_000, 32])
    loss = tf.reduce_sum(tf.square(tf.gather(table, tf.random.uniform([16], 0, 200_000, tf.int32))))
    hook = TraceHook(tmp_path, "5,8,11,14,17")  # So that one in which an op was held up is not the typical one.
    train([hook], tf.train.AdamOptimizer(0.1).minimize(loss, global_step()), 30)
    (finding,) = (each for each in findings(tmp_path) if each["checker"] == "dense_gradient")
    assert ("convert_to_tensor" in finding["fix"], finding["changes"]) == (True, "nothing")


def test_a_finding_names_the_call_that_tells_layers_apart(tmp_path):
    values = sleeping(tf.ones([4, 8]), 0.001)
    values = sleeping(values, 0.05)
    train([TraceHook(tmp_path, [5])], regression(global_step(), values)[0], 10)
    assert line_of(top_finding(tmp_path, "compute")) == "values = sleeping(values, 0.05)"


def test_steptrace_run_needs_no_choices_and_ends_with_the_verdict(tmp_path):
    result = python("-m", "steptrace", "run", SCRIPTS / "clocked.py", 40, cwd=str(tmp_path))
    folder = tmp_path / "steptrace-run"
    assert (result.out, steps_in(folder), manifest(folder)["missed"]) == (
        "ended at 40\nafter the loop\nfinally\n",
        [6, 17, 30],
        [],
    )
    assert all(
        text in result.err for text in ("A step takes", "Python: load", "clocked.py:", f"The files are in {folder}.")
    )
    assert "CUDA error" not in result.err
    summary = cli("summary", folder)
    total = summary.out.partition(":")[0]
    assert total.startswith("The job took ") and f"{total}:" in result.err, (summary, result.err)
    assert not IS_TF1 or "/host:CPU" in (folder / "timeline-6.json").read_text()
    startup = cli_json("summary", folder)["loop"]["startup_us"]
    assert {"imports", "building the graph", "session and restore", "first run"} <= set(startup)


def test_stop_after_ends_a_long_job_as_if_it_had_finished(tmp_path):
    result = python(
        "-m", "steptrace", "run", "--stop_after=20", f"--output_dir={tmp_path}", SCRIPTS / "clocked.py", 10**6
    )
    assert (result.out, "Traceback" in result.err) == ("ended at 23\nfinally\n", False)
    assert manifest(tmp_path)["state"] == "finished"
    assert 0 < cli_json("summary", tmp_path)["loop"]["steps"] <= 20  # Less any beside which a trace was written.


@needs_tf1("only TensorFlow 1 records the stages of a pipeline in a session")
def test_a_map_that_tensorflow_fuses_with_its_batch_runs_ahead_and_is_timed_by_its_own_calls(tmp_path):
    def look_up(row):
        began = time.perf_counter()
        time.sleep(0.025)
        own_us.append((time.perf_counter() - began) * 1e6)
        return row

    own_us, rows = [], tf.data.Dataset.range(10**6).map(lambda row: tf.py_func(look_up, [row], tf.int64))
    with tf.control_dependencies([tf.data.make_one_shot_iterator(rows.batch(4)).get_next()]):
        train_op = tf.assign_add(global_step(), 1)
    with tf.train.MonitoredSession(hooks=[TraceHook(tmp_path, "auto")]) as session:
        for _ in range(36):
            session.run(train_op)
            time.sleep(0.02)
    report = cli_json("summary", tmp_path)["loop"]["input"]
    (limiting,) = (stage for stage in report["stages"] if stage["limits"])
    assert report["is_buffered"] and 25_000 < limiting["element_us"] < 1.5 * np.mean(own_us)
    assert next(each["kind"] for each in findings(tmp_path) if each["saving_us"]) == "input"


@pytest.mark.parametrize("is_optimized", [True, False])
@pytest.mark.parametrize("is_one_shot", [True, False])
def test_a_graphs_pipeline_is_called_buffered_only_if_tensorflow_reads_ahead(tmp_path, is_optimized, is_one_shot):
    def note(row):
        if row == 20:
            is_ahead.set()
        return row

    is_ahead, options = threading.Event(), tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = is_optimized
    rows = tf.data.Dataset.range(100).map(lambda row: tf.py_func(note, [row], tf.int64))
    make = tf.data.make_one_shot_iterator if is_one_shot else tf.data.make_initializable_iterator
    iterator = make(rows.with_options(options))
    with tf.control_dependencies([iterator.get_next()]):
        train_op = tf.assign_add(global_step(), 1)
    with tf.Session() as session, tracing(session, TraceHook(tmp_path, "8,14")):
        session.run([tf.global_variables_initializer(), *([] if is_one_shot else [iterator.initializer])])
        for _ in range(20):
            session.run(train_op)
        is_rewritten = is_optimized and not IS_TF1
        assert is_ahead.wait(60 if is_rewritten else 0) == is_rewritten
    report = account(tmp_path)["input"]
    assert [stage["type"] for stage in report["stages"]] == ["Range", "Map", *["Prefetch"] * is_rewritten]
    assert report["is_buffered"] == is_rewritten
