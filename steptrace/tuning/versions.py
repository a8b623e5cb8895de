"""Another version of the user's program, as the files in which it differs from the working copy.

A trial lays them over its own view of the working copy. So both versions have the same paths and the same data.
"""

import filecmp
import os
import pathlib
import subprocess
from typing import List, Optional

from steptrace.errors import InputError
from steptrace.model.redaction import diff_without_literals
from steptrace.tuning.isolation import Files

_LEFT_OUT = (".git", "__pycache__")
_SUBMODULE = "160000"
_ABSENT = "000000"


def of(against: str, script: Optional[str], scratch: str) -> Files:
    """
    Args:
        against: a folder, or else a git revision.
        script: None for a module.
        scratch: an empty folder, which must last as long as the trials.
    """
    if os.path.isdir(against):
        return _of_a_folder(os.path.realpath(against), script)
    return _of_a_revision(against, script, scratch)


def diff_to_show(files: Files) -> List[str]:
    """A file that is not Python is only named."""
    lines = []
    for ours, theirs in sorted(files.items()):
        name = os.path.relpath(ours)
        if ours.endswith(".py"):
            lines += diff_without_literals(name, _source(theirs), _source(ours))
        else:
            lines.append(f"@@ {name} differs")
    return lines


def _source(path: Optional[str]) -> str:
    return pathlib.Path(path).read_text("utf-8-sig", "replace") if path and os.path.isfile(path) else ""


def _of_a_folder(other: str, script: Optional[str]) -> Files:
    """It stands for the nearest folder at or above the script's from which the same path leads to a script."""
    home = os.path.realpath(".")
    if script:
        path = pathlib.Path(script).resolve()
        homes = [str(folder) for folder in path.parents if os.path.exists(other / path.relative_to(folder))]
        if not homes:
            raise InputError(f"{other} has no {path.name}.")
        home = home if home in homes else homes[0]
    files: Files = {}
    for folder, folders, names in os.walk(other):
        folders[:] = [name for name in folders if name not in _LEFT_OUT and os.path.join(folder, name) != home]
        for theirs in (os.path.join(folder, name) for name in names):
            ours = os.path.join(home, os.path.relpath(theirs, other))
            if os.path.isfile(theirs) and not (os.path.isfile(ours) and _have_one_content(ours, theirs)):
                files[ours] = os.path.realpath(theirs)
    return files


def _have_one_content(ours: str, theirs: str) -> bool:
    return os.path.samefile(ours, theirs) or filecmp.cmp(ours, theirs, shallow=False)


def _of_a_revision(revision: str, script: Optional[str], scratch: str) -> Files:
    """Files that git does not track, such as data, are the same in both."""
    near = os.path.dirname(os.path.realpath(script)) if script else "."
    top = _git(
        near, ["rev-parse", "--show-toplevel"], f"{revision} is no folder, and the script is in no git repository"
    )
    top = top.rstrip("\n")
    why = f"{revision} is neither a folder nor a revision of {top}"
    tree = _git(top, ["rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}"], why).strip()
    if script:
        name = os.path.relpath(os.path.realpath(script), top)
        _git(top, ["cat-file", "-e", f"{tree}:{name}"], f"{revision} has no {name}")
    fields = _git(top, ["diff", "--raw", "-z", "--no-renames", "--no-relative", tree, "--"]).split("\0")
    modes = {name: change[1:7] for change, name in zip(fields[::2], fields[1::2])}
    for name in (name for name, mode in modes.items() if mode == _SUBMODULE):
        raise InputError(
            f"the submodule {name} differs from {revision}. Check that out elsewhere, and name its folder."
        )
    present = [name for name, mode in modes.items() if mode != _ABSENT]
    index, copy = os.path.join(scratch, "index"), os.path.join(scratch, "files", "")
    _git(top, ["read-tree", tree], index=index)  # Not the user's own index.
    _git(top, ["checkout-index", f"--prefix={copy}", "-z", "--stdin"], index=index, given="\0".join(present))
    return {os.path.join(top, name): copy + name if name in present else None for name in modes}


def _git(folder: str, arguments: List[str], why: str = "", index: str = "", given: str = "") -> str:
    variables = {**os.environ, "GIT_OPTIONAL_LOCKS": "0", **({"GIT_INDEX_FILE": index} if index else {})}
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments], input=os.fsencode(given), capture_output=True, env=variables
        )
    except FileNotFoundError:
        raise InputError(
            "git is not installed. Name a folder with the other version, as in --against=../old."
        ) from None
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise InputError(f"{why or 'git failed'} (git said: {said}).")
    return os.fsdecode(done.stdout)
