"""Edits to source text, with git and Python as the judges."""

import ast
import subprocess

import pytest

from steptrace.remedies.edits.edit import Edit
from steptrace.remedies.inspection import Calls, Function, Kind, Place
from steptrace.remedies.source import splices
from steptrace.remedies.source.changes import Later, loads
from steptrace.remedies.source.effects import Code
from steptrace.remedies.source.files import Project
from steptrace.remedies.source.patch import Patch
from steptrace.tuning.candidate import Candidate
from steptrace.tuning.settings import Settings


@pytest.fixture
def project(tmp_path, monkeypatch):
    def of(content, name="t.py"):
        (tmp_path / "work").mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / "work")
        (tmp_path / "work" / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Project([name])

    return of


def with_a_keyword(found):
    call = next(node for node in found.nodes if isinstance(node, ast.Call))
    return Patch([splices.set_keyword(call, "k", "2")])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("m.f()", "m.f(k=2)"),
        ("m.f(a, (b))  # )", "m.f(a, (b), k=2)  # )"),
        ("m.f(k=1, a=3)", "m.f(k=2, a=3)"),
        ("m.f('é', a,)", "m.f('é', a, k=2)"),
        ("m.f(a=1,\n    b=2)", "m.f(a=1,\n    b=2,\n    k=2)"),
        ("m.f(\n\ta,  # Why.\n)", "m.f(\n\ta,  # Why.\n\tk=2,\n)"),
        ("m.f(\r\n  a  # Why.\r\n)", "m.f(\r\n  a,\r\n  k=2  # Why.\r\n)"),
    ],
)
def test_a_keyword_is_laid_out_as_the_others_are(project, before, after):
    assert with_a_keyword(project(before)).contents() == {"t.py": after.encode()}


@pytest.mark.parametrize("in_a_repository", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.py", b"a = 1\r\nm.f(a)\r\n"),
        ("t.py", b"\xef\xbb\xbfm.f(a)\n\x0c\nb = 2"),
        ("my t\N{LATIN SMALL LETTER E WITH ACUTE}.py", b"# coding: latin-1\nb = '\xe9'; m.f(a)"),
    ],
    ids=["CRLF", "BOM and no last line break", "Latin-1 and a space"],
)
def test_git_applies_the_patch_from_the_folder_in_which_it_was_made(project, tmp_path, in_a_repository, name, content):
    patch = with_a_keyword(project(content, name))
    if in_a_repository:
        subprocess.run(["git", "init", "-q", str(tmp_path)], check=True)
    subprocess.run(["git", "apply"], input=patch.diff(), check=True, capture_output=True)
    assert (tmp_path / "work" / name).read_bytes() == content.replace(b"(a)", b"(a, k=2)") == patch.contents()[name]


def test_splices_that_overlap_or_break_the_syntax_do_not_fit(project):
    call = next(node for node in project("m.f()").nodes if isinstance(node, ast.Call))
    first, second = (splices.set_keyword(call, name, "1") for name in "ab")
    assert [Patch(made).fits for made in ([first], [first, second], [first, splices.replace(call, "0")])] == [
        True,
        False,
        False,
    ]


def test_a_settings_line_moves_with_the_patch(project):
    found = project("a = 1\nb = data.map(f)\n")
    edit = Edit("", Place("t.py", 1), 0, [splices.put_before(found.statement(Place("t.py", 1)), ["c = 3", "d = 4"])])
    candidate = Candidate(Settings(parallel_calls={"t.py:2": 4, "u.py:2": 4}), (edit,))
    assert candidate.applied.parallel_calls == {"t.py:4": 4, "u.py:2": 4}
    assert [candidate.patch.before(Place("t.py", line)) for line in (2, 4)] == [None, Place("t.py", 2)]


def test_calls_of_one_method_on_one_line_are_told_apart_by_their_order(project):
    found = project("d.map(first).batch(2).map(second)")
    calls = [found.call(Calls(Place("t.py", 1), "map", [], nth)) for nth in range(3)]
    assert [call and call.args[0].id for call in calls] == ["first", "second", None]


@pytest.mark.parametrize(
    ("change", "is_seen"),
    [
        ("print(rate, len(rate), rate[0] * 2, np.exp(rate))", False),
        ("copy = rate * 1; copy[0] = 2", False),
        ("shadows(rate)", False),
        ("scales(rate)", True),
        ("rate = 2", True),
        ("rate[0] = 2", True),
        ("rate *= 2", True),
        ("rate.fill(2)", True),
        ("np.random.shuffle(rate)", True),
        ("np.exp(other, out=rate)", True),
        ("view = rate[1:].reshape(-1); part = view; part[0] = 2", True),
        ("unknown(rate)", True),
        ("anneal()", True),
        ("config.rate = 2", True),
    ],
)
def test_a_value_that_the_loop_may_change_is_seen_to(project, change, is_seen):
    helpers = "def anneal():\n    global rate\n    rate = 2\ndef shadows(a):\n    rate = a\n"
    helpers += "def scales(a):\n    b = a[1:]\n    b *= 2\n"
    found = project(
        f"import numpy as np\n{helpers}anneal()\nrate[0] = 1\nfor _ in epochs:\n    x = rate + 1\n    {change}\n"
    )
    later, name = Later(found, [Place("t.py", 13)]), loads(found.statement(Place("t.py", 13)))[0]
    assert (later.rebinds(name) or later.alters("rate")) == is_seen


STEPPING = """{}
for epoch in range(20):
    net.optimizer.apply_gradients(net(rows))
    if epoch == 13:
        {}
"""


@pytest.mark.parametrize(
    ("call", "doubt"),
    [
        ("K.set_learning_phase(0)", "calls set_learning_phase later on"),
        ("set_epsilon(1e-3)", "calls set_epsilon later on"),
        ("net.compile('sgd', 'mse')", "reads net, which may change"),
        ("net.add(head)", "reads net, which may change"),
        ("same = net; same.pop()", "reads net, which may change"),
        ("net.set_weights(best)", ""),
        ("other.compile('sgd', 'mse')", ""),
    ],
)
def test_a_call_that_changes_keras_or_a_model_after_the_first_step_keeps_the_step_eager(project, call, doubt):
    def why_not(source):
        found, place = project(source), Place("t.py", 3)
        kinds = {name: [Kind.TENSORFLOW] for name in ("net", "net.optimizer", "net.optimizer.apply_gradients")}
        code = Code(found, [found.statement(place)], [], [Function(Place("t.py", 0), kinds=kinds, models=["net"])])
        return code.why_not_traceable(Later(found, [place]), [])

    late = why_not(STEPPING.format("", call))
    assert doubt in late and bool(late) == bool(doubt)
    assert why_not(STEPPING.format(call, "pass")) == ""
