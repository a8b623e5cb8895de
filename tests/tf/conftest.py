import pytest

from steptrace.capture.budget import Budget
from steptrace.probe import owner

tf = pytest.importorskip("tensorflow", reason="tests/tf needs TensorFlow").compat.v1
tf.logging.set_verbosity(tf.logging.ERROR)


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as fresh:
        yield fresh


@pytest.fixture(autouse=True)
def whole_budget():
    """The tests of one process are one job to steptrace, so each would have what the earlier ones left."""
    probe = owner.running()
    if probe:
        probe.budget = Budget()
