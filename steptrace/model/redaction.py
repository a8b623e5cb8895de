"""Takes out of a text whatever could be a secret, since people attach their profiles to bug reports."""

import contextlib
import difflib
import functools
import os
import re
import sys
import tokenize
from typing import List, Sequence

HIDDEN = "..."
PRIVATE = "private"  # In a field's metadata: it is for the terminal, and stays out of JSON.
_KEPT = (tokenize.NAME, tokenize.OP, tokenize.NUMBER)
_LONGEST_LINE = 200
_SHORTEST_SECRET = 6  # Shorter values, such as "true" and "root", are words that any message may have.
_SHORTEST_HOME = 5  # As "/root" is. Anything shorter would turn up in a tensor's bytes by chance.
_QUOTED_FRAME = re.compile(r'^( *)File ".*", line \d+.*\n(?:\n?\1  (?! *File ").*\n)*', re.MULTILINE)
_HOST_IN_A_NAME = re.compile(
    r"[\w.-]+\.(?=xplane\.pb|trace\.json\.gz)|(?<=tfevents)\.[\w.-]*\w"
)  # As TensorFlow names them.
_FOLDERS = re.compile(r"(?<![\w.:/-])(?:\w+://|[A-Za-z]:\\|/(?!job:|device:|host:|[cg]pu:))(?:[^\s:/\\]*[/\\])+")
_QUOTED = re.compile(r"""(?<!\w)b?(['"]).*?(?:(?<!\\)\1|$)""")


def without_literals(lines: Sequence[str]) -> List[str]:
    """Python source, stripped, with "..." for each string and no comments. What cannot be parsed is left out."""
    kept, depth, end, broken_row = [""] * (len(lines) + 1), 0, (0, 0), 0
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(functools.partial(next, iter(lines), "")):
            kind, (row, column) = tokenize.tok_name[token.type], token.start
            opens = kind.endswith("STRING_START")  # From Python 3.12, an f-string comes in pieces.
            if token.type == tokenize.ERRORTOKEN and token.string.strip():
                broken_row = row  # A quote that never closes.
            elif not depth and row != broken_row and (opens or token.type in (*_KEPT, tokenize.STRING)):
                gap = " " if kept[row - 1] and (row, column) > end else ""
                kept[row - 1] += gap + (token.string if token.type in _KEPT else f'"{HIDDEN}"')
            depth += opens - kind.endswith("STRING_END")
            end = token.end
    return [line[:_LONGEST_LINE] for line in kept[: len(lines)]]


def line_without_literals(line: str) -> str:
    """For a line that comes without its file. One that may begin inside a long string is left out whole."""
    return "" if line.count('"""') % 2 or line.count("'''") % 2 else without_literals([line])[0]


def without_quoted(text: str) -> str:
    """For prose that may quote one of the program's values."""
    return _QUOTED.sub(f"'{HIDDEN}'", text)


def without_settings(text: str) -> str:
    """Less whatever it quotes of this process's arguments and environment."""
    values = {*(each.partition("=")[2] or each for each in sys.argv[1:]), *os.environ.values()}
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= _SHORTEST_SECRET and not value.replace(".", "").isdecimal():
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", HIDDEN, text) if value in text else text
    return text


def without_traceback(message: str) -> str:
    """TensorFlow's errors quote the source lines that made an op, and those of an exception in a `py_func`."""
    return _QUOTED_FRAME.sub("", message)


def without_home(data: bytes) -> bytes:
    """For any file: the home folder becomes "~", padded with slashes, so that a protobuf's lengths stay right."""
    home = os.fsencode(os.path.expanduser("~")).rstrip(b"/")
    return data.replace(home + b"/", b"~".ljust(len(home) + 1, b"/")) if len(home) >= _SHORTEST_HOME else data


def without_folders(text: str) -> str:
    """A path becomes its last part, since the rest names a home folder, a bucket or a host."""
    return _HOST_IN_A_NAME.sub("", _FOLDERS.sub("", text))


def diff_without_literals(name: str, old: str, new: str) -> List[str]:
    """The lines in which two versions of a Python file differ, with two on either side."""
    versions = [text.splitlines(keepends=True) for text in (old, new)]
    before, after = (
        [line[: len(line) - len(line.lstrip(" \t"))] + kept for line, kept in zip(lines, without_literals(lines))]
        for lines in versions
    )
    found = []
    for group in difflib.SequenceMatcher(None, versions[0], versions[1]).get_grouped_opcodes(2):
        found.append(f"@@ {name}:{group[0][1] + 1}")
        for tag, old_start, old_end, new_start, new_end in group:
            found += [(" " if tag == "equal" else "-") + line for line in before[old_start:old_end]]
            found += ["+" + line for line in after[new_start:new_end] if tag != "equal"]
    return found
