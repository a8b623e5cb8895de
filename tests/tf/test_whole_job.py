"""Real processes, from start to exit. tests/core/test_job_account.py checks the figures, on exact records."""

import time

import pytest

from tests.support import SCRIPTS, cli, cli_json, finish, python, start
from tests.tf.graphs import oldest_and_newest_only, reference_only

SCRIPT = SCRIPTS / "whole_job.py"
LINES = SCRIPT.read_text().splitlines()


def text_of(result):
    return LINES[int(result["source"].rpartition(":")[2]) - 1].strip()


def layer_names(layer):
    return {layer["name"]}.union(*map(layer_names, layer["children"]))


@pytest.mark.parametrize("by", ["run", "hooks"])
@oldest_and_newest_only
def test_the_account_covers_the_process_and_each_loop_has_its_own_layers(tmp_path, by):
    launcher = ["-m", "steptrace", "run", f"--output_dir={tmp_path}", SCRIPT, "-"]
    began = time.time()
    ended = float(python(*launcher if by == "run" else [SCRIPT, tmp_path], "ends").out)
    outside_us, summary = (time.time() - began) * 1e6, cli_json("summary", tmp_path)
    job = summary["job"]
    assert job["state"] == "finished" and 0.95 * (ended - began) * 1e6 < job["wall_us"] < outside_us + 20_000
    assert sum(part["us"] for part in job["parts"] if part["kind"] == "unexplained") < 0.1 * outside_us
    assert {"imports", "graph_build", "training", "prediction"} <= {part["kind"] for part in job["parts"]}
    assert [text_of(part) for part in job["parts"] if part["name"] == "parse"] == ['time.sleep(how == "ends")']
    assert [part["count"] for part in job["parts"] if part["kind"] == "prediction"] == [200]
    assert ([loop["steps_run"] for loop in job["loops"]], summary["loop"]["number"]) == ([30, 20], 1)
    for chosen, name in ((summary, "model"), (cli_json("summary", tmp_path, "--loop=2"), "probe")):
        assert layer_names(chosen["layers"]) & {"model", "probe"} == {name}
    assert cli("summary", tmp_path).out.startswith("The job took")


@pytest.mark.parametrize(
    ("how", "codes", "state"),
    [("raises", [1], "failed"), ("exits_3", [3], "failed"), ("interrupted", [1, -2], "stopped")],
)
@reference_only
def test_the_state_says_how_it_ended(tmp_path, how, codes, state):
    process = start(SCRIPT, tmp_path, how)
    process.communicate(timeout=240)
    assert (process.returncode in codes, cli_json("summary", tmp_path)["job"]["state"]) == (True, state)


@oldest_and_newest_only
def test_a_running_job_can_be_read_and_a_kill_loses_at_most_two_seconds(tmp_path):
    process, times = start(SCRIPT, tmp_path, "endless"), {}
    try:
        while len(times) < 120:
            step, seconds = process.stdout.readline().split()
            times[int(step)] = float(seconds)
        assert cli_json("summary", tmp_path)["job"]["state"] == "running"
        for command in (["advise"], ["memory"], ["profile"], ["simulate"], ["report", "-o", tmp_path / "a.html"]):
            assert cli(command[0], tmp_path, *command[1:]).code == 0
    finally:
        process.kill()
    killed_at = time.time()
    times.update((int(line.split()[0]), float(line.split()[1])) for line in process.stdout if line.endswith("\n"))
    finish(process, code=-9)
    summary = cli_json("summary", tmp_path)
    assert (summary["job"]["state"], [step["step"] for step in summary["steps"]]) == ("killed", [6, 17])
    assert times.get(summary["loop"]["steps_run"] + 1, killed_at) >= killed_at - 2


@reference_only
def test_a_second_job_in_a_folder_is_read_alone_and_compared_with_the_first(tmp_path):
    for steps in (40, 20):
        said = python("-m", "steptrace", "run", f"--output_dir={tmp_path}", SCRIPTS / "clocked.py", steps).err
    assert "The job" in said
    for options, steps, traced in (([], 20, [6, 17]), (["--job=1"], 40, [6, 17, 30])):
        summary = cli_json("summary", tmp_path, *options)
        assert (summary["loop"]["steps_run"], [step["step"] for step in summary["steps"]]) == (steps, traced)
    assert cli_json("diff", tmp_path)["conclusive"]
