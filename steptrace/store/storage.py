"""Writes files so that each appears whole or not at all."""

import contextlib
import os
import re
import uuid
import zlib
from typing import IO, ContextManager, Iterable, Iterator, List, Union

from steptrace.errors import FolderError, InputError
from steptrace.formats import files
from steptrace.formats.content import Content
from steptrace.store.protection import refuse_if_protected

PathLike = Union[str, bytes, "os.PathLike[str]"]
PARTIAL = re.compile(r"\..*\.[0-9a-f]{8}\.partial")


class Storage:
    """The local file system. `hooks` has a subclass for every other path that `tf.io.gfile` knows."""

    def write(self, path: str, content: Content) -> int:
        """Replaces `path` in one move, gzipping if its name ends in .gz. Returns the bytes written."""
        folder, name = os.path.split(path)
        partial = os.path.join(folder, f".{name}.{uuid.uuid4().hex[:8]}.partial")
        written = 0
        try:
            with self.open(partial, "wb") as file:
                for block in _blocks(content, compress=path.endswith(".gz")):
                    file.write(block)
                    written += len(block)
            self.move(partial, path)
        except BaseException:
            with contextlib.suppress(Exception):
                self.remove(partial)
            raise
        return written

    def check_writable(self, folder: str, what: str = "traces") -> None:
        """Makes the folder if need be."""
        probe = os.path.join(folder, f".probe.{uuid.uuid4().hex[:8]}.partial")
        try:
            self.make_folder(folder)
            with self.open(probe, "wb") as file:
                file.write(b"steptrace")
            with contextlib.suppress(FileNotFoundError):  # Another job may have swept it up.
                self.remove(probe)
        except OSError as error:
            cause = error.strerror or error
            raise FolderError(f"{folder}: cannot write {what} there ({cause}). Choose another folder.") from None

    def read(self, path: str) -> bytes:
        with self.open(path, "rb") as file:
            return bytes(file.read())

    def open(self, path: str, mode: str) -> ContextManager[IO[bytes]]:
        return open(path, mode)

    def move(self, source: str, target: str) -> None:
        os.replace(source, target)

    def remove(self, path: str) -> None:
        os.remove(path)

    def remove_folder(self, path: str) -> None:
        os.rmdir(path)

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def size(self, path: str) -> int:
        return os.path.getsize(path)

    def names(self, folder: str) -> List[str]:
        return os.listdir(folder)


def folder_name(output_dir: object) -> str:
    """Absolute, so that a later change of directory does not move the traces."""
    if not isinstance(output_dir, (str, bytes, os.PathLike)):
        raise InputError(f"output_dir must be a path, not {output_dir!r}.")
    path = os.fsdecode(output_dir)
    return path.rstrip("/") if files.is_remote(path) else os.path.abspath(os.path.expanduser(path))


def check_target(path: str, inputs: Iterable[str]) -> None:
    """For a command that works for long before it saves."""
    refuse_if_protected(path, inputs)
    if os.path.isdir(path):
        raise FolderError(f"{path}: that is a folder. Name a file.")
    Storage().check_writable(os.path.dirname(path) or ".", "the result")


def save(path: PathLike, content: Content, inputs: Iterable[str] = ()) -> None:
    """Writes a command's result, making its folder if need be, and never over one of its inputs."""
    path = os.fsdecode(path)
    if files.is_remote(path):
        raise FolderError(f"{path}: results are written only to local paths.")
    try:
        refuse_if_protected(path, inputs)
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe or device cannot be replaced.
            with open(path, "wb") as file:
                file.writelines(_blocks(content, compress=False))
            return
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        Storage().write(os.path.realpath(path) if os.path.islink(path) else path, content)
    except (FolderError, BrokenPipeError):
        raise
    except OSError as error:
        raise FolderError(f"{path}: cannot be written ({error.strerror}).") from None


def _blocks(content: Content, compress: bool) -> Iterator[bytes]:
    pieces = [content] if isinstance(content, (bytes, str)) else content
    blocks = (piece.encode("utf-8", "replace") if isinstance(piece, str) else piece for piece in pieces)
    if not compress:
        yield from blocks
        return
    packer = zlib.compressobj(level=3, wbits=16 + zlib.MAX_WBITS)
    yield from map(packer.compress, blocks)
    yield packer.flush()
