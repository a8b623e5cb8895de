"""Whatever happens to the folder, the scribe or the process, training ends with the same weights and whole files."""

import json
import random
import signal
import time
import types

import pytest

from tests.support import SCRIPTS, cli_json, finish, manifest, missed, python, scribe_of, start, steps_in, wait_until
from tests.tf.graphs import oldest_and_newest_only, reference_only

pytestmark = oldest_and_newest_only
SCRIPT = SCRIPTS / "faulty.py"
ALL = list(range(1, 31))
FAULTS = (
    "no_hooks deleted read_only full scribe_dies scribe_stops no_scribe SIGTERM SIGINT SIGKILL os_exit exception fork"
)


@pytest.fixture
def after(recorded):
    """What became of the job that met a fault."""
    folder = recorded("faults", lambda into: (into / "codes").write_text(python(SCRIPT, into, *FAULTS.split()).out))
    codes = dict(line.split() for line in (folder / "codes").read_text().splitlines())

    def outcome(fault):
        out, err = ((folder / f"{fault}.{ending}").read_text() for ending in ("out", "err"))
        has_weights = out == (folder / "no_hooks.out").read_text() != ""
        return types.SimpleNamespace(folder=folder / fault, code=int(codes[fault]), has_weights=has_weights, err=err)

    return outcome


def whole_summary(folder):
    summary = cli_json("summary", folder)
    for path in folder.glob("[!.]*.json"):
        json.loads(path.read_text())
    return summary


@pytest.mark.parametrize(
    ("fault", "written", "reason"),
    [
        ("deleted", ALL[10:], "deleted"),
        ("read_only", ALL[:10] + ALL[20:], "Permission denied"),
        ("full", ALL[:10], "File too large"),
    ],
)
def test_a_folder_that_fails_mid_run_costs_one_warning(after, fault, written, reason):
    job = after(fault)
    assert (job.has_weights, job.err.count("steptrace:"), steps_in(job.folder)) == (True, 1, written), job.err
    assert all(warning.startswith("While tracing") for warning in whole_summary(job.folder)["warnings"])
    assert not [*job.folder.glob(".*"), *job.folder.glob("steptrace-raw")]
    assert sorted(missed(job.folder)) == sorted(set(ALL) - set(written))
    assert all(reason in text for text in missed(job.folder).values())


def test_a_scribe_that_falls_behind_holds_nothing_up_and_every_step_is_written_or_reported(after):
    job = after("scribe_stops")
    assert (job.has_weights, job.err.count("steptrace:"), bool(missed(job.folder))) == (True, 1, True)
    assert sorted(steps_in(job.folder) + list(missed(job.folder))) == ALL


@pytest.mark.parametrize(("fault", "why"), [("scribe_dies", "has died"), ("no_scribe", "could not start")])
def test_without_its_scribe_training_goes_on_and_the_raw_traces_can_be_read(after, fault, why):
    job = after(fault)
    assert (job.has_weights, job.err.count("steptrace:"), f"its scribe {why}" in job.err) == (True, 1, True)
    steps = whole_summary(job.folder)["steps"]
    assert [step["step"] for step in steps] == ALL
    assert any((op["source"] or "").startswith("faulty.py:") for op in steps[-1]["ops"])


@pytest.mark.parametrize(
    ("fault", "code", "state"),
    [
        ("SIGTERM", -signal.SIGTERM, "killed"),
        ("SIGKILL", -signal.SIGKILL, "killed"),
        ("SIGINT", 1, "stopped"),
        ("exception", 1, "failed"),
        ("os_exit", 3, "failed killed"),  # Linux before 6.15 may not show the code.
    ],
)
def test_however_it_ends_no_trace_is_lost_and_nothing_is_left_behind(after, fault, code, state):
    job = after(fault)
    assert (job.code, whole_summary(job.folder)["job"]["state"] in state.split()) == (code, True)
    assert steps_in(job.folder) == [entry["step"] for entry in manifest(job.folder)["steps"]] == ALL[:10]
    assert (scribe_of(job.folder), [*job.folder.glob(".*"), *job.folder.glob("steptrace-raw")]) == (None, [])


def test_ending_a_forked_child_leaves_the_parent_alone(after):
    job = after("fork")
    assert (job.has_weights, steps_in(job.folder), whole_summary(job.folder)["job"]["state"]) == (True, ALL, "finished")


@reference_only
def test_two_jobs_given_one_folder_keep_apart(tmp_path):
    jobs = [start(SCRIPT, tmp_path, "shared") for _ in range(2)]
    assert len({finish(job).out for job in jobs}) == 1
    assert steps_in(tmp_path) == steps_in(tmp_path / "job-2") == ALL


@reference_only
def test_killing_the_job_and_its_scribe_at_random_moments_leaves_whole_files(tmp_path):
    def has_a_step():
        return (tmp_path / "manifest.json").exists() and any(e["job"] not in jobs for e in manifest(tmp_path)["steps"])

    chance, jobs = random.Random(0), []
    for _ in range(2):
        job = start(SCRIPT, tmp_path, "endless")
        wait_until(has_a_step)
        time.sleep(chance.uniform(0, 0.2))
        for process in (scribe_of(tmp_path), job):
            process.kill()
        job.communicate()
        jobs.append(manifest(tmp_path)["job"])
        assert all(json.loads(path.read_text()) for path in tmp_path.glob("[!.]*.json"))
        assert cli_json("summary", tmp_path, "--steps=1-5,every:30")["job"]["state"] == "killed"  # It keeps 40.
