"""Work that is done in other threads, in children and behind launchers. tests/core checks the figures."""

import os
import pathlib
import sys

import pytest

from tests.support import SCRIPTS, cli, cli_json, python, steps_in
from tests.tf.graphs import oldest_and_newest_only

pytestmark = oldest_and_newest_only
RUN = ("-m", "steptrace", "run")
WAITS = {
    "queue": ("dozes", "in another thread", "mostly waiting."),
    "network": ("downloads", "in another thread", "waiting for the network"),
    "threads": (
        "computes",
        "in another thread",
    ),  # Whether they queue for the interpreter or for a core goes by the load.
    "fork": ("computes", "in a child process", "mostly computing"),
    "spawn generator": ("computes", "in a child process", "mostly computing"),
}


def line_of(script, mark):
    (number,) = (n for n, line in enumerate((SCRIPTS / script).read_text().splitlines(), 1) if f"# {mark}" in line)
    return f"{script}:{number}"


@pytest.mark.parametrize("kind", WAITS)
def test_a_wait_is_followed_to_the_line_that_does_the_work(recorded, kind):
    folder = recorded("loaders", lambda into: python(*RUN, f"--output_dir={into}", SCRIPTS / "loaders.py", *WAITS))
    mark, *words = WAITS[kind]
    found = cli_json("advise", folder, f"--loop={list(WAITS).index(kind) + 1}")["findings"]
    finding = next(each for each in found if each["kind"] in ("python", "input"))
    assert (finding["source"], [each for each in words if each not in finding["evidence"]]) == (
        line_of("loaders.py", mark),
        [],
    ), finding
    assert not (folder / "steptrace-children").exists()


def test_children_that_train_are_jobs_of_their_own_and_those_alike_are_added_up(tmp_path):
    said = python(*RUN, f"--output_dir={tmp_path}", SCRIPTS / "folds.py").err
    summary = cli_json("summary", tmp_path)
    job, fold = summary["job"], line_of("folds.py", "a fold's step")
    assert sum(part["us"] for part in job["parts"]) == pytest.approx(job["wall_us"])
    assert sorted((each["state"], each["loops"][0]["steps_run"]) for each in job["children"]) == [
        ("finished", steps) for steps in (12, 24, 24)
    ]
    assert [(each["source"], each["count"], each["steps"]) for each in job["like_children"]] == [
        (fold, 2, 48),
        (line_of("folds.py", "another's step"), 1, 12),
    ]
    set_up = [[part["basis"] for part in each["parts"] if part["kind"] == "restore"] for each in job["children"]]
    assert all("measured" in each for each in set_up), "what a child ran before it trained is in its record"
    assert (summary["loop"]["source"], [step["step"] for step in summary["steps"]]) == (fold, [6, 17])
    assert steps_in(tmp_path / job["like_children"][0]["folder"]) == [6, 17]
    assert len(list(tmp_path.glob("steptrace-children/*/*"))) == 3
    sources = [each["source"] for each in cli_json("advise", tmp_path)["findings"]]
    assert sources.count(line_of("folds.py", "a fold's wait")) == 1
    assert (said.count("The job took"), "nothing was traced" in said, fold in said) == (1, False, True)
    assert fold in cli("status", tmp_path).out and len(cli_json("status", tmp_path)["children"]) == 3
    cli_json("report", tmp_path, "-o", tmp_path / "page.html")


def test_a_shell_script_runs_as_it_would_and_its_trainer_is_found(tmp_path):
    (tmp_path / "train.sh").write_text(f"#!/bin/sh\ncd /\npython -u {SCRIPTS / 'clocked.py'} $1\necho done\nexit 5\n")
    path = os.pathsep.join([str(pathlib.Path(sys.executable).parent), os.environ["PATH"]])
    done = python(*RUN, "--steps=3", "train.sh", 12, cwd=str(tmp_path), env={"PATH": path}, code=5)
    assert done.out == "ended at 12\nafter the loop\nfinally\ndone\n"
    summary = cli_json("summary", tmp_path / "steptrace-run")
    (child,) = summary["job"]["children"]
    assert (summary["job"]["state"], child["state"], summary["steps"][0]["step"]) == ("failed", "finished", 3)
    imports = [each for each in child["parts"] if each["kind"] == "imports"]
    assert imports[0]["source"].startswith("clocked.py:") and child["wall_us"] < summary["job"]["wall_us"]
