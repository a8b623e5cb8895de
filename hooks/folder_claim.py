"""Checks that a folder can be written, and keeps two live jobs out of one."""

import contextlib
import itertools
import os
import sys
import uuid
from typing import Optional

from steptrace.errors import FolderError
from steptrace.hooks.compat import tf
from steptrace.hooks.gfile_storage import storage_for

if sys.platform != "win32":
    import fcntl


def check_writable(path: str, what: str = "traces") -> None:
    storage = storage_for(path)
    probe = os.path.join(path, f".probe.{uuid.uuid4().hex[:8]}.partial")
    try:
        storage.make_folder(path)
        with storage.open(probe, "wb") as file:
            file.write(b"steptrace")
        with contextlib.suppress(FileNotFoundError):  # Another job may have swept it up.
            storage.remove(probe)
    except (OSError, tf.errors.OpError) as error:
        cause = getattr(error, "strerror", None) or getattr(error, "message", error)
        raise FolderError(f"{path}: cannot write {what} there ({cause}). Choose another folder.") from None


class Claim:
    """Holds `wanted`, or a job-N subfolder while another process holds that.

    The system frees it if the process dies.
    """

    def __init__(self, wanted: str) -> None:
        self._handle: Optional[int] = None
        for number in itertools.count(1):
            self.path = wanted if number == 1 else os.path.join(wanted, f"job-{number}")
            check_writable(self.path)
            if self.renew():
                return

    def renew(self) -> bool:
        """Locks the folder itself, again if it was deleted and made anew."""
        self.release()
        if "://" in self.path or sys.platform == "win32":
            return True
        self._handle = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            return False
        except OSError:
            pass  # Some network file systems have no locks.
        return True

    def release(self) -> None:
        if self._handle is not None:
            os.close(self._handle)
            self._handle = None
