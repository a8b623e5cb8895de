"""Small changes to a file's text, laid out as the text around them is."""

import re
from typing import List, NamedTuple, Sequence

from steptrace.remedies.source.files import Node, SourceFile, keyword, span


class Splice(NamedTuple):
    file: SourceFile
    start: int
    end: int
    text: str
    rank: int = 0  # Among insertions at one place.


def replace(node: Node, text: str) -> Splice:
    return Splice(node.file, *span(node), text)


def replace_around(node: Node, kept: Sequence[Node], texts: Sequence[str]) -> List[Splice]:
    """What is before, between and after those parts of it, which are thereby left free for other edits."""
    edges = [span(node)[0], *(edge for part in kept for edge in span(part)), span(node)[1]]
    return [Splice(node.file, start, end, text) for start, end, text in zip(edges[::2], edges[1::2], texts)]


def append(node: Node, text: str, rank: int = 0) -> Splice:
    return Splice(node.file, span(node)[1], span(node)[1], text, rank)


def line_start(file: SourceFile, offset: int) -> int:
    return file.text.rfind("\n", 0, offset) + 1


def line_end(file: SourceFile, offset: int) -> int:
    """Before its line break."""
    found = re.compile(r"\r?\n").search(file.text, offset)
    return found.start() if found else len(file.text)


def indent_of(statement: Node) -> str:
    return _before(statement.file, span(statement)[0])


def has_own_lines(statement: Node) -> bool:
    after = statement.file.text[span(statement)[1] : line_end(statement.file, span(statement)[1])].strip()
    return not indent_of(statement).strip() and after[:1] in ("", "#")


def lines_of(first: Node, last: Node, without: Sequence[Node] = ()) -> List[str]:
    """Of those statements and all between them, less their common indent."""
    file, indent = first.file, indent_of(first)
    cuts = [offset for cut in map(remove, without) for offset in (cut.start, cut.end)]
    ends = [line_start(file, span(first)[0]), *cuts, line_end(file, span(last)[1])]
    text = "".join(file.text[start:end] for start, end in zip(ends[::2], ends[1::2]))
    return [line[len(indent) :] if line.startswith(indent) else line for line in text.split(file.newline)]


def one_indent(statement: Node) -> str:
    """What the block that it is in adds to its header's."""
    return indent_of(statement)[len(indent_of(statement.parent)) :] if statement.parent.parent else "    "


def with_comments(statement: Node) -> List[str]:
    """Its lines, and those of the comments that lead up to it."""
    file = statement.file
    comments = file.text[_start_of_comments(statement) : line_start(file, span(statement)[0])].splitlines()
    return [*map(str.lstrip, comments), *lines_of(statement, statement)]


def put_before(statement: Node, lines: List[str], rank: int = 0) -> Splice:
    """And before its comments."""
    file, start = statement.file, _start_of_comments(statement)
    return Splice(file, start, start, _joined(file, indent_of(statement), lines) + file.newline, rank)


def remove(statement: Node) -> Splice:
    """With its comments."""
    file = statement.file
    return Splice(file, _start_of_comments(statement), line_end(file, span(statement)[1]) + len(file.newline), "")


def replace_lines(first: Node, last: Node, lines: List[str]) -> Splice:
    file = first.file
    start, end = line_start(file, span(first)[0]), line_end(file, span(last)[1])
    return Splice(file, start, end, _joined(file, indent_of(first), lines))


def set_keyword(call: Node, name: str, value: str) -> Splice:
    file, tokens = call.file, call.file.tokens
    if keyword(call, name):
        return replace(keyword(call, name), value)
    given, closing = [*call.args, *call.keywords], call.last_token
    before = tokens.prev_token(closing)
    if not given:
        return Splice(file, before.endpos, before.endpos, f"{name}={value}")
    lead = _before(
        file, max(span(getattr(last, "value", last) if last in call.keywords else last)[0] for last in given)
    )
    alone = re.fullmatch(r"(\s*)(\w+\s*=\s*)?", lead)
    if before.string == "," and alone and not _before(file, closing.startpos).strip():
        start = line_start(file, closing.startpos)
        return Splice(file, start, start, f"{alone[1]}{name}={value},{file.newline}")
    gap = file.newline + alone[1] if alone else " "
    return Splice(file, before.endpos, before.endpos, f"{',' * (before.string != ',')}{gap}{name}={value}")


def _start_of_comments(statement: Node) -> int:
    file, start = statement.file, line_start(statement.file, span(statement)[0])
    while start and file.text.startswith(f"{indent_of(statement)}# ", line_start(file, start - 1)):
        start = line_start(file, start - 1)
    return start


def _before(file: SourceFile, offset: int) -> str:
    return file.text[line_start(file, offset) : offset]


def _joined(file: SourceFile, indent: str, lines: List[str]) -> str:
    return file.newline.join(line and indent + line for line in lines)
