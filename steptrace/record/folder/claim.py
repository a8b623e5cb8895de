"""Keeps two live jobs out of one folder."""

import contextlib
import hashlib
import itertools
import os
import platform
import re
import sys
import uuid
from typing import Optional

import psutil

from steptrace.formats.files import storage

if sys.platform != "win32":
    import fcntl

_LOCK = ".steptrace-lock"
_NOTICE = re.compile(r"\.steptrace-claim-(\w{8})-(\d+)-\w{8}")


class FolderClaim:
    """Holds `wanted`, or a job-N subfolder while another job holds that.

    Where a lock binds every machine, it takes one, which the system frees if the process dies. Elsewhere, as in a
    bucket, a job first leaves a notice under a name of its own and then looks for others. Of two that do so at once,
    at least one sees the other and moves on.
    """

    def __init__(self, wanted: str) -> None:
        self._handle: Optional[int] = None
        self._notice: Optional[str] = None
        self.rival = ""  # The notice that kept this job out of `wanted`.
        for number in itertools.count(1):
            self.path = wanted if number == 1 else os.path.join(wanted, f"job-{number}")
            storage.check_writable(self.path)
            if self.renew():
                return

    def renew(self) -> bool:
        """Again, if the folder was deleted and made anew."""
        self.release()
        local = re.sub(r"^file://", "", self.path)
        if not storage.is_remote(local) and _has_locks(local):
            with contextlib.suppress(OSError):  # Some network file systems refuse them.
                return self._lock(os.path.join(local, _LOCK))
        return self._give_notice()

    def release(self) -> None:
        handle, notice, self._handle, self._notice = self._handle, self._notice, None, None
        with contextlib.suppress(OSError):
            if notice and (handle is None or _is_at(handle, notice)):
                storage.remove(notice)
        if handle is not None:
            os.close(handle)

    def _lock(self, path: str) -> bool:
        """On a file, since NFS shows a folder's lock to no other machine."""
        while True:
            handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _is_at(handle, path):  # Otherwise its holder has just removed it.
                    self._handle, self._notice = os.dup(handle), path
                    return True
            except BlockingIOError:
                return False
            finally:
                os.close(handle)

    def _give_notice(self) -> bool:
        own = f".steptrace-claim-{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
        self._notice = os.path.join(self.path, own)
        storage.write(self._notice, "A job is writing to this folder. If none is, delete this file.\n")
        for notice in filter(None, map(_NOTICE.fullmatch, storage.names(self.path))):
            if notice[1] == _machine() and not psutil.pid_exists(int(notice[2])):
                with contextlib.suppress(OSError):
                    storage.remove(os.path.join(self.path, notice[0]))
            elif notice[0] != own:
                self.rival = self.rival or os.path.join(self.path, notice[0])
                self.release()
                return False
        return True


def _is_at(handle: int, path: str) -> bool:
    return os.path.exists(path) and os.path.samestat(os.fstat(handle), os.stat(path))


def _has_locks(folder: str) -> bool:
    """A bucket that is mounted through FUSE grants every machine the same lock."""
    path = os.path.realpath(folder) + os.sep
    mounts = [each for each in psutil.disk_partitions(all=True) if path.startswith(os.path.join(each.mountpoint, ""))]
    kind = max(mounts, key=lambda each: len(each.mountpoint)).fstype if mounts else ""
    return sys.platform != "win32" and not kind.startswith("fuse")


def _machine() -> str:
    """The same for two processes only if they can see each other."""
    parts = [platform.node(), str(psutil.boot_time() // 60)]
    with contextlib.suppress(OSError):
        parts.append(os.readlink("/proc/self/ns/pid"))
    return hashlib.sha1(" ".join(parts).encode()).hexdigest()[:8]
