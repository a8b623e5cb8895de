"""`steptrace.ProfileContext`, with the code that tfprof's documentation gives for its own."""

import numpy as np
import pytest

import steptrace
from steptrace.hooks.runtime.compat import tf
from tests.support import steps_in


def product():
    return tf.placeholder_with_default(np.ones([8, 4], "f"), [8, 4]) @ tf.get_variable("kernel", [4, 2])


def test_every_call_counts_from_zero_and_views_are_taken_on_the_way(tmp_path):
    result = product()
    options = {**tf.profiler.ProfileOptionBuilder.float_operation(), "output": "none"}
    with steptrace.ProfileContext(tmp_path, trace_steps=range(2, 5, 2), dump_steps=[50]) as context:
        context.add_auto_profiling("op", options, [5])
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for step in range(1, 8):
                session.run(tf.math.lgamma(result) if step == 4 else result)
    steps = steptrace.load(tmp_path).summary().steps
    assert {step.step: any("Lgamma" in op.type for op in step.op_types) for step in steps} == {
        2: False,
        4: True,
        5: False,
    }
    assert context.get_profiles("op")[5].root.float_ops >= 2 * 8 * 4 * 2
    with pytest.raises(ValueError, match="add_auto_profiling"):
        context.get_profiles("scope")


def test_steps_can_be_traced_profiled_and_dumped_by_hand(tmp_path):
    result = product()
    with steptrace.ProfileContext(tmp_path, trace_steps=[], dump_steps=[]) as context, tf.Session() as session:
        session.run(tf.global_variables_initializer())
        context.trace_next_step()
        context.dump_next_step()
        session.run(result)
        assert context.profiler.profile_name_scope({"output": "none"}).root.params == 8
        context.trace_next_step()
        session.run(result)
        assert context.profiler.profile_operations({"output": "none"}).steps == [1, 2]
    assert steps_in(tmp_path) == [1]


def test_by_default_each_new_set_of_fetches_is_traced_after_the_warm_up(tmp_path):
    result = product()
    for enabled in (False, True):
        with steptrace.ProfileContext(tmp_path / str(enabled), enabled=enabled), tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for step in range(1, 20):
                session.run([result, result.op] if step == 15 else result)
    assert steps_in(tmp_path / "True") == [11, 15]
    assert not (tmp_path / "False").exists()
