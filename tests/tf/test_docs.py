"""Every command and snippet in the README and docs runs as written, and the reference is whole."""

import functools
import inspect
import itertools
import json
import os
import pathlib
import re
import shlex
import shutil
import subprocess
import sys
from unittest import mock

import pytest

import steptrace
import steptrace.hooks
from steptrace.cli import tune
from steptrace.cli.main import COMMANDS, main
from steptrace.hooks import TraceHook
from steptrace.hooks.runtime.compat import HAS_EAGER_ADAPTERS, tf
from steptrace.planning.hardware import load_cluster
from steptrace.tuning.searching.search import Tuner
from tests import surface
from tests.support import FIXTURES, ROOT, cli, cli_json, manifest, python
from tests.tf.graphs import global_step, needs_tf1, reference_only, regression, train
from tests.tf.test_steps import batches, estimator
from tests.victim import HAS_NAMESPACES

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("**/*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```", re.DOTALL | re.MULTILINE)
TRAIN = """
import tensorflow as tf
loss = tf.reduce_sum(tf.matmul(tf.random.normal([4, 8]), tf.get_variable("weights", [8, 8])))
train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
with tf.train.MonitoredTrainingSession() as session:
    for _ in range(100):
        session.run(train_op)
"""
SHORTER = {
    "place": ["--most_tries=20"],
    "steptrace.models.mnist": ["--batch_size=2"],
    "steptrace.models.cifar10": ["--max_steps=5", "--data_dir=synthetic", "--batch_size=2"],
}


WRITTEN = {
    "README": "report.html run/timeline-30.json run/run_metadata-99.pb",
    "memory": "sized/run_metadata-30.pb",
    "other-traces": "merged.json ops.csv report.html",
    "planning": "inception.meta placed.meta placed/timeline-30.json",
    "profiling": "profile.pb.gz profiled/timeline-5.json",
    "regressions": "before/timeline-30.json after/timeline-30.json diff.html",
    "report": "report.html",
    "slow-job": "run/timeline-30.json stalls/timeline-50.json",
    "tracing": "run/earlier-*/cost_graph-99.json run/timeline-99.json launched/steptrace-children/*/*/timeline-6.json",
    "trainers": "mnist/trace/timeline-99.json mnist/model.ckpt-100.index",
    "verifying": "old/train.py",
    "tuning": "tuned.trials.json",
}


def has_examples(page):
    blocks = BLOCK.findall(page.read_text())
    return any(language in ("sh", "python", "json") and not text.startswith("./dev") for language, _, text in blocks)


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    if program in ("cp", "mkdir"):
        subprocess.check_call([program, *arguments])
    elif program == "python":
        print(python(*arguments, *SHORTER.get(arguments[1], ())).out)
    elif arguments[0] == "run":
        print(*python("-m", program, *arguments)[1:])
    elif arguments[0] == "tune":  # Its budget is spent once it has its profile. test_tune.py has whole searches.
        clock = itertools.chain([0], itertools.repeat(1e6))
        with mock.patch.object(tune, "Tuner", functools.partial(Tuner, clock=clock.__next__)):
            assert main(["tune", *["--allow=side_effects"] * (not HAS_NAMESPACES), *arguments[1:]]) == 0, line
        pathlib.Path("tuned.gin").write_text("tuned.prefetch = 2\n")  # For the lines that use what it would have found.
    elif arguments[0] == "verify":  # With a budget that leaves no time for timing, which test_verification.py has.
        assert not HAS_NAMESPACES or main(["verify", "--budget=1", *arguments[1:]]) == 0, line
    else:
        assert main([*arguments, *SHORTER.get(arguments[0], ())]) == 0, line


def run_snippet(code):
    with tf.Graph().as_default():
        model = estimator("model")
        exec(
            code,
            {
                "tf": tf,
                "train_op": regression(global_step())[0],
                "estimator": model,
                "input_fn": lambda: batches().take(99),
            },
        )


