"""One folder's copy of a job's record, as it is written."""

import contextlib
import os
import time
from typing import List

from steptrace.formats.files import storage
from steptrace.record import job_file, layout

_REMOTE_SECS = 2.0  # A bucket takes about one write a second to one name.
_REMOTE_BYTES_PER_SEC = 50_000  # It cannot be appended to, so a long record is sent less often.


class JobLog:
    """A local file is changed in place. New names would make a program fail that is deleting the folder just then."""

    def __init__(self, folder: str, header: job_file.Header) -> None:
        self.folder, self.output = folder, header.output
        self.path = os.path.join(folder, layout.job_file(header.name))
        self._header = job_file.header_line(header)
        self._lines = self._kept_bytes = self._bytes = 0  # What the file has, without its last line and with it.
        self._due = 0.0

    def update(self, lines: List[bytes], last: bytes, end: bytes, may_make: bool, is_urgent: bool) -> None:
        """`lines` only ever grows. The file is made again if it was deleted, but only if `may_make` says so."""
        is_remote = storage.is_remote(self.path)
        if is_remote and not is_urgent and time.monotonic() < self._due:
            return
        exists = storage.exists(self.path)
        if not (exists or may_make):
            return
        if not exists:
            storage.make_folder(os.path.dirname(self.path))
        if is_remote:
            self._bytes = storage.write(self.path, b"".join([self._header, *lines, last]))
            self._due = time.monotonic() + max(_REMOTE_SECS, self._bytes / _REMOTE_BYTES_PER_SEC) - 0.5
            return
        if not exists:
            storage.write(layout.end_file(self.path), end)
            self._lines, self._kept_bytes = 0, storage.write(self.path, self._header)
        elif storage.size(self.path) < self._kept_bytes:  # Somebody has cut it.
            self._lines, self._kept_bytes = 0, storage.write(self.path, self._header)
        added = b"".join(lines[self._lines :])
        try:
            _write_at(self.path, self._kept_bytes, added + last)
            self._lines, self._kept_bytes = len(lines), self._kept_bytes + len(added)
        finally:
            _write_at(layout.end_file(self.path), 0, end)

    def remove(self) -> None:
        for path in (self.path, layout.end_file(self.path)):
            with contextlib.suppress(OSError):
                storage.remove(path)
        with contextlib.suppress(OSError):
            storage.remove_if_empty(os.path.dirname(self.path))


def _write_at(path: str, offset: int, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)
        file.truncate()
