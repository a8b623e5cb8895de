"""Splices that go together, as whole files and as a diff."""

import ast
import difflib
import functools
import io
import os
from typing import Dict, Iterable, List, Optional, Tuple

from steptrace.model.redaction import diff_without_literals
from steptrace.remedies.inspection import Place
from steptrace.remedies.source.files import SourceFile
from steptrace.remedies.source.splices import Splice


class Patch:
    def __init__(self, splices: Iterable[Splice]) -> None:
        self._by_file: Dict[SourceFile, List[Splice]] = {}
        self._blocks = functools.lru_cache(None)(self._compare)
        for splice in sorted(splices, key=lambda splice: (splice.start, splice.end, splice.rank)):
            self._by_file.setdefault(splice.file, []).append(splice)

    @property
    def fits(self) -> bool:
        """No two splices claim the same text, and what comes out is Python."""
        for file, splices in self._by_file.items():
            try:
                ast.parse(self._text(file))
            except SyntaxError:
                return False
            if any(first.end > second.start for first, second in zip(splices, splices[1:])):
                return False
        return True

    def contents(self) -> Dict[str, bytes]:
        return {file.path: self._text(file).encode(file.encoding) for file in self._by_file}

    def diff(self) -> bytes:
        """Without git's own header, under which its paths would start at a repository's top."""
        lines: List[bytes] = []
        for file in self._by_file:
            name = os.fsencode(file.path.replace(os.sep, "/")) + b"\t" * (" " in file.path)
            lines += difflib.diff_bytes(difflib.unified_diff, *self._lines(file), b"a/" + name, b"b/" + name)
        return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)

    def diff_to_show(self) -> List[str]:
        return [
            line for file in self._by_file for line in diff_without_literals(file.path, file.text, self._text(file))
        ]

    def before(self, place: Place) -> Optional[Place]:
        """Where a line of the patched source was. None if the patch wrote it."""
        for tag, old, _, new, end in self._blocks(place.path):
            if new < place.line <= end:
                return Place(place.path, old + place.line - new) if tag == "equal" else None
        return place

    def after(self, place: Place) -> Place:
        """Where a line will be, or whatever takes its place."""
        for _, old, end, new, _ in self._blocks(place.path):
            if old < place.line <= end:
                return Place(place.path, new + place.line - old)
        return place

    def path_of(self, name: str) -> str:
        """A profile names a file by the end of its path."""
        return next((file.path for file in self._by_file if f"/{file.path}".endswith(f"/{name}")), name)

    def _compare(self, path: str) -> List[Tuple[str, int, int, int, int]]:
        files = (file for file in self._by_file if file.path == path)
        return [block for file in files for block in difflib.SequenceMatcher(None, *self._lines(file)).get_opcodes()]

    def _lines(self, file: SourceFile) -> Tuple[List[bytes], List[bytes]]:
        return io.BytesIO(file.content).readlines(), io.BytesIO(self._text(file).encode(file.encoding)).readlines()

    def _text(self, file: SourceFile) -> str:
        pieces, done = [], 0
        for splice in self._by_file[file]:
            pieces += [file.text[done : splice.start], splice.text]
            done = splice.end
        return "".join(pieces) + file.text[done:]
