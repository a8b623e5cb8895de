"""Lays out a checkpoint's tensors."""

import collections

from steptrace.analysis.checkpoint import Contents, Tensor, TensorChange
from steptrace.units import plural, size
from steptrace.views.page import Line, Page, Style, table, warnings

_NUMBER = "{:.4g}".format


def _flags(tensor: Tensor) -> str:
    return ", ".join(f"{number:,} {kind}" for number, kind in ((tensor.nan, "NaN"), (tensor.inf, "Inf")) if number)


def page(contents: Contents) -> Page:
    tensors = contents.tensors
    if contents.other:
        changes = collections.Counter(tensor.change or "unreadable" for tensor in tensors)
        headline = f"From {contents.path} to {contents.other}: " + ", ".join(
            f"{n:,} {change}" for change, n in changes.most_common()
        )
        tensors = [tensor for tensor in tensors if tensor.change != TensorChange.SAME or _flags(tensor)]
    else:
        total = sum(tensor.size for tensor in tensors)
        headline = (
            f"{plural(len(tensors), 'tensor')} with {plural(total, 'value')} "
            f"({size(sum(t.bytes or 0 for t in tensors))})"
        )
    rows = [
        (
            t.name,
            "x".join(map(str, t.shape)) or "scalar",
            t.dtype,
            t.bytes,
            t.min,
            t.max,
            t.mean,
            t.std,
            _flags(t),
            t.change,
            t.max_difference,
        )
        for t in tensors
    ]
    headings = (
        "Tensor",
        "Shape",
        "Type",
        ">Size",
        ">Min",
        ">Max",
        ">Mean",
        ">Std",
        "Not finite",
        "Change",
        ">Largest change",
    )
    return [
        Line(headline + ".", Style.HEADLINE),
        *warnings(f"{tensor.name} holds {_flags(tensor)}." for tensor in tensors if _flags(tensor)),
        *table(headings, rows, (str, str, str, size, *[_NUMBER] * 4, str, str, _NUMBER)),
        *(Line(f"{tensor.name} = {tensor.values}") for tensor in tensors if tensor.values is not None),
    ]
