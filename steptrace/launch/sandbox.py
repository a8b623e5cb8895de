"""Sends all that a trial writes through TensorFlow into an `Overlay`: checkpoints, summaries, exports and gfile."""

import glob
import importlib
import inspect
import os
import shutil
import sys
from types import FrameType
from typing import Any, Callable, List, Optional

import wrapt
from tensorflow.python.data.ops import dataset_ops
from tensorflow.python.framework import errors
from tensorflow.python.lib.io import file_io
from tensorflow.python.ops import gen_summary_ops
from tensorflow.python.summary.writer.event_file_writer import EventFileWriter
from tensorflow.python.training.saver import Saver

from steptrace.interception import Interception
from steptrace.launch.overlay import Overlay
from steptrace.model.tracebacks import is_framework

_IS_TF1 = hasattr(file_io, "pywrap_tensorflow")
_READERS = ("FileExists", "IsDirectory", "Stat", "BufferedInputStream", "CreateBufferedInputStream")
_KERAS_WRITERS = {"BackupAndRestore": "backup_dir", "CSVLogger": "filename", "ModelCheckpoint": "filepath"}
_TRACKABLE_SAVER = "tensorflow.python.training.tracking.util" if _IS_TF1 else "tensorflow.python.checkpoint.checkpoint"


class _FileSystem:
    """Stands in for the native module under `tf.io.gfile`, through which TensorFlow's Python does all its file work."""

    def __init__(self, native: Any, overlay: Overlay) -> None:
        self._native, self._overlay = native, overlay

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._native, name)
        if name in _READERS:
            return lambda path, *rest: function(_like(path, self._overlay.for_reading(path)), *rest)
        if name in ("WritableFile", "CreateWritableFile"):
            return lambda path, *rest: function(_like(path, self._overlay.for_writing(path)), *rest)
        return function

    def CreateDir(self, path: bytes) -> None:
        """The script may go on to fill a folder of its own making with `open`."""
        os.makedirs(self._overlay.own(path), exist_ok=True)
        if _is_called_by_the_script():
            self._native.RecursivelyCreateDir(path)

    RecursivelyCreateDir = CreateDir

    def DeleteFile(self, path: bytes) -> None:
        self.FileExists(path)  # It raises if there is none.
        own = self._overlay.own(path)
        self._overlay.delete(path)
        if os.path.lexists(own):
            shutil.rmtree(own) if os.path.isdir(own) else os.remove(own)

    DeleteRecursively = DeleteFile

    def CopyFile(self, source: bytes, target: bytes, overwrite: bool) -> None:
        paths = self._overlay.for_reading(source), self._overlay.for_writing(target)
        self._native.CopyFile(*map(os.fsencode, paths), overwrite)

    def RenameFile(self, source: bytes, target: bytes, overwrite: bool) -> None:
        own = self._overlay.own(source)
        if os.path.exists(own):
            self._native.RenameFile(os.fsencode(own), os.fsencode(self._overlay.for_writing(target)), overwrite)
        else:
            self.CopyFile(source, target, overwrite)
        self._overlay.delete(source)

    def GetChildren(self, path: bytes) -> List[bytes]:
        own = self._overlay.own(path)
        try:
            real = list(self._native.GetChildren(path))
        except errors.NotFoundError:
            if not os.path.isdir(own):
                raise
            real = []
        names = {os.fsdecode(name) for name in real}
        kept = {name for name in names if not self._overlay.is_deleted(os.path.join(os.fsdecode(path), name))}
        return sorted(map(os.fsencode, kept.union(os.listdir(own) if os.path.isdir(own) else ())))

    def GetMatchingFiles(self, pattern: bytes) -> List[bytes]:
        own = glob.glob(self._overlay.own(pattern))
        try:
            real = [os.fsdecode(each) for each in self._native.GetMatchingFiles(pattern)]
        except errors.NotFoundError:
            if not os.path.isdir(os.path.dirname(self._overlay.own(pattern))):
                raise
            real = []
        kept = [each for each in real if self._overlay.own(each) not in own and not self._overlay.is_deleted(each)]
        return list(map(os.fsencode, kept + own))


def _like(given: Any, path: str) -> Any:
    return os.fsencode(path) if isinstance(given, bytes) else path


def _is_called_by_the_script() -> bool:
    frame: Optional[FrameType] = sys._getframe(2)
    while frame and os.path.basename(frame.f_code.co_filename) in (
        "file_io.py",
        "deprecation.py",
        "traceback_utils.py",
    ):
        frame = frame.f_back
    return frame is not None and not is_framework(frame.f_code.co_filename)


def _redirect(owner: Any, name: str, parameter: str, move: Callable[[Any], Any]) -> None:
    """For the paths that go straight to native code."""

    def redirected(function: Any, *args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(function).bind(*args, **kwargs)
        if parameter in call.arguments:
            call.arguments[parameter] = move(call.arguments[parameter])
        return function(*call.args, **call.kwargs)

    Interception(owner, name, redirected)


def _is_path(value: Any) -> bool:
    return isinstance(value, (str, bytes, os.PathLike)) and bool(os.fspath(value))


def install(folder: str) -> None:
    overlay, native = Overlay(folder), "pywrap_tensorflow" if _IS_TF1 else "_pywrap_file_io"
    setattr(file_io, native, _FileSystem(getattr(file_io, native), overlay))

    def written(path: Any) -> str:
        """A path that is a tensor cannot be read yet, so it gets a made-up one."""
        return overlay.for_writing(path if _is_path(path) else "computed")

    def restored(path: Any) -> Any:
        return overlay.for_reading(path, ".index") if _is_path(path) else path

    def cached(path: Any) -> Any:
        """A cache that a trial left half written would be locked against the real job."""
        return written(path) if _is_path(path) and not file_io.file_exists(os.fsdecode(path) + ".index") else path

    def open_hdf5(init: Any, file: Any, name: Any, mode: Any = None, *args: Any, **kwargs: Any) -> None:
        if _is_path(name):
            name = overlay.for_writing(name) if mode in ("w", "w-", "x") else overlay.for_reading(name)
        init(file, name, *([] if mode is None else [mode]), *args, **kwargs)

    def guard_keras(keras: Any) -> None:
        for method in ("save", "save_weights"):
            _redirect(keras.Model, method, "filepath", written)
        for name, parameter in _KERAS_WRITERS.items():  # Keras 3 writes these with Python's own functions.
            if hasattr(keras.callbacks, name):
                _redirect(getattr(keras.callbacks, name), "__init__", parameter, written)

    trackable_saver = importlib.import_module(_TRACKABLE_SAVER).TrackableSaver
    _redirect(Saver, "save", "save_path", written)
    _redirect(trackable_saver, "save", "file_prefix", written)
    for saver in (Saver, trackable_saver):
        _redirect(saver, "restore", "save_path", restored)
    _redirect(EventFileWriter, "__init__", "logdir", written)
    _redirect(gen_summary_ops, "create_summary_file_writer", "logdir", written)
    _redirect(dataset_ops.DatasetV2, "cache", "filename", cached)
    wrapt.register_post_import_hook(lambda h5py: Interception(h5py.File, "__init__", open_hdf5), "h5py")
    for package in ("keras", "tf_keras"):
        wrapt.register_post_import_hook(guard_keras, package)
