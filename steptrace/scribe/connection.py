"""The scribe's end of the socket to its trainer."""

import contextlib
import queue
import select
import socket
import threading
from typing import Any, List, Optional, Tuple

from steptrace.formats.files import storage
from steptrace.record import channel


class Connection(storage.Remote):
    """The socket. While it is open, paths with a scheme are reached through the trainer."""

    def __init__(self, descriptor: int) -> None:
        self._socket, self._received = socket.socket(fileno=descriptor), bytearray()
        self._socket.setblocking(True)
        self._outgoing: "queue.Queue[channel.Call]" = queue.Queue()
        self.results: "queue.Queue[Tuple[Any, Optional[OSError]]]" = queue.Queue()
        self.is_open = True
        threading.Thread(target=self._send, daemon=True).start()

    def tell(self, name: str, *arguments: object) -> None:
        """Calls a method of the trainer's `Probe`. It never waits, as the trainer may be stopped."""
        self._outgoing.put((name, arguments))

    def receive(self, most_secs: float) -> List[channel.Call]:
        with contextlib.suppress(OSError):
            if not select.select([self._socket], [], [], most_secs)[0]:
                return []
            data = self._socket.recv(1 << 20)
            if data:
                self._received += data
                return list(channel.unpack(self._received))
        self.is_open = False
        return []

    def do(self, action: str, path: str, *arguments: storage.Argument) -> Any:
        self.tell("do_remotely", action, path, *arguments)
        while self.is_open:
            with contextlib.suppress(queue.Empty):
                result, error = self.results.get(timeout=0.05)
                if error:
                    raise error
                return result
        return super().do(action, path, *arguments)

    def _send(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._socket.sendall(channel.pack([self._outgoing.get()]))
