import pytest

from steptrace.hooks.runtime.compat import tf

tf.logging.set_verbosity(tf.logging.ERROR)


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as fresh:
        yield fresh
