"""Takes the samples that the job's child processes send."""

import _socket
import contextlib
import marshal
import sys
from typing import Any, Iterator, List, Tuple

from steptrace.probe import worker

_MOST_AT_ONCE = 64


class Inbox:
    """Only Linux has one. Nothing here ever waits."""

    def __init__(self, pid: int) -> None:
        self._sockets: List[Any] = []  # The one that listens, and then those that have not yet said anything.
        with contextlib.suppress(OSError):
            if sys.platform == "linux":
                self._sockets.append(_socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET))
                self._sockets[0].setblocking(False)
                self._sockets[0].bind(worker.address_of(pid))
                self._sockets[0].listen(4 * _MOST_AT_ONCE)

    def take(self) -> Iterator[Tuple[int, List["worker.Row"]]]:
        """Each child's number, and its samples."""
        with contextlib.suppress(OSError):
            while 0 < len(self._sockets) <= _MOST_AT_ONCE:
                self._sockets.append(_socket.socket(fileno=self._sockets[0]._accept()[0]))
        for connection in self._sockets[1:]:
            try:
                pid = worker.peer_of(connection)
                if pid:
                    yield pid, marshal.loads(connection.recv(worker.MOST_BYTES, _socket.MSG_DONTWAIT))
            except BlockingIOError:
                continue
            except (OSError, EOFError, ValueError):  # It was killed half-way.
                pass
            self._sockets = [each for each in self._sockets if each is not connection]
            connection.close()

    def close(self) -> None:
        closing, self._sockets = self._sockets, []
        for each in closing:
            try:
                each.close()
            except OSError:  # The program has closed every file.
                each.detach()
