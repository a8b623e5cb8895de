"""A trial's view of the files: it reads the real ones, and all that it changes stays in a folder of its own."""

import os
import re
from typing import Set, Union

Path = Union[str, bytes, "os.PathLike[str]"]


class Overlay:
    def __init__(self, folder: str) -> None:
        self._folder = os.path.abspath(folder)
        self._deleted: Set[str] = set()

    def own(self, path: Path) -> str:
        """Where the trial's version of a path is, or would be."""
        text = os.fsdecode(path)
        whole = re.sub(r"^file://", "", text)
        whole = whole.replace("://", "/") if "://" in whole else os.path.abspath(whole)
        if (whole + os.sep).startswith(self._folder + os.sep):
            return whole
        return os.path.normpath(
            os.path.join(self._folder, os.path.normpath("/" + whole.replace(":", "")).lstrip("/\\"))
        )

    def for_writing(self, path: Path) -> str:
        own = self.own(path)
        os.makedirs(os.path.dirname(own), exist_ok=True)
        return own

    def for_reading(self, path: Path, suffix: str = "") -> str:
        """`suffix` names the file that stands for a prefix, such as a checkpoint's ".index"."""
        own = self.own(path)
        return own if os.path.exists(own + suffix) or self.is_deleted(path) else os.fsdecode(path)

    def delete(self, path: Path) -> None:
        """Hides the real one. The caller removes the trial's own."""
        self._deleted.add(self.own(path))

    def is_deleted(self, path: Path) -> bool:
        own = self.own(path) + os.sep
        return any(own.startswith(each + os.sep) for each in self._deleted)
