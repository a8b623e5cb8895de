"""What this process knows of its source files: whose each is, its name, and its lines."""

import functools
import linecache
import os
import re
import site
import sys
import sysconfig
from typing import Dict, List, Tuple

import steptrace
from steptrace.formats import generated_code
from steptrace.model import frames
from steptrace.model.frames import Frame, Origin
from steptrace.model.redaction import without_literals

_named: Dict[str, str] = {}  # A file keeps its first name, so that all that a job writes agrees.
sent_from: Dict[Tuple[str, str], str] = {}  # The real files of functions that came pickled, by their file and name.


def frame_at(file: str, line: int, function: str) -> Frame:
    file = sent_from.get((file, function), file)
    generated = generated_code.lines_of(file)
    if generated is not None:
        file, line, written_in = generated.get(line, (generated_code.NO_FILE, 0, None))
        function = written_in or function
    path, origin = locate(file)
    path = portable(path)
    may_be_the_program = origin == Origin.INSTALLED and _is_program_installed() and not path.startswith(frames.POOLS)
    if not (origin == Origin.USER or (may_be_the_program and not _is_pythons(file))):
        return Frame(path, line, function, "", origin)
    lines = lines_of(file)
    return Frame(path, line, function, lines[line - 1] if 0 < line <= len(lines) else "", origin, name_of(file))


def portable(path: str) -> str:
    """From the project's folder on, or else with "~" for the home folder, whose name is no business of a profile's."""
    for folder in _project_folders() if os.path.isabs(path) else ():
        if (path + os.sep).startswith(folder + os.sep):
            return os.path.relpath(path, folder).replace(os.sep, "/")
    return "/".join(frames.path_parts(path))


@functools.lru_cache(1)
def _project_folders() -> List[str]:
    """The one that the job was in when it was first asked, and its script's. Neither may be above the home folder."""
    home = os.path.expanduser("~")
    folders = map(os.path.abspath, filter(os.path.isdir, [os.curdir, _script_folder()]))
    return [each for each in folders if not home.startswith(os.path.join(each, ""))]


def with_portable_paths(text: str) -> str:
    """For text that may name the home folder."""
    home = os.path.expanduser("~").rstrip(os.sep)
    return re.sub(rf"{re.escape(home)}(?![\w.-])[^\s'\"]*", lambda path: portable(path[0]), text) if home else text


@functools.lru_cache(maxsize=256)
def lines_of(file: str) -> List[str]:
    return without_literals(linecache.getlines(file))


def name_of(file: str) -> str:
    """Its base name, or more where the program has another file of that name."""
    if file not in _named:
        base, origin = os.path.basename(file), locate(file)[1]
        loaded = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        beside_script = filter(os.path.isfile, [os.path.join(_script_folder(), base)])
        known = [each for each in (*loaded, *_named, *beside_script) if isinstance(each, str) and each.endswith(base)]
        places = {os.path.realpath(each): locate(each) for each in [*known, file]}  # One file may have two paths.
        name = frames.short_name(locate(file)[0], [path for path, whose in places.values() if whose == origin])
        is_taken = any(each == name and locate(other) != locate(file) for other, each in list(_named.items()))
        _named[file] = "/".join(frames.path_parts(locate(file)[0])[-name.count("/") - 2 :]) if is_taken else name
    return _named[file]


@functools.lru_cache(maxsize=4096)
def locate(file: str) -> Tuple[str, Origin]:
    """The path to keep, and whose the file is, going by where packages are really installed."""
    for written_in, *_ in (generated_code.lines_of(file) or {}).values():
        return locate(written_in)
    if file.startswith("<"):
        return file, Origin.FRAMEWORK if frames.has_no_file(file) else Origin.USER
    path = os.path.abspath(file if os.path.exists(file) else os.path.join(_script_folder(), os.path.basename(file)))
    path = file if os.path.isabs(file) else path
    for folder, prefix in _libraries():
        if path.startswith(folder + os.sep):
            inside = prefix + path[len(folder) + 1 :].replace(os.sep, "/")
            return inside, frames.origin_in_a_library(inside)
    return path, Origin.USER


def _libraries() -> List[Tuple[str, str]]:
    """Folders, the innermost first, each with the name of the package that it is, if it is just one."""
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")] + [os.path.dirname(os.__file__)]
    folders += [*getattr(site, "getsitepackages", list)(), getattr(site, "USER_SITE", None) or ""]
    folders += [each for each in sys.path if each and each != _script_folder() and _holds_installs(each)]
    found = {(os.path.abspath(folder), "") for folder in folders if folder}
    # One that runs from its own checkout or from Bazel. A package of the user's may have such a name, but no version.
    for name in ("steptrace", *frames.FRAMEWORKS):
        module = vars(sys.modules.get(name) or steptrace)
        if module.get("__name__") == name and module.get("__file__") and "__version__" in module:
            found.add((os.path.dirname(os.path.abspath(module["__file__"])), f"{name}/"))
    return sorted(found, key=lambda each: -len(each[0]))


@functools.lru_cache(maxsize=256)
def _holds_installs(folder: str) -> bool:
    """As after `pip install --target`."""
    is_readable = os.path.isdir(folder) and os.access(folder, os.R_OK)
    return is_readable and any(name.endswith(".dist-info") for name in os.listdir(folder))


def _is_pythons(file: str) -> bool:
    return os.path.join(os.path.dirname(os.__file__), *locate(file)[0].split("/")) == os.path.abspath(file)


def _main_file() -> str:
    return str(getattr(sys.modules.get("__main__"), "__file__", None) or "")


def _script_folder() -> str:
    """Python puts it first on the path. It stays right if the script changes its own directory."""
    main = os.path.basename(_main_file())
    return next((each for each in sys.path if main and each and os.path.isfile(os.path.join(each, main))), "")


def _is_program_installed() -> bool:
    main = _main_file()
    return bool(main) and (locate(main)[1] != Origin.USER or os.path.dirname(main) == sysconfig.get_path("scripts"))
