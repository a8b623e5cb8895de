"""No command destroys what it reads, and trouble with its output is one message or none."""

import json
import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import CPU, FIXTURES, cli, cli_json, finish, refusal, start, write_timeline

CLUSTER = {"devices": [{"type": "CPU", "frequency": 2000, "num_cores": 2, "count": 2}]}
# A command for each way of naming an output. Every other word that is a path is an input.
COMMANDS = [
    "report r -o {}",
    "report loose -o {} --steps=1",
    "diff r other.json -o {}",
    "convert r other.json {} --to=timeline",
    "simulate r --cluster=c.json -o {}",
    "simulate r --placement=g.meta -o {}",
    "place r --cluster=c.json --most_tries=1 -o {}",
    "place g.meta --costs=r --cluster=c.json --most_tries=1 -o {}",
    "order g.meta --edge=EDGE -o {}",
    "profile g.meta --run_meta=rm.pb --output=json:outfile={}",
    "profile g.meta --op_log=log.pb --output=pprof:outfile={}",
    "profile r --run_meta=rm.pb --write_op_log={}",
    "tune -o {} train.py --config=c.json",
]
SPELLINGS = ["{}", "./r/../{}", "link", "through/{}"]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(str(FIXTURES / "run_v1"), str(folder / "r"))
    (folder / "loose").mkdir()
    copies = {"graph.meta": "g.meta", "run_metadata-5.pb": "rm.pb", "timeline-5.json": "other.json"}
    copies.update({"timeline-1.json": "loose/timeline-1.json", "step_stats-5.json": "loose/step_stats-5.json"})
    for source, target in copies.items():
        shutil.copy(str(folder / "r" / source), str(folder / target))
    (folder / "c.json").write_text(json.dumps(CLUSTER))
    (folder / "train.py").write_text("print(1)")
    cli_json("profile", folder / "r", f"--write_op_log={folder / 'log.pb'}")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("**/*") if path.is_file() and not path.is_symlink()}


def arguments(command, output):
    return command.replace("EDGE", "init:save/Const").format(output).split()


@pytest.mark.parametrize("command", COMMANDS)
@settings(max_examples=20)
@given(data=st.data())
def test_no_input_of_a_command_can_be_its_output(originals, monkeypatch, command, data):
    monkeypatch.chdir(originals)
    words = [word.rpartition("=")[2] for word in command.split()]
    paths = [originals / word for word in words if (originals / word).exists()]
    inputs = sorted(each for path in paths for each in (path.iterdir() if path.is_dir() else [path]))
    target = data.draw(st.sampled_from(inputs)).relative_to(originals)
    before = contents(originals)
    os.symlink(str(target), "link"), os.symlink(".", "through")
    try:
        result = cli(*arguments(command, data.draw(st.sampled_from(SPELLINGS)).format(target)))
    finally:
        os.remove("link"), os.remove("through")
    assert (result.code, contents(originals)) == (2, before)


@pytest.mark.parametrize("command", [each for each in COMMANDS if not each.startswith(("tune", "order"))])
def test_any_other_name_may_be_written_twice_even_in_the_run_folder(originals, tmp_path, monkeypatch, command):
    shutil.copytree(str(originals), str(tmp_path / "copy"))
    monkeypatch.chdir(tmp_path / "copy")
    assert [cli(*arguments(command, "r/result.json")).code for _ in range(2)] == [0, 0]
    assert "run folder keeps that name" in refusal(*arguments(command, "r/timeline-77.json"))


def steptrace(*words, **options):
    return start("-m", "steptrace", *words, **options)


@pytest.mark.parametrize("form", [[], ["--json"], ["--csv"]])
def test_a_full_or_closed_output_is_one_message_and_a_closed_pipe_is_none(form):
    command = ["summary", FIXTURES / "run_v1", *form]
    with open("/dev/full", "w") as full:
        assert finish(steptrace(*command, stdout=full), 2).err.startswith("steptrace: standard output cannot be")
    closed = finish(steptrace(*command, preexec_fn=lambda: os.close(1)), 2)
    assert closed.err == "steptrace: standard output is closed, so the result cannot be shown.\n"
    assert finish(steptrace(*command, stdout=closed_pipe())).err == ""


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return writing


def test_a_closed_pipe_does_not_change_a_gates_answer(tmp_path):
    for name, micros in (("fast", 1000), ("slow", 2000)):
        for step in range(1, 7):
            write_timeline(tmp_path / name / f"timeline-{step}.json", [(CPU, "a", "MatMul", 0, micros + step)])
    for later, code in (("fast", 0), ("slow", 1)):
        process = steptrace("diff", tmp_path / "fast", tmp_path / later, "--fail_over=10%", stdout=closed_pipe())
        assert finish(process, code).err == ""


def test_csv_passes_no_escape_to_a_terminal(tmp_path):
    path = write_timeline(tmp_path / "t", [(CPU, "a", "\x1b]0;title\x07\x9b2J", 0, 100)])
    assert "?]0;title??2J" in cli("summary", path, "--csv").out


def test_the_command_works_beside_a_module_with_a_standard_ones_name(tmp_path):
    for name in ("statistics", "difflib", "argparse", "json"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(9)")
    assert "Step 5 took" in finish(steptrace("summary", FIXTURES / "run_v1", cwd=str(tmp_path))).out