def apply_diff(script, diff):
    lines = diff.splitlines()
    for old, new in zip(lines[::2], lines[1::2]):
        assert old[1:] in script.read_text()
        script.write_text(script.read_text().replace(old[1:], new[1:]))


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    """Does what a page says, in order, in an empty folder, and returns what that printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(str(tmp_path))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)

    def page_followed(page):
        for language, name, text in BLOCK.findall(page.read_text()):
            if name:
                (tmp_path / name).write_text(text)
            elif language == "sh":
                for line in text.splitlines():
                    if not line.startswith("./dev"):
                        run_command(line)
            elif language == "python":
                run_snippet(text)
            elif language == "diff":
                apply_diff(tmp_path / "train.py", text)
            elif language == "json":
                assert len(load_cluster(json.loads(text)).devices) == 6
        return capsys.readouterr().out

    return page_followed


@reference_only
def test_the_tutorial_finds_what_it_shows_and_its_fixes_work(tmp_path, follow):
    shutil.copy(str(DOCS / "tutorial" / "train.py"), str(tmp_path))
    page = DOCS / "tutorial.md"
    printed = follow(page)
    titles, lines = (
        set(re.findall(pattern, page.read_text(), re.M)) for pattern in (r"^\d\. (.*) \(saves", r"Where: \S+")
    )
    assert (len(titles), len(lines)) == (2, 2)
    printed += cli("advise", "run", "--job=1").out  # The verdict has three findings, and the other tests add some.
    assert [text for text in titles | lines if text not in printed] == []
    assert cli_json("diff", "run")["step_time"]["direction"] == "faster"


@needs_tf1("the guide uses the names of TensorFlow 1")
def test_the_hook_from_the_guide_works_in_each_of_the_four_loops(tmp_path, follow):
    (tmp_path / "train.py").write_text(TRAIN)
    printed = follow(DOCS / "guides" / "writing-a-hook.md")
    steps = [
        [int(step) for step in re.findall(r"step (\d+): \S+ took", each)] for each in printed.split("no more traces")
    ]
    assert steps == [[10, 50], [10], [10], [10, 50, 100], []]


@pytest.mark.skipif(not HAS_EAGER_ADAPTERS, reason="it needs TensorFlow 2.4 or later")
def test_the_keras_guide_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, name, text in BLOCK.findall((DOCS / "guides" / "keras.md").read_text()):
        if name:
            (tmp_path / name).write_text(text)
        for line in text.splitlines() if language == "sh" else ():
            python("-m", *shlex.split(line))
        if language == "python" and not name:
            python("-c", text)
    assert [steptrace.load(each).steps for each in ("fit-run", "resumed")] == [[1, 99], [200, 250]]


@needs_tf1("the examples use the names of TensorFlow 1")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if has_examples(page) and page.stem not in ("tutorial", "writing-a-hook", "keras")],
    ids=lambda page: page.stem,
)
def test_examples_run_and_write_what_the_page_says(tmp_path, follow, page, caplog):
    (tmp_path / "train.py").write_text(TRAIN)
    train([TraceHook(tmp_path / "run")], regression(global_step())[0], 99)
    printed = follow(page)
    # A hook that fails lets the program go on, so a page's running to its end proves little.
    assert re.findall(r"steptrace: .*(?:failed|switched off|could not|fault).*", printed + caplog.text) == []
    for path in tmp_path.rglob("manifest.json"):
        assert (path.parent.name, manifest(path.parent)["failures"]) == (path.parent.name, [])
    assert [name for name in WRITTEN[page.stem].split() if not list(tmp_path.glob(name))] == []


@reference_only
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        if "://" in target:
            continue
        linked = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else []
        assert linked.exists()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def unmentioned(page, words):
    text = (DOCS / "reference" / page).read_text()
    return sorted(word for word in set(words) if not re.search(rf"(?<![\w-]){re.escape(word)}\b", text))


def test_the_reference_has_every_public_name_argument_and_flag():
    names = [(module, name) for module in (steptrace, steptrace.hooks) for name in module.__all__]
    things = [getattr(module, name) for module, name in names if not name.endswith(("Error", "__"))]
    arguments = [parameter for thing in things for parameter in inspect.signature(thing).parameters]
    members = [name for kind in (steptrace.Run, steptrace.hooks.Trigger) for name in vars(kind) if name[0] != "_"]
    assert unmentioned("python.md", [name for _, name in names] + arguments + members) == []
    flags = [flag for command in COMMANDS for flag in surface.command_flags(command) if flag.startswith("--")]
    assert unmentioned("commands.md", [*COMMANDS, *flags]) == ["--help"]
    own = {name: each for name, each in surface.gin_names().items() if ".models." in name}
    words = [
        word for name, each in own.items() for word in [name.rpartition(".")[2], *each * ("Optimizer" not in name)]
    ]
    released = json.loads((FIXTURES / "surface-0.1.0.json").read_text())["models"]
    assert unmentioned("trainers.md", words + [f"--{flag}" for each in released.values() for flag in each]) == []


@reference_only
@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: steptrace {command}" in capsys.readouterr().out
