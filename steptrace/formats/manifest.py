"""A run folder's manifest: what was written, what was missed, and why."""

import json
from typing import Any, Dict, Iterator, List

from steptrace.errors import InputError
from steptrace.formats import layout

Entry = Dict[str, Any]
_LISTS = ("steps", "earlier", "missed", "problems", "failures")
_KEPT = {"missed": 1000, "problems": 20, "failures": 20}


class NewerFormatError(InputError):
    """Reading on could give wrong numbers, so this is never just a warning."""


class Manifest:
    def __init__(self) -> None:
        self.header: Entry = {"format_version": layout.FORMAT_VERSION}
        self.steps: List[Entry] = []  # Oldest first.
        self.earlier: List[Entry] = []  # Steps that a later run traced again.
        self.missed: List[Entry] = []
        self.problems: List[Entry] = []
        self.failures: List[Entry] = []

    @classmethod
    def loads(cls, text: bytes) -> "Manifest":
        """Raises InputError for a manifest that is not for this version, and ValueError for a damaged one."""
        content = json.loads(text)
        version = content.get("format_version") if isinstance(content, dict) else None
        if not isinstance(version, int):
            raise InputError(f"its {layout.MANIFEST} is not steptrace's.")
        if version > layout.FORMAT_VERSION:
            raise NewerFormatError(f"written in format {version}, by a newer steptrace. Upgrade to open it.")
        manifest = cls()
        for name in _LISTS:
            entries = content.pop(name, [])
            if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
                raise ValueError(f"{name!r} is not a list of entries")
            setattr(manifest, name, entries)
        for entry in manifest.steps + manifest.earlier:
            files = entry.get("files")
            if not isinstance(entry.get("step"), int) or not isinstance(files, dict):
                raise ValueError("a step has no number or files")
            # Retention deletes these names, so none may lead out of the folder.
            if not all(layout.is_step_path(name) and isinstance(size, int) for name, size in files.items()):
                raise ValueError(f"step {entry['step']} lists a file that is not a step's")
        manifest.header = content
        return manifest

    def chunks(self) -> Iterator[str]:
        """JSON with one entry to a line."""
        yield "{\n" + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in self.header.items())
        for name in _LISTS:
            entries = getattr(self, name)
            del entries[: -_KEPT.get(name, len(entries) + 1)]
            lines = ",".join("\n  " + json.dumps(entry) for entry in entries)
            yield f',\n "{name}": [{lines}\n ]' if entries else f',\n "{name}": []'
        yield "\n}\n"
