"""steptrace replaces only what it wrote."""

import json

import pytest

from steptrace.errors import FolderError
from steptrace.hooks import ProfilerHook, TraceHook
from steptrace.hooks.runtime.compat import tf
from steptrace.probe import owner
from tests.support import SCRIPTS, cli_json, manifest, python
from tests.tf.graphs import global_step, needs_estimator, oldest_and_newest_only, reference_only, regression, train

pytestmark = oldest_and_newest_only
NAMES = "graph.meta tracebacks.json operative_config.gin loop.json step_times.json waiting_steps.txt tfprof_op.txt"


@pytest.mark.parametrize("at_step", [0, 20], ids=["before", "during"])
@reference_only
def test_the_users_files_keep_their_names_and_steptraces_are_still_found(tmp_path, at_step):
    names = [*NAMES.split(), *(["manifest.json"] if at_step else [])]
    hooks = [TraceHook(tmp_path, [5, 30]), ProfilerHook(steps=[30], output_dir=tmp_path, tfprof_views=["op"])]
    for job in range(2):
        with tf.Graph().as_default():
            train_op = regression(global_step())[0]
            tf.constant(job)  # The second job's graph differs, so the first one's is set aside.
            with tf.train.MonitoredTrainingSession(hooks=hooks) as session:
                for step in range(40):
                    if (job, step) == (0, at_step):
                        owner.running().wait()
                        for name in names:
                            (tmp_path / name).write_text("MINE")
                    session.run(train_op)
        assert [(tmp_path / name).read_text() for name in names] == ["MINE"] * len(names)
    summary = cli_json("summary", tmp_path)
    assert (summary["warnings"], bool(summary["loop"])) == ([], True)
    assert cli_json("profile", tmp_path)["root"]["params"] == 64
    assert "MatMul" in (tmp_path / "steptrace-tfprof_op.txt").read_text()


def test_a_timeline_that_the_program_writes_meanwhile_is_neither_replaced_nor_pruned(tmp_path):
    train_op = regression(global_step())[0]
    with tf.train.MonitoredTrainingSession(hooks=[TraceHook(tmp_path, [2, 4], keep_last=1)]) as session:
        for step in range(1, 5):
            session.run(train_op)
            owner.running().wait()
            if step == 2:
                for name in ("timeline-2.json", "timeline-4.json"):
                    (tmp_path / name).write_text("MINE")
    assert sum(path.read_bytes() == b"MINE" for path in tmp_path.rglob("timeline-*")) == 2
    assert "traceEvents" in json.loads((tmp_path / "timeline-4.json").read_text())


@pytest.mark.parametrize("text", ['{"mine": 1}', '{"format_version": 1, "files": []}', "name: mine", "[1]"])
def test_somebody_elses_manifest_is_refused_before_anything_runs(tmp_path, text):
    (tmp_path / "manifest.json").write_text(text)
    refused = python("-m", "steptrace", "run", f"--output_dir={tmp_path}", SCRIPTS / "sleepy.py", code=2)
    assert (
        refused.err
        == f"steptrace: {tmp_path}/manifest.json: is not steptrace's. Choose another folder for the traces.\n"
    )
    with pytest.raises(FolderError, match="is not steptrace's"):
        train([TraceHook(tmp_path)], regression(global_step())[0], 1)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"manifest.json": text}


@needs_estimator
def test_repeating_a_run_from_its_config_leaves_the_first_run_alone(tmp_path):
    small = ["--gin_param=mnist_network.hidden=8", "--gin_param=mnist_network.filters=(2, 2)", "--data_dir=synthetic"]
    first = tmp_path / "a first run whose name is so long that gin will break it over several lines of the file"
    python("-m", "steptrace.models.mnist", *small, "--max_steps=3", "--trace_steps=2", f"--model_dir={first}")
    before = {path: path.stat().st_mtime_ns for path in first.rglob("*")}
    config = f"--gin_file={first}/trace/operative_config.gin"
    python("-m", "steptrace.models.mnist", config, env={"TMPDIR": str(tmp_path)})
    assert {path: path.stat().st_mtime_ns for path in first.rglob("*")} == before
    (second,) = tmp_path.glob("steptrace-mnist-*")
    assert [entry["step"] for entry in manifest(second / "trace")["steps"]] == [2]
