"""`profile` on Keras models, their files and concrete functions, against arithmetic."""

import pytest

import steptrace
from tests.support import cli_json, refusal
from tests.tf import eager
from tests.tf.eager import keras, tf

graph = eager.graph
CONV = (3 * 3 * 3 * 4 + 4, 6 * 6 * 4 * (2 * 3 * 3 * 3 + 1))  # Parameters, and FLOPs for one example.
DENSE = (144 * 10 + 10, 2 * 144 * 10 + 10)


def network():
    layers = [keras.layers.Conv2D(4, 3, name="conv"), keras.layers.Flatten(), keras.layers.Dense(10, name="fc")]
    return keras.Sequential([keras.Input([8, 8, 3]), *layers], name="net")


def layers_of(source, **inputs):
    root = steptrace.profile(source, options={"output": "none"}, **inputs).root
    nodes = {node.name: (node.params, node.float_ops) for node in root.walk()}
    return nodes["net/conv"], nodes["net/fc"], root.params


def expected(batch):
    return (CONV[0], CONV[1] * batch), (DENSE[0], DENSE[1] * batch), CONV[0] + DENSE[0]


def test_a_model_and_its_files_give_the_same_layers(tmp_path):
    model = network()
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "exported"), **{"verbose": False} if hasattr(keras, "ops") else {})
    for source in (model, tmp_path / "model.keras", tmp_path / "exported", tmp_path / "exported" / "saved_model.pb"):
        assert layers_of(source) == expected(1)
        assert layers_of(source, batch_size=5) == expected(5)
    assert "for one example" in cli_json("profile", tmp_path / "exported")["warnings"][0]
    assert layers_of(tf.saved_model.load(str(tmp_path / "exported")).signatures["serving_default"]) == expected(1)


def test_calls_are_followed_and_each_counts():
    inner = tf.function(network())
    outer = tf.function(lambda images: [inner(half) for half in tf.split(images, 2)])
    root = steptrace.profile(outer.get_concrete_function(tf.zeros([6, 8, 8, 3])), options={"output": "none"}).root
    assert (root.params, root.float_ops) == (CONV[0] + DENSE[0], 6 * (CONV[1] + DENSE[1]))


def test_a_later_output_of_an_op_inside_a_function_keeps_its_shape():
    inner = tf.function(lambda x: tf.cast(tf.math.top_k(x, 3).indices, tf.float32) @ tf.ones([3, 7]))
    function = tf.function(lambda x: inner(x)).get_concrete_function(tf.TensorSpec([None, 9]))
    root = steptrace.profile(function, options={"output": "none"}, batch_size=4).root
    assert next(node for node in root.walk() if node.name == "matmul").float_ops == 2 * 4 * 3 * 7


def test_what_cannot_be_profiled_says_what_to_pass(tmp_path):
    with pytest.raises(steptrace.InputError, match="get_concrete_function"):
        steptrace.profile(tf.function(lambda x: x))
    with pytest.raises(steptrace.InputError, match="does not know its inputs"):
        steptrace.profile(keras.Sequential([keras.layers.Dense(1)]))
    keras.Sequential([keras.Input([1]), keras.layers.Lambda(lambda x: x)]).save(tmp_path / "code.keras")
    assert "Keras cannot load it" in refusal("profile", tmp_path / "code.keras")
    tf.saved_model.save(tf.Module(), str(tmp_path / "bare"))
    assert "has no signature" in refusal("profile", tmp_path / "bare")
    file = tmp_path / "bare" / "saved_model.pb"
    file.write_bytes(file.read_bytes()[:-200])
    assert "cut off" in refusal("profile", tmp_path / "bare")
