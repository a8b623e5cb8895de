"""Notes which of the user's functions run, and what the names in them stand for."""

import abc
import ast
import builtins
import collections
import functools
import inspect
import math
import pathlib
import random
import sys
import threading
from types import CodeType, FrameType
from typing import Any, Dict, List, Optional, Set, Tuple

import numpy as np
import tensorflow.compat.v1 as tf

from steptrace.launch.inspecting.call_log import CallLog
from steptrace.remedies.inspection import Function, Kind, Place
from steptrace.remedies.source.files import dotted

_PURE = (
    "len zip range enumerate isinstance hasattr getattr sum min max abs list tuple dict int float bool str reversed "
)
_PURE += "sorted any all super map filter type round slice callable pow"
_NOT_PURE = ("load", "save", "fromfile", "genfromtxt", "memmap", "copyto", "put", "place", "fill")  # Of NumPy's.
_FRAMEWORKS = ("tensorflow", "keras", "tf_keras")
_KERAS_STEPS = ("train_step", "one_step_on_data", "run_step")
_USE_THEIR_ATTRIBUTES = ("__call__", "apply_gradients", "update_state")
_CONTAINERS = (list, tuple, dict, set, collections.deque)
_MISSING = object()


class _Watching(threading.local):
    before: Any = None  # The thread's own profiler.
    depth = 0  # Stretches may overlap without nesting.


class Functions:
    """It watches the thread that enters it."""

    def __init__(self, log: CallLog) -> None:
        self.attributes: Set[str] = set()
        self._log = log
        self._kinds_seen: Set[type] = set()
        self._functions: Dict[CodeType, Function] = {}
        self._callees: List[Tuple[List[Kind], CodeType]] = []
        self._thread = _Watching()

    @property
    def is_on(self) -> bool:
        return self._thread.depth > 0

    def __enter__(self) -> None:
        if not self._thread.depth:
            self._thread.before = sys.getprofile()
            sys.setprofile(self._on_event)
        self._thread.depth += 1

    def __exit__(self, *error: object) -> None:
        self._thread.depth -= 1
        if not self._thread.depth:
            sys.setprofile(self._thread.before)
        frame: Optional[FrameType] = sys._getframe(1)
        while frame:
            self._on_event(frame, "return", None)
            frame = frame.f_back

    def ran(self) -> List[Function]:
        for kinds, code in self._callees:
            kinds += [Kind.UNRUN] * (code not in self._functions and Kind.UNRUN not in kinds)
        return list(self._functions.values())

    def _on_event(self, frame: FrameType, event: str, _: object) -> None:
        if event != "return":
            return
        code = frame.f_code
        if self._log.path_of(code.co_filename):
            self._note(frame)
        elif code.co_name in _USE_THEIR_ATTRIBUTES and type(frame.f_locals.get("self")) not in self._kinds_seen:
            self._kinds_seen.add(type(frame.f_locals.get("self")))
            self.attributes.update(dir(frame.f_locals.get("self")))

    def _note(self, frame: FrameType) -> None:
        home, code = frame, frame.f_code
        while home.f_back and home.f_code.co_name.endswith(("comp>", "genexpr>")):
            home = home.f_back
        path = self._log.path_of(home.f_code.co_filename)
        if not path:  # A library has taken the items of a generator expression.
            return
        line = 0 if home.f_code.co_name == "<module>" else home.f_code.co_firstlineno
        function = self._functions.setdefault(home.f_code, Function(Place(path, line)))
        function.callers += [place for place in self._log.stack(home.f_back) if place not in function.callers]
        caller = home.f_back
        while caller and (caller.f_code.co_name not in _KERAS_STEPS or self._log.path_of(caller.f_code.co_filename)):
            caller = caller.f_back
        function.is_in_a_keras_step |= caller is not None
        own = {*code.co_names, *code.co_varnames, *code.co_freevars, *code.co_cellvars}
        variables = collections.ChainMap(dict(frame.f_locals), frame.f_globals, vars(builtins))
        for name in _dotted_names(code.co_filename):
            root, *attributes = name.split(".")
            if root in variables and own.issuperset([root, *attributes]):
                kinds = function.kinds.setdefault(name, [])
                try:
                    kind = self._kind_at(variables[root], name, function)
                except Exception:  # A proxy may refuse to be looked at, and that must not reach the script.
                    kind = Kind.OBJECT
                kinds += [kind] * (kind not in kinds)

    def _kind_at(self, value: Any, path: str, function: Function) -> Kind:
        """It runs no property."""
        for name in path.split(".")[1:]:
            if isinstance(value, _CONTAINERS):
                return _kind_of(value)
            found = getattr(value, name, None) if inspect.ismodule(value) else inspect.getattr_static(value, name, None)
            if not (inspect.ismodule(value) or name in getattr(value, "__dict__", ()) or self._users_code(found)):
                return _kind_of(value)
            value = found
        code = self._users_code(value)
        self._callees += [(function.kinds[path], code)] if code else []
        function.models += [path] * (_is_a_model(value) and path not in function.models)
        return Kind.USERS if code else self._kind_by_its_owner(value)

    def _kind_by_its_owner(self, value: Any) -> Kind:
        kind = _kind_of(value)
        if kind != Kind.OBJECT or inspect.ismodule(value):
            return kind
        classes = (value if inspect.isclass(value) else type(value)).__mro__
        homes = {base.__module__ for base in classes if base not in (object, abc.ABC)}
        files = [getattr(sys.modules.get(home), "__file__", None) for home in homes]
        return kind if all(file and self._log.path_of(file) for file in files) else Kind.FOREIGN

    def _users_code(self, value: Any) -> Optional[CodeType]:
        """That would run if it were called."""
        if not (callable(value) or isinstance(value, (property, classmethod, staticmethod))):
            return None
        names = ["__init__"] if inspect.isclass(value) else ["fget", "__func__", "func", "__call__", "call"]
        for function in [value, *(inspect.getattr_static(value, name, None) for name in names), _bound(value)]:
            if inspect.isfunction(function) and self._log.path_of(function.__code__.co_filename):
                return function.__code__
        return None


