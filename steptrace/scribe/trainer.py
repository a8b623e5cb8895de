"""The trainer's process, seen from outside: whether it lives, and how it ended."""

import contextlib
import ctypes
import os
import struct
import sys
from typing import Optional

import psutil

from steptrace import system

_EXIT_STATUS = 49  # Among `system.stat`'s fields.
_PIDFD_OPEN, _PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 434, 0xC040FF0B, 8  # From Linux's headers.
_PIDFD_INFO = struct.Struct("=Q52xi")  # What is asked for or given, and the status.


class Trainer:
    """Only a parent is told how a process ended. Linux shows it to others while it ends, and from 6.15 afterwards."""

    def __init__(self, pid: int, launcher: int = 0) -> None:
        self.pid, self.identity = pid, system.identity(pid)
        self._handle = ctypes.CDLL(None).syscall(_PIDFD_OPEN, pid, 0) if sys.platform == "linux" else -1
        self._status: Optional[int] = None
        self.process: Optional[psutil.Process] = None
        self._head: Optional[psutil.Process] = None  # Of its family.
        with contextlib.suppress(psutil.Error):
            self._head = self.process = psutil.Process(pid)
            self._head = next((each for each in self.process.parents() if each.pid == launcher), self.process)

    def status(self) -> str:
        """One of psutil's."""
        fields = system.stat(self.pid)
        if len(fields) > _EXIT_STATUS and fields[0] not in b"Tt" and (fields[0] == b"Z" or int(fields[_EXIT_STATUS])):
            self._status = int(fields[_EXIT_STATUS])
        with contextlib.suppress(psutil.Error):
            if self.process and self.process.is_running():
                return str(self.process.status())
        return str(psutil.STATUS_DEAD)

    def exit_code(self) -> Optional[int]:
        """Once it has ended. It is negative for a signal, and None if it was not seen."""
        if sys.platform == "linux" and self._status is None:
            import fcntl

            with contextlib.suppress(OSError, ValueError):
                given, status = _PIDFD_INFO.unpack(
                    fcntl.ioctl(self._handle, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
                )
                self._status = status if given & _PIDFD_INFO_EXIT else None
        if self._status is None:
            return None
        return -os.WTERMSIG(self._status) if os.WIFSIGNALED(self._status) else os.WEXITSTATUS(self._status)

    def cpu_secs(self) -> Optional[float]:
        with contextlib.suppress(psutil.Error, OSError):
            return self.process and float(sum(self.process.cpu_times()[:2]))
        return None

    def familys_cpu_secs(self) -> float:
        """Of the job's other processes, those that have ended included. In a child, they are all of its command's."""
        total = 0.0
        with contextlib.suppress(psutil.Error, OSError):
            for each in [self._head, *self._head.children(recursive=True)] if self._head else ():
                with contextlib.suppress(psutil.Error):
                    total += sum(each.cpu_times()[2 * (each.pid in (self.pid, os.getpid())) : 4])
        return total
