"""A result laid out as lines and tables, which the terminal and the HTML report both draw."""

from dataclasses import dataclass, field
from typing import Any, Iterable, List, Optional, Sequence, Union


@dataclass
class Line:
    text: str
    style: str = ""  # "headline", "warning" or "note".


@dataclass
class Table:
    """A heading that starts with ">" marks a column of numbers."""

    headings: Sequence[str]
    rows: List[Sequence[str]]
    sort_keys: List[Sequence[Any]] = field(default_factory=list)


Page = List[Union[Line, Table]]


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]], formats: Optional[Sequence[Any]] = None) -> Page:
    """Formats each column with its function, and leaves out empty columns and an empty table."""
    values = list(rows)
    shown = [index for index in range(len(headings)) if any(row[index] not in (None, "") for row in values)]
    styles = formats or [str] * len(headings)
    cells: List[Sequence[str]] = [["" if row[i] is None else styles[i](row[i]) for i in shown] for row in values]
    return [Table([headings[i] for i in shown], cells, [[row[i] for i in shown] for row in values])] if values else []


def warnings(texts: Iterable[str]) -> Page:
    return [Line(text, "warning") for text in texts]
