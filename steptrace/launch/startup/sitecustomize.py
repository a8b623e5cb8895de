"""Runs first in every Python that `steptrace run` starts, however indirectly. So Python 2 must be able to run it."""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _start():  # type: () -> None
    if sys.version_info >= (3, 7) and "STEPTRACE_RUN" in os.environ:
        __import__("arming").arm(_HERE)
        del sys.modules["arming"]
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")  # The one that this file stood in front of.
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    _start()