def _is_a_model(value: Any) -> bool:
    return any(kind.__name__ == "Model" and "keras" in kind.__module__ for kind in type(value).__mro__)


def _bound(value: Any) -> Any:
    return value.__func__ if isinstance(value, (staticmethod, classmethod)) or inspect.ismethod(value) else None


@functools.lru_cache(None)
def _dotted_names(file: str) -> Set[str]:
    return set(filter(None, map(dotted, ast.walk(ast.parse(pathlib.Path(file).read_bytes())))))


def _kind_of(value: Any) -> Kind:
    owner = value.__self__ if inspect.ismethod(value) or inspect.isbuiltin(value) else value
    classes = (owner if inspect.isclass(owner) else type(owner)).__mro__
    modules = [kind.__module__ for kind in classes] + [str(getattr(value, "__module__", "")) * inspect.isroutine(value)]
    packages = {module.partition(".")[0] for module in modules}
    if isinstance(value, (np.ndarray, np.generic)):
        return Kind.CAST_ARRAY if value.dtype in (np.float64, np.bool_) else Kind.ARRAY
    if isinstance(value, tf.Tensor) and not isinstance(value, tf.Variable):
        return Kind.TENSOR
    if isinstance(value, (type(None), int, float, str, bytes)):
        return Kind.IMMUTABLE
    if isinstance(value, _CONTAINERS):
        items = list(value.values() if isinstance(value, dict) else value)[:100]
        are_tensors = items and {Kind.TENSOR, Kind.ARRAY, Kind.CAST_ARRAY, Kind.TENSORS}.issuperset(
            map(_kind_of, items)
        )
        return Kind.TENSORS if are_tensors else Kind.CONTAINER
    if isinstance(owner, random.Random) or any(module.startswith("numpy.random") for module in modules):
        return Kind.RANDOM
    if packages.intersection(_FRAMEWORKS):
        return Kind.TENSORFLOW
    name = getattr(value, "__name__", "") if inspect.isroutine(value) or inspect.isclass(value) else ""
    is_a_builtin = getattr(builtins, name, _MISSING) is value and (name in _PURE.split() or name.endswith("Error"))
    if is_a_builtin or owner is math or ("numpy" in packages and callable(value) and not name.startswith(_NOT_PURE)):
        return Kind.PURE
    return Kind.LIBRARY if name and (owner is value or inspect.ismodule(owner)) else Kind.OBJECT
