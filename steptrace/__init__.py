"""Profiles graph-mode TensorFlow training. Importing this package loads neither TensorFlow nor numpy."""

import importlib
from typing import TYPE_CHECKING, Any, List

from steptrace.errors import FolderError, InputError, SteptraceError
from steptrace.version import __version__

if TYPE_CHECKING:
    from steptrace.api import Run, load

_HOMES = {
    "Run": "api",
    "load": "api",
}
__all__ = ["FolderError", "InputError", "Run", "SteptraceError", "__version__", "load"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'steptrace' has no attribute {name!r}")
    return getattr(importlib.import_module(f"steptrace.{_HOMES[name]}"), name)


def __dir__() -> List[str]:
    return __all__
