"""CIFAR-10, by Krizhevsky, Nair and Hinton, from binary or Python batches, unpacked or in their archive."""

import glob
import io
import os
import pickle
import re
import tarfile
import zlib
from typing import Any, Dict, Tuple

import numpy as np

from steptrace.errors import InputError
from steptrace.models.datasets.source import Download, Source, Split, checked_split

_PIXELS = 3 * 32 * 32
_BATCH = re.compile(r"(data_batch_[1-5]|test_batch)(\.bin)?")
_TRAIN = [f"data_batch_{number}" for number in range(1, 6)]


class _Inert:
    """Stands in for numpy's array and dtype while unpickling, so that a batch can run no code at all."""

    def __init__(self, *arguments: Any) -> None:
        self.parts: Any = arguments

    def __setstate__(self, state: Any) -> None:
        self.parts = state


class _BatchUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes in protocol 2.
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which no batch needs")


def _python_batch(data: bytes, path: str) -> Tuple[Any, Any]:
    try:
        batch = _BatchUnpickler(io.BytesIO(data), encoding="bytes").load()
        batch = {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}
        parts = batch["data"].parts
        pixels = np.frombuffer(next(part for part in parts if isinstance(part, (bytes, bytearray))), np.uint8)
        column_major = any(part is True or part == "F" for part in parts[3:4])
        return pixels.reshape((-1, _PIXELS), order="F" if column_major else "C"), np.array(batch["labels"], np.int64)
    except Exception as error:  # Unpickling damaged data can raise nearly anything.
        raise InputError(f"{path}: is not a CIFAR-10 batch ({error}).") from None


def _batch(data: bytes, path: str) -> Split:
    if path.endswith(".bin"):
        if not data or len(data) % (_PIXELS + 1):
            raise InputError(f"{path}: is corrupt: {len(data):,} bytes is not a whole number of records.")
        records = np.frombuffer(data, np.uint8).reshape(-1, _PIXELS + 1)
        pixels, labels = records[:, 1:], records[:, 0]
    else:
        pixels, labels = _python_batch(data, path)
    return checked_split(pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels, path)


def _from_archive(path: str) -> Dict[str, Split]:
    """Reads members in memory; nothing is extracted."""
    batches = {}
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                match = _BATCH.fullmatch(os.path.basename(member.name))
                file = archive.extractfile(member) if match and member.isfile() else None
                if match and file:
                    batches[match[1]] = _batch(file.read(), f"{path}/{member.name}")
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is not a whole tar archive ({str(error).splitlines()[0]}).") from None
    return batches


def _from_folder(folder: str) -> Dict[str, Split]:
    for place in (folder, os.path.join(folder, "cifar-10-batches-bin"), os.path.join(folder, "cifar-10-batches-py")):
        batches = {}
        for path in sorted(glob.glob(os.path.join(glob.escape(place), "*_batch*"))):
            match = _BATCH.fullmatch(os.path.basename(path))
            if match:
                try:
                    with open(path, "rb") as file:
                        batches[match[1]] = _batch(file.read(), path)
                except OSError as error:
                    raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
        if batches:
            return batches
    archives = sorted(glob.glob(os.path.join(glob.escape(folder), "cifar-10-*.t*")))
    return _from_archive(archives[0]) if archives else {}


def read(path: str) -> Tuple[Split, Split]:
    batches = _from_folder(path) if os.path.isdir(path) else _from_archive(path)
    missing = [name for name in (*_TRAIN, "test_batch") if name not in batches]
    if missing:
        raise InputError(f"{path}: has no {missing[0]} or {missing[0]}.bin, so it is not a whole CIFAR-10.")
    images, labels = zip(*(batches[name] for name in _TRAIN))
    return Split(np.concatenate(images), np.concatenate(labels)), batches["test_batch"]


SOURCE = Source(
    "cifar10",
    (32, 32, 3),
    read,
    "https://www.cs.toronto.edu/~kriz/",
    [Download("cifar-10-binary.tar.gz", "sha1", "fab780a1e191a7eda0f345501ccd62d20f7ed891", of_unpacked=False)],
)
