"""Standard output, for a command whose reader may have gone or whose disk may be full."""

import os
from typing import Callable, Iterable, Optional, TextIO

from steptrace.errors import FolderError


class GuardedOutput:
    """After a broken pipe the command goes on, so that its exit code still says what it found."""

    def __init__(self, stream: Optional[TextIO]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> object:
        return getattr(self._open(), name)

    def write(self, text: str) -> int:
        self._guarded(lambda: self._open().write(text))
        return len(text)

    def writelines(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.write(text)

    def flush(self) -> None:
        if self._stream:
            self._guarded(self._stream.flush)

    def _open(self) -> TextIO:
        if self._stream is None:
            raise FolderError("standard output is closed, so the result cannot be shown.")
        return self._stream

    def _guarded(self, action: Callable[[], object]) -> None:
        stream = self._open()
        try:
            action()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Or Python tries again as it exits.
            if not isinstance(error, BrokenPipeError):
                raise FolderError(f"standard output cannot be written ({error.strerror}).") from None
