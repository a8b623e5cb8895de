"""Keeps steptrace's imports and the script's apart, where a file of the script's has a library's name.

It is loaded before the script, so it imports only what Python has loaded by then.
"""

import _frozen_importlib as importing
import _frozen_importlib_external as importing_files
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Dict, List, Optional, Sequence, Set

# Both sides must have the same copy of these, whichever it is.
_SHARED = (
    "steptrace",
    "tensorflow",
    "tensorboard",
    "keras",
    "tf_keras",
    "numpy",
    "google",
    "absl",
    "gin",
    "psutil",
    "copyreg",  # Pickling asks for it, on steptrace's thread, which must import nothing.
    "__main__",
)


class OwnImports:
    """A block in which libraries come first. What it loads is then hidden until somebody imports that very file."""

    def __init__(self, users_folders: "List[str]") -> None:
        theirs = set(map(os.path.abspath, users_folders))
        self._libraries = [entry for entry in sys.path if os.path.abspath(entry) not in theirs]
        self._hidden: "Dict[str, ModuleType]" = {}
        sys.meta_path.insert(0, self)

    def __enter__(self) -> None:
        self._scripts_path = sys.path[:]
        namesakes = {name for name in list(sys.modules) if "." not in name and self._is_namesake(name)}
        self._scripts_modules = _take(namesakes)
        self._before = set(sys.modules)
        for name in [each for each in self._hidden if each.partition(".")[0] not in self._before]:
            sys.modules[name] = self._hidden.pop(name)
        sys.path[:] = self._libraries + [entry for entry in sys.path if entry not in self._libraries]

    def __exit__(self, *error: object) -> None:
        loaded = {name for name in set(sys.modules) - self._before if "." not in name and not name.startswith(_SHARED)}
        self._hidden.update(_take({name for name in loaded if _file_of(name) and _file_of(name) == self._origin(name)}))
        sys.modules.update(self._scripts_modules)
        sys.path[:] = self._scripts_path

    def may_clash(self) -> bool:
        """Within the block: whether a folder of the script's has a module with a library's name."""
        folders = [each or "." for each in self._scripts_path if each not in self._libraries]
        names = {name.partition(".")[0] for each in filter(os.path.isdir, folders) for name in os.listdir(each)}
        return any(self._origin(name) for name in names if name and not name.startswith(_SHARED))

    def find_spec(
        self, name: str, path: "Optional[Sequence[str]]" = None, target: object = None
    ) -> "Optional[ModuleSpec]":
        ours = None if "." in name else self._hidden.get(name)
        found = ours and importing_files.PathFinder.find_spec(name)
        if not (ours and found and found.origin == ours.__file__):
            return None
        spec = importing.ModuleSpec(name, self, origin=found.origin, loader_state=ours.__spec__)
        spec.submodule_search_locations, spec.has_location = found.submodule_search_locations, True
        return spec

    def create_module(self, spec: "ModuleSpec") -> "ModuleType":
        return self._hidden[spec.name]

    def exec_module(self, module: "ModuleType") -> None:
        asked = module.__spec__
        assert asked
        module.__spec__ = asked.loader_state
        for name in [each for each in list(self._hidden) if each.partition(".")[0] == asked.name]:
            sys.modules[name] = self._hidden.pop(name)

    def _origin(self, name: str) -> "Optional[str]":
        found = importing_files.PathFinder.find_spec(name, self._libraries)
        return found.origin if found else None

    def _is_namesake(self, name: str) -> bool:
        file = _file_of(name)
        return bool(file) and not name.startswith(_SHARED) and self._origin(name) not in (None, file)


def _file_of(name: str) -> "Optional[str]":
    return getattr(sys.modules.get(name), "__dict__", {}).get("__file__")


def _take(packages: "Set[str]") -> "Dict[str, ModuleType]":
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}
