"""Every name, argument, flag, gin name and JSON key that a release's docs show keeps working, and so do its folders."""

import json
import shutil

import pytest

from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import tf
from tests import surface
from tests.support import FIXTURES, ROOT, cli_json, manifest, steps_in
from tests.tf.graphs import reference_only, regression, train

SURFACES = sorted(FIXTURES.glob("surface-*.json"))
CHANGED = {("steptrace.hooks.session_config", "cost_model=True"): "cost_model=None"}  # Each is in the changelog.


@pytest.fixture(params=SURFACES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def accepts(now, then):
    """Whether every call that fitted the parameters `then` fits those of `now`, and means the same."""
    kept = all(new == old or new.startswith(old + "=") for new, old in zip(now, then))
    return len(now) >= len(then) and kept and all("=" in new or "*" in new for new in now[len(then) :])


def test_the_check_of_parameters_notices_a_break():
    then = ["a", "b=1"]
    assert accepts(["a=0", "b=1", "c=2"], then)
    assert not any(accepts(now, then) for now in (["a"], ["a", "b=2"], ["b=1", "a"], ["a", "b=1", "c"]))


def test_names_and_their_arguments(released):
    for path, members in released["names"].items():
        now = surface.described(surface.resolve(path))
        for member, parameters in members.items():
            assert member in now, f"{path}.{member} is gone"
            assert accepts(now[member], [CHANGED.get((path, each), each) for each in parameters]), f"{path}.{member}"


def test_commands_and_their_json(released):
    for command, flags in released["commands"].items():
        assert set(flags) <= set(surface.command_flags(command))
    for command, keys in released["json"].items():
        assert set(keys) <= set(surface.command_keys(command))


@reference_only
def test_the_trainers_flags():
    releases = [json.loads(path.read_text())["models"] for path in SURFACES]
    for model in set().union(*releases):
        assert {flag for each in releases for flag in each.get(model, ())} <= set(surface.model_flags(model))


@reference_only
def test_gin_names_and_files(released):
    now = surface.gin_names()
    for name, parameters in released["gin"].items():
        assert set(parameters) <= set(now[name])
    assert all((ROOT / "gin" / name).exists() for name in released["gin_files"])


def test_a_job_resumes_into_a_folder_of_format_1_and_its_steps_stay_whole(tmp_path):
    folder = shutil.copytree(str(FIXTURES / "run_v1"), str(tmp_path / "run"))
    before = cli_json("summary", folder)["steps"]
    train([TraceHook(folder, [7])], regression(step_at(5))[0], 2)
    assert steps_in(folder) == [1, 5, 7]
    for old, entry in zip(manifest(FIXTURES / "run_v1")["steps"], manifest(folder)["steps"]):
        assert {key: entry[key] for key in old} == old
    assert [step["ops"] for step in cli_json("summary", folder)["steps"][:2]] == [step["ops"] for step in before]


@pytest.mark.parametrize("name", ["first", "session"])
def test_a_job_resumes_into_a_folder_that_a_release_wrote_and_the_old_loop_can_still_be_read(format_1, tmp_path, name):
    folder = shutil.copytree(str(format_1 / name), str(tmp_path / "run"))
    before = cli_json("summary", folder)
    train([TraceHook(folder, [107])], regression(step_at(100))[0], 20)
    now, earlier = cli_json("summary", folder), cli_json("summary", folder, "--job=1")
    assert ([step["step"] for step in now["steps"]], now["loop"]["steps_run"]) == ([6, 57, 107], 20)
    assert (earlier["loop"], earlier["steps"]) == (before["loop"], before["steps"])


@pytest.mark.parametrize("name", ["whole", "hung", "lost"])
def test_a_job_resumes_into_a_folder_of_format_2_and_the_old_job_can_still_be_read(format_2, tmp_path, name):
    folder = shutil.copytree(str(format_2 / name), str(tmp_path / "run"))
    before = cli_json("summary", folder)
    train([TraceHook(folder, [107])], regression(step_at(100))[0], 20)
    now, earlier = cli_json("summary", folder), cli_json("summary", folder, "--job=1")
    assert (now["steps"][-1]["step"], now["loop"]["steps_run"]) == (107, 20)
    assert (earlier["loop"], earlier["steps"]) == (before["loop"], before["steps"])
    assert [each["step"] for each in earlier["missed"]] == [each["step"] for each in before["missed"]]
    assert earlier["job"]["parts"] == before["job"]["parts"]


def step_at(done):
    """As a checkpoint would restore it."""
    keys = [tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.GLOBAL_STEP]
    return tf.Variable(done, dtype=tf.int64, name="global_step", trainable=False, collections=keys)
