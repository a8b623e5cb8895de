"""Gets a file's content, whatever its compression and text encoding, within fixed limits."""

import json
import os
import re
import stat
import zlib

import numpy as np

from steptrace.errors import InputError
from steptrace.units import size

MAX_BYTES = 1 << 30
MAX_NESTING = 100
_GZIP = b"\x1f\x8b"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


def cut_off(byte_count: int) -> InputError:
    return InputError(f"cut off at byte {byte_count:,}, so its writer probably died or ran out of disk.")


def read(path: str) -> bytes:
    """Errors name the cause alone; the caller adds the path."""
    try:
        status = os.stat(path)
        if status.st_size > MAX_BYTES:
            raise _too_large("is")
        with open(path, "rb") as file:
            data = file.read() if stat.S_ISREG(status.st_mode) else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}).") from None
    if len(data) > MAX_BYTES:
        raise _too_large("is")
    for _ in range(2):  # Browsers and servers sometimes gzip a file again.
        if data.startswith(_GZIP):
            data = _gunzip(data)
    if not data or data.isspace():
        raise InputError("the file is empty.")
    return data


def _too_large(verb: str) -> InputError:
    return InputError(f"{verb} larger than the limit of {size(MAX_BYTES)} for one file.")


def _gunzip(packed: bytes) -> bytes:
    blocks, total, rest = [], 0, packed
    try:
        while rest.startswith(_GZIP):
            unpacker = zlib.decompressobj(16 + zlib.MAX_WBITS)
            while not unpacker.eof:
                blocks.append(unpacker.decompress(rest, 1 << 26))
                rest, total = unpacker.unconsumed_tail, total + len(blocks[-1])
                # The trailer's size is only a hint, as a cut-off file has none; real traces never pack 200 to 1.
                hinted = total >= 1 << 26 and int.from_bytes(packed[-4:], "little") > MAX_BYTES > 200 * len(packed)
                if total > MAX_BYTES or hinted:
                    raise _too_large("unpacked, it is")
                if not blocks[-1] and not unpacker.eof:
                    raise cut_off(len(packed))
            rest = unpacker.unused_data
    except zlib.error as error:
        raise InputError(f"the gzip data is damaged ({error}).") from None
    return b"".join(blocks)


def is_text(data: bytes) -> bool:
    encoding = json.detect_encoding(data)
    head = data[:4096].decode(encoding, "replace").encode() if not encoding.startswith("utf-8") else data[:4096]
    return not _CONTROL.search(head)


def decode(data: bytes) -> str:
    """Text from UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    encoding = json.detect_encoding(data)
    if not encoding.startswith("utf-8"):
        data, encoding = data.decode(encoding, "replace").encode(), "utf-8"
    check_nesting(data)
    return data.decode(encoding, "replace")


def check_nesting(text: bytes) -> None:
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    brackets = re.sub(b'"[^"]*"?', b"", text.translate(None, _NOT_STRUCTURE).replace(b'""', b""))
    depth = 0
    for offset in range(0, len(brackets), 1 << 20):
        codes = np.frombuffer(brackets[offset : offset + (1 << 20)], dtype=np.uint8)
        depths = depth + np.cumsum(np.where((codes == ord("[")) | (codes == ord("{")), 1, -1))
        if depths.max() > MAX_NESTING:
            raise InputError(f"is nested more than {MAX_NESTING} levels deep, which no trace is.")
        depth = int(depths[-1])
