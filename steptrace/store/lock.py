"""Keeps two live jobs out of one folder."""

import itertools
import os
import sys
from typing import Optional

from steptrace.store.storage import Storage

if sys.platform != "win32":
    import fcntl


class FolderLock:
    """Holds `wanted`, or a job-N subfolder while another process holds that.

    The system frees it if the process dies.
    """

    def __init__(self, wanted: str, storage: Storage) -> None:
        self._handle: Optional[int] = None
        for number in itertools.count(1):
            self.path = wanted if number == 1 else os.path.join(wanted, f"job-{number}")
            storage.check_writable(self.path)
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
