"""The step you asked for is the step you get."""

import threading

import numpy as np
import pytest

from steptrace import InputError
from steptrace.hooks import CostModelHook, ProfilerHook, TraceHook, tracing
from steptrace.hooks.runtime.compat import tf
from tests.support import manifest, missed, steps_in
from tests.tf.graphs import Preempt, Witness, global_step, needs_estimator, regression, train


def op_names(folder, step):
    metadata = tf.RunMetadata.FromString((folder / f"run_metadata-{step}.pb").read_bytes())
    return {node.node_name for device in metadata.step_stats.dev_stats for node in device.node_stats}


@pytest.mark.parametrize("resource", [False, True])
def test_traces_exactly_the_scheduled_steps(tmp_path, resource):
    witness = Witness()
    train([TraceHook(tmp_path, "1,7,20-22,every:40"), witness], regression(global_step(resource))[0], 99)
    assert witness.traced == steps_in(tmp_path) == [1, 7, 20, 21, 22, 40, 80]
    assert witness.levels == {tf.RunOptions.FULL_TRACE}
    for step, stats in witness.stamps.items():
        written = tf.RunMetadata.FromString((tmp_path / f"run_metadata-{step}.pb").read_bytes())
        assert written.step_stats.SerializeToString(deterministic=True) == stats


@pytest.mark.parametrize("has_step", [True, False])
def test_traces_the_run_that_advances_the_step_when_a_step_has_three_runs(tmp_path, has_step):
    train_op, loss, _ = regression(global_step() if has_step else None)
    with tf.train.SingularMonitoredSession(hooks=[TraceHook(tmp_path, [2, 9])]) as session:
        for _ in range(10):
            session.run(loss)
            session.run({"nested": [train_op.name, (loss,)]})
            session.run([loss])
    assert steps_in(tmp_path) == [2, 9]
    assert all(any("ApplyAdam" in name for name in op_names(tmp_path, step)) for step in (2, 9))
    assert manifest(tmp_path)["missed"] == []


def test_counts_every_run_of_a_graph_that_does_not_train(tmp_path):
    tf.train.get_or_create_global_step()
    train([TraceHook(tmp_path, [1, 3, 4])], tf.square(tf.random.normal([3])), 3)
    assert steps_in(tmp_path) == [1, 3]
    assert missed(tmp_path) == {4: "never reached: the run ended at step 3"}


@pytest.mark.parametrize(
    ("advance", "runs", "schedule", "expected"),
    [
        (lambda step: tf.assign(step, step + 1), 30, [1, 25], [1, 25]),
        (lambda step: tf.assign_add(step, 5), 30, [1, 12, 100], [5, 15, 100]),
        (lambda step: tf.group(tf.assign_add(step, 1), tf.assign_add(step, 1)), 30, [3, 50], [4, 50]),
    ],
)
def test_follows_other_ways_to_advance_the_step(tmp_path, advance, runs, schedule, expected):
    witness = Witness()
    train([TraceHook(tmp_path, schedule), witness], advance(global_step()), runs)
    assert steps_in(tmp_path) == witness.traced == expected


def test_follows_a_step_that_advances_on_every_third_run(tmp_path):
    step, calls = global_step(), tf.Variable(0)
    due = tf.equal(tf.assign_add(calls, 1) % 3, 0)
    advance = tf.cond(due, lambda: tf.group(tf.assign_add(step, 1)), tf.no_op)
    train([TraceHook(tmp_path, [2, 20])], advance, 70)
    assert steps_in(tmp_path) == [2, 20]
    assert all(
        any(name.endswith("AssignAddVariableOp") and "cond" in name for name in op_names(tmp_path, n)) for n in (2, 20)
    )


