"""The program's process is its own: an import changes nothing, and what a hook changes is undone."""

import ast
import gc
import importlib.util
import json
import re
import threading
import time
import weakref

import pytest

import steptrace
from steptrace import internals
from steptrace.hooks import TraceHook, tracing
from steptrace.hooks.runtime import allowance
from steptrace.hooks.runtime.compat import tf
from steptrace.internals import Feature
from tests.support import ROOT, SCRIPTS, cli_json, manifest, python, steps_in
from tests.tf.graphs import global_step, oldest_and_newest_only, regression, train

CHANGES = """
import json, os, signal, sys, types, numpy, psutil, tensorflow.compat.v1 as tf
tf.Session(graph=tf.Graph()).close()
def state(modules):
    found = {"threads": psutil.Process().num_threads(), "children": psutil.Process().children()}
    found.update({number: signal.getsignal(number) for number in range(1, 32)})
    for module in modules:
        for name, value in list(vars(module).items()):
            is_own_class = isinstance(value, type) and vars(value).get("__module__") == module.__name__
            members = vars(value).items() if is_own_class else ()
            for key, each in [("", value), *members]:
                is_function = type(each) in (types.FunctionType, types.BuiltinFunctionType)
                if is_function or name in ("_active", "_profiler_lock"):
                    found[module.__name__, name, key] = id(each)
    return found
wanted = ("tensorflow.python.client", "tensorflow.python.eager", "tensorflow.python.training", "tensorflow.python.prof")
modules = [m for n, m in list(sys.modules.items()) if n.startswith(wanted) or n in ("os", "sys", "threading", "signal")]
tf.keras.layers.Dense
before = state(modules)
def changed():
    now = state(modules)
    return sorted(str(key) for key in before if now.get(key) != before[key])
import steptrace, steptrace.hooks, steptrace.keras
steps = [changed()]
with steptrace.attach(sys.argv[1]):
    steps.append(changed())
steps.append(changed())
steptrace.probe.owner.running().stop(is_exit=False)
while psutil.Process().num_threads() > before["threads"]:
    pass
print(json.dumps([*steps, changed()]))
"""


@oldest_and_newest_only
def test_an_import_changes_nothing_and_one_object_undoes_all_that_attaching_did(tmp_path):
    imported, attached, detached, stopped = json.loads(python("-c", CHANGES, tmp_path).out)
    assert (imported, detached, stopped) == ([], ["threads"], [])
    assert any("BaseSession" in each for each in attached)
    assert not [each for each in attached if "tensorflow" not in each and each != "threads"]


@pytest.mark.parametrize("hosts", ["polls", "gevent", "gevent hooks", "eventlet"])
@oldest_and_newest_only
def test_the_program_behaves_as_it_does_alone(tmp_path, hosts):
    host = hosts.split()[0]
    if host != "polls" and not importlib.util.find_spec(host):
        pytest.skip(f"needs {host}, which the newest environment has")
    launcher = [] if "hooks" in hosts else ["-m", "steptrace", "run"]
    done = python(*launcher, SCRIPTS / "guest.py", *hosts.split(), cwd=str(tmp_path))
    *seen, weight = done.out.splitlines()[0].split()
    assert (seen, done.out.splitlines()[1]) == ([str(host != "eventlet"), "{0.005}", "1"], "no children")
    assert float(weight) == pytest.approx(0.98**60)
    summary = cli_json("summary", tmp_path / "steptrace-run")
    assert (summary["job"]["state"], summary["loop"]["steps_run"], summary["steps"][0]["step"]) == ("finished", 60, 6)


def test_python_that_never_lets_the_interpreter_go_for_long_is_still_placed(tmp_path):
    def tally():
        began = time.perf_counter()
        while time.perf_counter() < began + 0.002:
            pass

    train_op = regression(global_step())[0]
    with tf.Session() as session, tracing(session, TraceHook(tmp_path, "10,40")):
        session.run(tf.global_variables_initializer())
        for _ in range(80):
            session.run(train_op)
            tally()
    assert "tally" in [part["name"] for part in cli_json("summary", tmp_path)["loop"]["parts"]]


