"""Arms steptrace in a Python that has only just started: the command's own, a trial's, or a child's.

A child gets only a sampler until it imports TensorFlow. So this imports nothing that Python has not loaded by then.
"""

from __future__ import annotations

import _frozen_importlib as importing
import _frozen_importlib_external as importing_files
import os
import sys
from time import perf_counter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Optional


def arm(here: str) -> None:
    """`here` is this folder. The variables are those of `steptrace.launch.settings`."""
    descriptor, _, pid = os.environ.pop("STEPTRACE_SCRIBE", "").partition(" ")
    prefix, text = os.environ.get("STEPTRACE_PREFIX"), os.environ["STEPTRACE_RUN"]
    is_trial, is_first = not prefix, pid in ("0", str(os.getpid()))
    if is_trial:  # Its children are left alone.
        del os.environ["STEPTRACE_RUN"]
        theirs = os.environ.pop("PYTHONPATH").partition(os.pathsep)[2]
        os.environ.update({"PYTHONPATH": theirs} if theirs else {})
    try:
        if is_trial or prefix == sys.prefix or _has_steptrace():
            process = _Process(here, text)
            if is_trial or is_first:
                process.load(int(descriptor) if descriptor else None)
            else:
                process.follow()
            if not is_trial and hasattr(os, "register_at_fork"):
                os.register_at_fork(after_in_child=process.follow_a_fork)
    except Exception as error:
        _say_why_not(error)


def _has_steptrace() -> bool:
    return any(getattr(each, "find_spec", lambda *_: None)("steptrace", None) for each in sys.meta_path)


def _say_why_not(error: Exception) -> None:
    why = f"{type(error).__name__}: {error}"
    print(f"steptrace: nothing is recorded, as steptrace could not start ({why}). The script runs.", file=sys.stderr)


class _Process:
    def __init__(self, here: str, settings: str) -> None:
        self._home, self._settings = os.path.dirname(os.path.dirname(here)), settings
        users_folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        self._own_imports = __import__("own_imports").OwnImports([here, *filter(None, users_folders)])
        del sys.modules["own_imports"]
        sys.path[:] = [entry for entry in sys.path if entry != here]
        self._in_script: Any = None
        self._worker: Any = None
        sys.modules["steptrace"] = type(sys)("steptrace")  # The real one would load `typing`.
        self._package("steptrace.probe")
        self._workers = __import__("steptrace.probe.worker", fromlist=["Worker"])
        for name in [each for each in sys.modules if each.partition(".")[0] == "steptrace"]:
            del sys.modules[name]

    def load(self, descriptor: Optional[int] = None) -> None:
        began = perf_counter()
        with self._own_imports:
            if "steptrace" not in sys.modules:
                self._package("steptrace")
            self._in_script = __import__("steptrace.launch.in_script", fromlist=["arm"])
            self._in_script.arm(self._settings, began, self._own_imports, descriptor, self._worker)

    def follow(self) -> None:
        self._worker = self._workers.Worker()
        sys.meta_path.insert(0, self)

    def follow_a_fork(self) -> None:
        self._worker = self._workers.after_fork()
        try:
            if self._in_script:
                self._in_script.arm(self._settings, perf_counter(), self._own_imports, None, self._worker, is_fork=True)
        except Exception:  # It was forked in the middle of an import, as a library's helper is.
            return

    def find_spec(self, name: str, path: object = None, target: object = None) -> Optional[ModuleSpec]:
        if name != "tensorflow":
            return None
        sys.meta_path = [each for each in sys.meta_path if each is not self]
        try:
            self.load()
        except Exception as error:
            _say_why_not(error)
        return vars(importing)["_find_spec"](name, None)  # Anew, as there are more finders now.

    def _package(self, name: str) -> ModuleType:
        """By its path, as a checkout that is not installed is not on the script's own path."""
        file = os.path.join(self._home, *name.split(".")[1:], "__init__.py")
        spec = importing_files.spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = package = importing.module_from_spec(spec)
        spec.loader.exec_module(package)
        return package