def test_files_a_jump_by_another_worker_under_the_step_really_reached(tmp_path):
    step = global_step()
    train_op, jump = regression(step)[0], tf.assign_add(step, 100)
    server = tf.train.Server.create_local_server()
    with tf.train.MonitoredTrainingSession(server.target, hooks=[TraceHook(tmp_path, [20])]) as session, tf.Session(
        server.target
    ) as other:
        for _ in range(5):
            session.run(train_op)
        other.run(jump)
        for _ in range(5):
            session.run(train_op)
    assert steps_in(tmp_path) == [106]
    assert "step 106 was traced in its place" in missed(tmp_path)[20]


def test_a_resumed_job_keeps_its_numbers_and_adds_to_the_folder(tmp_path):
    for _ in range(2):
        with tf.Graph().as_default():
            train(
                [TraceHook(tmp_path / "t", [1, 5, 6, 8])], regression(global_step())[0], 5, checkpoint_dir=str(tmp_path)
            )
    assert steps_in(tmp_path / "t") == [entry["step"] for entry in manifest(tmp_path / "t")["steps"]] == [1, 5, 6, 8]
    assert missed(tmp_path / "t") == {}


def test_a_step_from_before_the_resume_is_reported_and_not_replaced_by_another(tmp_path):
    train_op = regression(global_step())[0]
    train([], train_op, 5, checkpoint_dir=str(tmp_path))
    train([TraceHook(tmp_path / "t", [3, 7])], train_op, 5, checkpoint_dir=str(tmp_path))
    assert steps_in(tmp_path / "t") == [7]
    assert "at global step 5" in missed(tmp_path / "t")[3]


def test_follows_the_step_back_through_a_session_recovery(tmp_path):
    witness = Witness()
    train([TraceHook(tmp_path, [3, 8, 10]), Preempt(at_run=8), witness], regression(global_step())[0], 18)
    assert witness.traced == steps_in(tmp_path) == [3, 8, 10]
    assert missed(tmp_path) == {}


def test_input_that_runs_out_on_a_scheduled_step_leaves_no_file_for_it(tmp_path, caplog):
    inputs = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensors(np.ones([4, 8], "f")).repeat(4)).get_next()
    train([TraceHook(tmp_path, [4, 5])], regression(global_step(), inputs)[0], 10)
    assert steps_in(tmp_path) == [4]
    assert "input ran out after step 4" in missed(tmp_path)[5]
    assert "never reached" in caplog.text


def test_hooks_used_together_trace_a_step_once(tmp_path):
    witness = Witness()
    hooks = [
        TraceHook(tmp_path, [2, 4]),
        CostModelHook(tmp_path, [4, 5]),
        ProfilerHook(output_dir=str(tmp_path), steps=[4, 6]),
    ]
    train([*hooks, witness], regression(global_step())[0], 8)
    assert witness.traced == [entry["step"] for entry in manifest(tmp_path)["steps"]] == [2, 4, 5, 6]
    assert (steps_in(tmp_path), steps_in(tmp_path, "cost_graph"), steps_in(tmp_path, "step_stats")) == (
        [2, 4, 6],
        [4, 5],
        [2, 4],
    )


def test_untraced_steps_add_no_fetch_and_seldom_read_the_counter(tmp_path, monkeypatch):
    train_op = regression(global_step())[0]
    hook, calls, run = TraceHook(tmp_path, [1900]), [], tf.Session.run
    with tf.train.MonitoredTrainingSession(hooks=[hook]) as session:
        monkeypatch.setattr(
            tf.Session, "run", lambda self, fetches, *a, **k: calls.append(fetches) or run(self, fetches, *a, **k)
        )
        for _ in range(2000):
            session.run(train_op)
    assert calls.count({"caller": train_op}) == 2000
    assert len(calls) < 2025
    assert steps_in(tmp_path) == [1900]


