"""The trainer's end of the socket to its scribe. Nothing here ever waits for the scribe."""

import _socket
import collections
import os
import sys
from typing import Any, Deque, List, Optional

from steptrace.record import channel
from steptrace.record.channel import Call

_MOST_UNSENT_BYTES = 32 << 20


class Link:
    """Any thread may `tell`, and only the probe's may `exchange`.

    Args:
        descriptor: of a socket that has a scribe already. None: `connect` starts one.
    """

    def __init__(self, descriptor: Optional[int]) -> None:
        self._socket: Any = None
        self._told: Deque[Call] = collections.deque()
        self._unsent, self._received = bytearray(), bytearray()
        self.fault = ""  # Why nothing more can be recorded.
        if descriptor is not None:
            os.set_inheritable(descriptor, False)
            self._use(_socket.socket(fileno=descriptor))

    @property
    def is_up(self) -> bool:
        return self._socket is not None and not self.fault

    @property
    def has_broken(self) -> bool:
        """Another scribe may then do better, unlike when none could start."""
        return self._socket is not None and bool(self.fault)

    @property
    def is_behind(self) -> bool:
        return self.is_up and bool(self._unsent)

    def tell(self, name: str, *arguments: object) -> None:
        """The arguments are sent later, so they must not change."""
        if not self.fault:
            self._told.append((name, arguments))

    def connect(self) -> None:
        if self._socket is None and not self.fault:
            try:
                self._use(_start_scribe())
            except OSError as error:
                self.close(f"its scribe could not start ({error.strerror or error})")

    def take_told(self) -> List[Call]:
        return [self._told.popleft() for _ in range(len(self._told))]

    def exchange(self, calls: List[Call]) -> List[Call]:
        """Sends what the socket has room for, and returns what the scribe has said."""
        self._unsent += channel.pack(calls) if calls else b""
        try:
            self._send()
            self._receive()
        except OSError:
            self.close("its scribe has died")
        if len(self._unsent) > _MOST_UNSENT_BYTES:
            self.close("its scribe does not keep up")
        return list(channel.unpack(self._received))

    def close(self, fault: str) -> None:
        self.fault, self._unsent = self.fault or fault, bytearray()
        self._told.clear()
        if self._socket is not None:
            try:
                self._socket.close()
            except OSError:  # The program has closed every file.
                self._socket.detach()

    def _use(self, socket: Any) -> None:
        socket.setblocking(False)
        self._socket = socket

    def _send(self) -> None:
        try:
            while self.is_behind:
                del self._unsent[: self._socket.send(self._unsent[: 1 << 20])]
        except BlockingIOError:
            return

    def _receive(self) -> None:
        try:
            while self.is_up:
                data = self._socket.recv(1 << 16)
                if not data:
                    raise ConnectionResetError
                self._received += data
        except BlockingIOError:
            return


def _start_scribe() -> Any:
    """It is no child of this process, so that a program which waits for all its children does not wait for it."""
    import socket
    import subprocess

    if getattr(sys, "frozen", False) or not sys.executable:
        raise OSError("this program has no Python to start")
    ours, theirs = getattr(_socket, "socketpair", socket.socketpair)()
    try:
        is_posix, number = os.name == "posix", theirs.fileno()
        keeping: Any = {"pass_fds": [number], "start_new_session": True} if is_posix else {"close_fds": False}
        if not is_posix:
            theirs.set_inheritable(True)
        command, nothing = [*channel.scribe_command(), str(number), "detach"], subprocess.DEVNULL
        environment = {**os.environ, **channel.SCRIBE_VARIABLES}
        first = subprocess.Popen(command, stdin=nothing, stdout=nothing, env=environment, **keeping)
        if is_posix:
            first.wait()  # It leaves the work to a child of its own at once.
    except BaseException:
        ours.close()
        raise
    finally:
        theirs.close()
    return ours
