"""Builds a root folder that shows the real files, and keeps every change to itself.

Without privileges, Linux will not lay an overlay over a folder that has a mount anywhere below it. So such a folder is
made anew, entry by entry, and each folder below it that is free of mounts gets an overlay of its own.
"""

import contextlib
import fnmatch
import itertools
import os
import pathlib
import re
import shutil
import stat
from typing import Iterator, List, Sequence, Set

from steptrace.tuning.isolation import linux

_COPIED_BYTES = 16 << 20  # A larger file that no overlay can cover is shown read-only.
_MOST_SEARCHED = 2000  # Entries below each place.


class PrivateRoot:
    """Call it in a new mount namespace, from the first process of a new pid namespace.

    Args:
        folder: for the changes. It is empty.
        places: where the script is likely to write.
    """

    def __init__(self, folder: str, places: Sequence[str]) -> None:
        self._folder, self._root = folder, os.path.join(folder, "root")
        self._numbers = itertools.count()
        self._mounts = _mount_points()
        self._places = [os.path.realpath(place) for place in places if os.path.exists(place)]
        self._others = sorted(set(_owned_by_others(self._places)))

    def enter(self, shared: str) -> None:
        """`shared` is a folder that stays real."""
        cwd = os.getcwd()
        linux.mount("none", "/", flags=linux.RECURSIVE | linux.PRIVATE)
        try:
            self._check_storage()
        except OSError:  # It is on NFS, or is itself an overlay, as in a container.
            linux.mount("tmpfs", self._folder, "tmpfs")
            self._check_storage()
        os.mkdir(self._root)
        linux.mount(self._root, self._root, flags=linux.BIND)
        self._show("/")
        # This fails where part of the real one is covered, and no trial can do without it.
        linux.mount("proc", self._root + "/proc", "proc")
        for name in filter(os.path.exists, ("/proc/sys", "/proc/sysrq-trigger")):
            linux.mount(self._root + name, self._root + name, flags=linux.BIND)
            linux.make_read_only(self._root + name)
        linux.mount("tmpfs", self._root + self._folder, "tmpfs")  # An overlay cannot show its own upper layer.
        linux.mount(shared, self._root + shared, flags=linux.BIND)
        linux.change_root(self._root)
        os.chdir(cwd)

    def _check_storage(self) -> None:
        """Some file systems take an overlay's mount, and then cannot note that a folder was deleted and made again."""
        lower = os.path.join(self._folder, f"probe-{next(self._numbers)}")
        os.makedirs(os.path.join(lower, "folder", "content"))
        self._overlay(lower, lower)
        try:
            shutil.rmtree(os.path.join(lower, "folder"))
            os.mkdir(os.path.join(lower, "folder"))
        finally:
            linux.unmount(lower)

    def _show(self, path: str) -> None:
        target, mode = self._root + path, os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(path), target)
        elif stat.S_ISREG(mode):
            if os.path.getsize(path) <= _COPIED_BYTES and os.access(path, os.R_OK):
                shutil.copy2(path, target)
            else:
                pathlib.Path(target).touch()
                self._show_read_only(path)
        elif stat.S_ISDIR(mode):  # A socket, a pipe or a device would lead outside.
            os.makedirs(target, exist_ok=True)
            self._show_folder(path, target)

    def _show_folder(self, path: str, target: str) -> None:
        if path == "/proc":
            return
        if path == "/dev":
            self._show_devices(target)
        elif path == "/sys":
            linux.mount(path, target, flags=linux.BIND | linux.RECURSIVE)
            for point in filter(os.path.exists, (path, *_below(path, self._mounts))):
                linux.make_read_only(self._root + point)
        elif _below(path, self._mounts):
            for name in self._names_in(path):
                with contextlib.suppress(OSError):  # It has just gone, or the script could not have opened it either.
                    self._show(os.path.join(path, name))
        else:
            try:
                self._overlay(path, target)
            except OSError:  # Its file system cannot be a layer, as FAT cannot.
                self._show_read_only(path)

    def _names_in(self, folder: str) -> Set[str]:
        """A folder may forbid listing, and still lead to a mount or a place."""
        known = _below(folder, [*self._mounts, *self._places])
        names = {os.path.relpath(mount, folder).partition("/")[0] for mount in known}
        return names.union(os.listdir(folder) if os.access(folder, os.R_OK) else ())

    def _show_read_only(self, path: str) -> None:
        linux.mount(path, self._root + path, flags=linux.BIND)
        try:
            linux.make_read_only(self._root + path)
        except OSError:
            linux.unmount(self._root + path)
            raise

    def _show_devices(self, target: str) -> None:
        for name in os.listdir("/dev"):
            path, shown = f"/dev/{name}", f"{target}/{name}"
            if name == "shm" or (os.path.islink(path) and name != "ptmx"):
                self._show(path)
            elif any(fnmatch.fnmatch(name, pattern) for pattern in linux.DEVICES):
                os.mkdir(shown) if os.path.isdir(path) else pathlib.Path(shown).touch()
                linux.mount(path, shown, flags=linux.BIND | linux.RECURSIVE)
        os.mkdir(f"{target}/pts")
        linux.mount("devpts", f"{target}/pts", "devpts", options="newinstance,ptmxmode=0666")
        os.symlink("pts/ptmx", f"{target}/ptmx")

    def _overlay(self, path: str, target: str) -> None:
        storage = self._folder
        if path == "/dev/shm":  # A loader's workers hand their batches over there, which must not go through a disk.
            storage = os.path.join(storage, "memory")
            os.mkdir(storage)
            linux.mount("tmpfs", storage, "tmpfs")
        upper, work = (os.path.join(storage, f"{name}-{next(self._numbers)}") for name in ("upper", "work"))
        os.mkdir(upper)
        os.mkdir(work)
        # The kernel copies up only what belongs to a user and a group that the namespace knows.
        for other in _below(path, self._others):
            copy = os.path.join(upper, os.path.relpath(other, path))
            with contextlib.suppress(OSError):
                os.makedirs(copy if os.path.isdir(other) else os.path.dirname(copy), exist_ok=True)
                if os.path.isfile(other) and os.path.getsize(other) <= _COPIED_BYTES:
                    shutil.copy2(other, copy)
        lower, upper, work = (re.sub(r"[\\,:]", r"\\\g<0>", folder) for folder in (path, upper, work))
        linux.mount("overlay", target, "overlay", options=f"lowerdir={lower},upperdir={upper},workdir={work},userxattr")


