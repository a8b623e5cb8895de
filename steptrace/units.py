"""Quantities in the units that a person reads."""

import contextlib
import contextvars
from typing import Iterator, Optional, Sequence

UNKNOWN = "?"
_microseconds = contextvars.ContextVar("microseconds", default=" us")


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    for unit in units:
        if abs(value) < 999.5 or unit == units[-1]:
            break
        value /= step
    return f"{value:.3g}{unit}" if abs(value) < 999.5 else f"{value:,.0f}{unit}"


def duration(micros: Optional[float]) -> str:
    return UNKNOWN if micros is None else _scaled(micros, 1000, (_microseconds.get(), " ms", " s"))


@contextlib.contextmanager
def for_a_page() -> Iterator[None]:
    """A page can show any character, and a terminal may not."""
    token = _microseconds.set(" \u00b5s")
    try:
        yield
    finally:
        _microseconds.reset(token)


def size(byte_count: Optional[float]) -> str:
    return UNKNOWN if byte_count is None else _scaled(byte_count, 1000, (" B", " kB", " MB", " GB", " TB"))


def count(number: Optional[float]) -> str:
    return UNKNOWN if number is None else _scaled(number, 1000, ("", "k", "M", "G", "T", "P"))


def share(part: float, whole: float) -> str:
    return f"{part / whole:.0%}" if whole else UNKNOWN


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def tidy(number: float) -> float:
    """A plain int where the value is whole, for JSON and CSV."""
    rounded = round(float(number), 3)
    return int(rounded) if rounded.is_integer() else rounded