def test_threads_that_share_a_session_reach_every_target(tmp_path):
    train_op = regression(global_step())[0]
    with tf.train.MonitoredTrainingSession(hooks=[TraceHook(tmp_path, "every:50")]) as session:
        threads = [threading.Thread(target=lambda: [session.run(train_op) for _ in range(80)]) for _ in range(2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert [step // 50 for step in steps_in(tmp_path)] == [1, 2, 3]


def test_the_context_manager_gives_a_plain_loop_the_same(tmp_path):
    train_op, loss, _ = regression(global_step())
    saver = tf.train.Saver()
    with tf.Session() as session:
        with tracing(session, TraceHook(tmp_path / "t", [1, 5])):
            tf.global_variables_initializer().run()
            for _ in range(6):
                loss.eval()
                session.run(train_op)
                saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
        assert "run" not in vars(session)
    assert steps_in(tmp_path / "t") == [1, 5]
    assert any("ApplyAdam" in name for name in op_names(tmp_path / "t", 1))


def test_housekeeping_is_not_a_step_of_a_plain_loop_that_only_infers(tmp_path):
    output = tf.square(tf.get_variable("weights", [3]), name="infer")
    summary, saver = tf.summary.scalar("sum", tf.reduce_sum(output)), tf.train.Saver()
    with tf.Session() as session, tracing(session, TraceHook(tmp_path / "t", [1, 3, 4])):
        session.run(tf.global_variables_initializer())
        for _ in range(3):
            saver.restore(session, saver.save(session, str(tmp_path / "model"), write_meta_graph=False))
            session.run(summary)
            session.run(output)
    assert steps_in(tmp_path / "t") == [1, 3]
    assert "infer" in op_names(tmp_path / "t", 1)


def test_the_context_manager_refuses_other_hooks():
    with pytest.raises(InputError, match="is not a TraceHook"), tracing(tf.Session(), Witness()):
        pass


def estimator(model_dir, **config):
    def model_fn(features, mode):
        train_op, loss, _ = regression(tf.train.get_global_step(), features)  # In every mode, as many scripts do.
        return tf.estimator.EstimatorSpec(mode, predictions=features, loss=loss, train_op=train_op)

    return tf.estimator.Estimator(model_fn, str(model_dir), tf.estimator.RunConfig(**config))


def batches():
    return tf.data.Dataset.from_tensors(np.ones([4, 8], "f")).repeat()


@needs_estimator
def test_estimator_train_evaluate_and_predict_each_get_their_folder(tmp_path):
    model, hook = estimator(tmp_path / "m"), TraceHook(tmp_path / "t", [1, 3, 12])
    model.train(batches, [hook], steps=10).train(batches, [hook], steps=5)
    model.evaluate(batches, steps=4, hooks=[hook])
    predictions = model.predict(batches, hooks=[hook])
    for _ in range(9):
        next(predictions)
    del predictions  # Abandoned, so `end` is never called.
    assert [steps_in(tmp_path / "t" / stage) for stage in ("", "eval", "predict")] == [[1, 3, 12], [1, 3], [1, 3]]


@needs_estimator
def test_one_hook_serves_both_halves_of_train_and_evaluate(tmp_path):
    hook = TraceHook(tmp_path / "t", [2, 7])
    tf.estimator.train_and_evaluate(
        estimator(tmp_path / "m", save_checkpoints_steps=4),
        tf.estimator.TrainSpec(batches, 8, [hook]),
        tf.estimator.EvalSpec(batches, 3, hooks=[hook], throttle_secs=0),
    )
    assert steps_in(tmp_path / "t") == [2, 7]
    assert steps_in(tmp_path / "t" / "eval") == steps_in(tmp_path / "t" / "eval" / "earlier-1") == [2]


@needs_estimator
def test_profiler_hook_works_where_tensorflows_crashes(tmp_path):
    model = estimator(tmp_path / "m").train(batches, steps=1)
    model.evaluate(batches, steps=3, hooks=[ProfilerHook(save_steps=1, output_dir=str(tmp_path / "t"))])
    assert steps_in(tmp_path / "t" / "eval") == [1, 2, 3]