def _mount_points() -> List[str]:
    points = [line.split()[4] for line in pathlib.Path("/proc/self/mountinfo").read_bytes().split(b"\n") if line]
    return [os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point)) for point in points]


def _below(folder: str, paths: Sequence[str]) -> List[str]:
    prefix = folder.rstrip("/") + "/"
    return [path for path in paths if path.startswith(prefix) and path != prefix]


def _owned_by_others(places: Sequence[str]) -> Iterator[str]:
    """Of the folders that lead to the places and of what is writable in them, those that are not wholly this user's."""
    if not os.geteuid():
        return
    for place in places:
        for path in (*map(str, pathlib.Path(place).parents), *itertools.islice(_writable_in(place), _MOST_SEARCHED)):
            with contextlib.suppress(OSError):
                if os.lstat(path)[stat.ST_UID : stat.ST_GID + 1] != (os.geteuid(), os.getegid()):
                    yield path


def _writable_in(place: str) -> Iterator[str]:
    """The nearest first."""
    found = [place]
    for path in found:
        if os.access(path, os.W_OK) and not os.path.islink(path):
            yield path
            with contextlib.suppress(OSError), os.scandir(path) as entries:
                found += (entry.path for entry in itertools.islice(entries, max(_MOST_SEARCHED - len(found), 0)))
