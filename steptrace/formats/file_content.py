"""A file's bytes and text, unpacked, within a fixed limit."""

import gzip
import io
import json
import os
import re
import zlib
from typing import BinaryIO, List, Optional

from steptrace.errors import InputError
from steptrace.formats import files
from steptrace.units import size

MAX_BYTES = 1 << 30
LARGE_BYTES = 1 << 22  # Above this, a trace is read in bulk.
_HEAD_BYTES = 4096
_BOMB_BYTES = 1 << 26  # A file whose trailer says that it is too large is believed after this much.
_GZIP = b"\x1f\x8b"
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f]")


class FileContent:
    """Read only as far as it is asked for. Errors name the cause alone; the caller adds the path."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._data: Optional[bytes] = None
        self._text: Optional[str] = None
        self.head = b""
        if os.path.isfile(path):  # Any other is fetched whole.
            with _open(path) as file:
                self.head = file.read(_HEAD_BYTES)
        # A pipe can be read only once, and a packed file's limit is known only by unpacking it.
        self._streams = bool(self.head) and not self.head.startswith(_GZIP)
        if not self._streams:
            self.head = self.data[:_HEAD_BYTES]
        self._opening = _decode(self.head)
        self.is_text = not _CONTROL.search(self._opening)
        self.is_utf8 = json.detect_encoding(self.head) == "utf-8"
        self.is_large = LARGE_BYTES < (os.path.getsize(path) if self._streams else len(self.data)) <= MAX_BYTES

    @property
    def opening(self) -> str:
        """The start of the text, without reading the rest unless the start is blank."""
        return self._opening if self._opening.strip() else self.text

    @property
    def data(self) -> bytes:
        if self._data is None:
            self._data = read_bytes(self.path)
        return self._data

    @property
    def text(self) -> str:
        """For a text file. Its bytes are let go, as it may be a gigabyte."""
        if self._text is None:
            self._text = _decode(self.take_data())
        return self._text

    @text.setter
    def text(self, text: str) -> None:
        self._text, self._opening, self.is_large = text, text[:_HEAD_BYTES], False

    def take_data(self) -> bytes:
        """The bytes, which are then no longer held here if they can be read again."""
        data = self.data
        self._data = None if os.path.isfile(self.path) else data
        return data

    def stream(self) -> BinaryIO:
        """For a format that is read piece by piece. An unpacked file may then be of any size."""
        return _open(self.path) if self._streams else io.BytesIO(self.data)


def _decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def cut_off(byte_count: int) -> InputError:
    return InputError(f"cut off at byte {byte_count:,}, so its writer probably died or ran out of disk.")


def too_large(subject: str) -> InputError:
    return InputError(f"{subject} larger than the limit of {size(MAX_BYTES)}.")


def _open(path: str) -> BinaryIO:
    try:
        return files.open_to_read(path)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}).") from None


def read_bytes(path: str) -> bytes:
    if files.is_file(path) and files.size(path) > MAX_BYTES:
        raise too_large("is")
    with _open(path) as file:
        data = file.read() if os.path.isfile(path) else file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise too_large("is")
    for _ in range(2):  # Browsers and servers sometimes gzip a file again.
        if data.startswith(_GZIP):
            data = _gunzip(data)
    if not data or data.isspace():
        raise InputError("the file is empty.")
    return data


def _gunzip(packed: bytes) -> bytes:
    # The trailer's size is only a hint, as a cut-off file has none; real traces never pack 200 to 1.
    is_bomb = int.from_bytes(packed[-4:], "little") > MAX_BYTES > 200 * len(packed)
    limit = min(_BOMB_BYTES, MAX_BYTES) if is_bomb else MAX_BYTES
    blocks: List[bytes] = []
    total = 0
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
        try:
            for block in iter(lambda: file.read1(1 << 20), b""):
                blocks.append(block)
                total += len(block)
                if total > limit:
                    break
        except EOFError:
            raise cut_off(len(packed)) from None
        except (OSError, zlib.error) as error:
            if not str(error).startswith("Not a gzipped file"):  # Like gunzip, ignore what follows the last member.
                raise InputError(f"the gzip data is damaged ({error}).") from None
    if total > limit:
        raise too_large("unpacked, it is")
    return b"".join(blocks)
