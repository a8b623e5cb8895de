"""Reads local paths, and through `tf.io.gfile` those with a scheme, such as gs:// or hdfs://."""

import contextlib
import errno
import fnmatch
import io
import os
from types import ModuleType
from typing import BinaryIO, Iterator, List, Set

_records: List[Set[str]] = []


@contextlib.contextmanager
def recording_reads() -> Iterator[None]:
    """For the length of a command."""
    _records.append(set())
    try:
        yield
    finally:
        _records.pop()


def note_read(path: str) -> None:
    for record in _records[-1:]:
        record.add(path)


def paths_read() -> Set[str]:
    return set().union(*_records[-1:])


def is_remote(path: str) -> bool:
    return "://" in path


@contextlib.contextmanager
def gfile(path: str) -> Iterator[ModuleType]:
    """The module, with its errors raised as `OSError`."""
    from steptrace.formats.tensorflow_bridge import load_tensorflow  # It is slow to load, and seldom needed.

    tf = load_tensorflow(f"{path}: a path with a scheme")
    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        code = errno.ENOENT if isinstance(error, tf.errors.NotFoundError) else errno.EIO
        raise OSError(code, (error.message.splitlines() or [""])[0], path) from None


def exists(path: str) -> bool:
    if not is_remote(path):
        return os.path.exists(path)
    with gfile(path) as module:
        return bool(module.exists(path))


def is_folder(path: str) -> bool:
    if not is_remote(path):
        return os.path.isdir(path)
    with gfile(path) as module:
        return bool(module.isdir(path))


def is_file(path: str) -> bool:
    """False for a pipe too."""
    return exists(path) and not is_folder(path) if is_remote(path) else os.path.isfile(path)


def size(path: str) -> int:
    if not is_remote(path):
        return os.path.getsize(path)
    with gfile(path) as module:
        return int(module.stat(path).length)


def names(folder: str) -> List[str]:
    if not is_remote(folder):
        return os.listdir(folder)
    with gfile(folder) as module:
        return [name.rstrip("/") for name in module.listdir(folder)]


def matching(folder: str, pattern: str) -> List[str]:
    """The paths in a folder that match a pattern, leaving out hidden ones."""
    first, _, rest = pattern.partition("/")
    found = [os.path.join(folder, name) for name in fnmatch.filter(names(folder), first) if name[0] != "."]
    return [path for each in filter(is_folder, found) for path in matching(each, rest)] if rest else found


def open_to_read(path: str) -> BinaryIO:
    note_read(path)
    if not is_remote(path):
        return open(path, "rb")
    with gfile(path) as module, module.GFile(path, "rb") as file:
        return io.BytesIO(file.read())
