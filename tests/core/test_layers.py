"""The tree of layers, on a step whose figures can be added up by hand."""

import pytest

from steptrace.analysis.digest import layers
from tests.support import CPU, FIXTURES, cli, cli_json, write_timeline

OPS = [
    ("net/block/dense/kernel", "VariableV2", 1),
    ("net/block/dense/kernel/read", "Identity", 2),
    ("net/block/dense/dense/MatMul", "MatMul", 100),
    ("gradients/net/block/dense/MatMul_grad/MatMul_1", "MatMul", 200),
    ("gradient_tape/net/block/dense/MatMul/MatMul_1", "MatMul", 400),
    ("Adam/update_net/block/dense/kernel/ApplyAdam", "ApplyAdam", 50),
    ("net/head/Relu", "Relu", 30),
    ("net/next", "IteratorGetNext", 5000),
]


@pytest.fixture
def trace(tmp_path):
    return write_timeline(tmp_path / "t", [(CPU, *op[:2], 10_000 * n, op[2]) for n, op in enumerate(OPS)])


def flat(node, keys=("forward_us", "backward_us", "update_us", "micros")):
    own = {node["name"].replace("_TFProfRoot", ""): tuple(node[key] for key in keys)}
    return {**own, **{name: figures for child in node["children"] for name, figures in flat(child, keys).items()}}


def test_gradients_and_updates_count_for_their_layer_and_waits_for_none(trace):
    dense = (103, 600, 50, 753)
    expected = {"net/block/dense": dense, "net/block": dense, "net/head": (30, 0, 0, 30), "net": (133, 600, 50, 783)}
    assert flat(cli_json("summary", trace)["layers"]) == {**expected, "": expected["net"]}
    assert flat(cli_json("profile", trace, "--view=layer")["root"]) == {**expected, "": expected["net"]}
    assert "  block/dense" in cli("summary", trace, "--all").out


def test_summary_and_profile_give_a_layer_the_same_sizes():
    ours = flat(cli_json("summary", FIXTURES / "run_v1")["layers"], ("params", "float_ops", "bytes"))
    root = cli_json("profile", FIXTURES / "run_v1", "--view=layer", "--step=5")["root"]
    assert ours[""] == flat(root, ("params", "float_ops", "requested_bytes"))[""]
    assert ours[""][0] == 64 * 64


def test_a_huge_steps_smaller_ops_are_one_entry_and_still_add_up(trace, monkeypatch):
    monkeypatch.setattr(layers, "MOST_OPS", 20)
    many = write_timeline(trace, [(CPU, f"layer{n}/Add", "Add", 1000 * n, n) for n in range(100)])
    found = {name: times[3] for name, times in flat(cli_json("summary", many)["layers"]).items()}
    assert found == {"": 4950, "layer99": 99, "layer98": 98, layers.SMALLER_OPS: 4950 - 197}


def test_diff_lists_no_layer_that_is_a_speck_of_the_step(tmp_path):
    for name, micros in (("before", 5), ("after", 15)):
        for step in range(10, 15):
            events = [(CPU, "product", "MatMul", 0, 9000), (CPU, "speck/add", "Add", 9000, micros)]
            write_timeline(tmp_path / name / f"timeline-{step}.json", events)
    assert cli_json("diff", tmp_path / "before", tmp_path / "after")["layers"] == []
