"""Every command and snippet in the README and docs runs as written."""

import json
import re
import shlex

import pytest

from steptrace.cli.main import COMMANDS, main
from steptrace.hooks.runtime.compat import tf
from steptrace.planning.hardware import load_cluster
from tests.support import ROOT, python, steps_in
from tests.tf.graphs import global_step, reference_only, regression
from tests.tf.test_steps import batches, estimator

pytestmark = reference_only
PAGES = ["README.md", "docs/hooks.md", "docs/configs.md", "docs/traces.md", "docs/profile.md", "docs/planning.md"]
TRAIN = """
import tensorflow as tf
loss = tf.reduce_sum(tf.matmul(tf.random.normal([4, 8]), tf.get_variable("weights", [8, 8])))
train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
with tf.train.MonitoredTrainingSession() as session:
    for _ in range(100):
        session.run(train_op)
"""
SHORTER = {
    "steptrace.models.mnist": ["--batch_size=2"],
    "steptrace.models.cifar10": ["--max_steps=5", "--data_dir=synthetic"],
}


def blocks(language):
    return [
        block
        for page in PAGES
        for block in re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    ]


def test_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(TRAIN)
    commands = [
        shlex.split(line) for block in blocks("sh") for line in block.splitlines() if not line.startswith("./dev")
    ]
    assert len(commands) > 20
    for program, *arguments in commands:
        if program == "python":
            python(*arguments, *SHORTER.get(arguments[1], ()))
        elif arguments[0] == "run":
            python("-m", program, *arguments)
        else:
            assert main(arguments) == 0, arguments


def test_snippets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for snippet in blocks("python"):
        with tf.Graph().as_default():
            exec(
                snippet,
                {
                    "tf": tf,
                    "train_op": regression(global_step())[0],
                    "estimator": estimator("model"),
                    "input_fn": lambda: batches().take(99),
                },
            )
    assert steps_in(tmp_path / "run") == [1, 99]
    assert [len(load_cluster(json.loads(block)).devices) for block in blocks("json")] == [6]


@pytest.mark.parametrize("command", COMMANDS)
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"usage: steptrace {command}" in capsys.readouterr().out