def test_sampling_keeps_none_of_the_programs_objects_alive(tmp_path):
    """An iterator that is freed only at exit can hang TensorFlow there."""

    def work(batch):
        time.sleep(0.03)

    train_op, alive = regression(global_step())[0], weakref.WeakSet()
    gc.disable()
    try:
        with tf.Session() as session, tracing(session, TraceHook(tmp_path, [5])):
            session.run(tf.global_variables_initializer())
            for batch in (threading.Event() for _ in range(12)):
                alive.add(batch)
                session.run(train_op)
                work(batch)
        del batch
        assert len(alive) == 0
    finally:
        gc.enable()
    assert "work" in [part["name"] for part in cli_json("summary", tmp_path)["loop"]["parts"]]


@pytest.mark.parametrize("given", ["by the graph", "by a feed"])
def test_auto_leaves_out_a_trace_that_would_be_too_large_and_says_so_but_a_named_step_is_whole(tmp_path, given, caplog):
    rows = tf.placeholder(tf.float32, [2, 1500 if given == "by the graph" else None, 2])
    weights = tf.get_variable("weights", [2, 2], use_resource=True)
    outputs = tf.scan(lambda state, row: tf.tanh(state + row @ weights), tf.transpose(rows, [1, 0, 2]))
    train_op = tf.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_sum(outputs), global_step())
    feed = {rows: [[[0.1, 0.2]] * 1500] * 2}
    train([TraceHook(tmp_path, "auto")], train_op, 7, feed)
    assert (steps_in(tmp_path, "run_metadata"), caplog.text.count("auto left steps untraced")) == ([], 1)
    assert any("--steps=6" in each for each in cli_json("summary", tmp_path)["warnings"])
    if given == "by a feed":
        train([TraceHook(tmp_path / "short", "auto,7")], train_op, 7, {rows: [[[0.1, 0.2]] * 5] * 2})
        assert (steps_in(tmp_path / "short"), manifest(tmp_path / "short")["notes"]) == ([6, 7], [])


@pytest.mark.parametrize(
    ("limit", "most_passes", "is_traced"), [(20, None, True), (4000, None, False), (10**6, 20, True)]
)
def test_a_loop_that_counts_to_a_constant_is_traced_if_that_is_small(
    tmp_path, monkeypatch, limit, most_passes, is_traced
):
    monkeypatch.setattr(allowance, "LEAST_OP_SECS", 1e-12)  # So only the graph bounds the trace.
    weights = tf.get_variable("weights", [2, 2], use_resource=True)
    _, state = tf.while_loop(
        lambda count, _: count < limit,
        lambda count, state: (count + 1, tf.tanh(state @ weights)),
        (0, tf.ones([2, 2])),
        maximum_iterations=most_passes,
    )
    train([TraceHook(tmp_path, "auto")], tf.train.GradientDescentOptimizer(0.01).minimize(state, global_step()), 7)
    assert steps_in(tmp_path, "run_metadata") == [6] * is_traced


def test_a_missing_name_switches_its_feature_off_with_one_message_and_no_harm(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(internals.NAMES, "Session.call", internals.Name(Feature.FEEDS, ("tensorflow.python:gone",)))
    monkeypatch.setattr(internals, "_switched_off", set())
    with steptrace.attach(tmp_path, [5, 15]):
        train([], regression(global_step())[0], 20)
    said = "has no tensorflow.python.gone, so a session's feeds and fetches are not timed. The job goes on."
    assert (steps_in(tmp_path), caplog.text.count(said), len(caplog.records)) == ([5, 15], 1, 1)


def test_no_other_module_uses_a_private_name_that_is_not_listed():
    paths = [path for top in ("steptrace", "hooks", "models") for path in (ROOT / top).rglob("*.py")]
    texts = {path: path.read_text() for path in paths if path.name != "internals.py"}
    assert [path.name for path, text in texts.items() if re.search(r"(from|import) tensorflow\.python", text)] == []
    # These are the folders that meet TensorFlow's live objects.
    live = [text for path, text in texts.items() if re.search(r"hooks|models|graphs|tuning/\w+\.py|keras", str(path))]
    used = {
        node.attr
        for text in live
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in ("self", "sys", "os")
    }
    used |= {name for text in live for name in re.findall(r'attr\([\w.()]+, "(_[a-z]\w+)"', text)}
    own = set(re.findall(r"(?:self\.|def )(_[a-z]\w*)", "".join(texts.values())))
    listed = {name for names in internals.ATTRIBUTES.values() for name in names.split()}
    of_python = {"_replace", "_make", "_asdict", "_fields", "_steptrace_options", "_follows_steptrace"}
    assert sorted(name for name in used - own - listed - of_python if re.match("_[a-z]", name)) == []
