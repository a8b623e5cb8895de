"""Takes apart what `Session.run` accepts as fetches."""

from typing import Any, Iterable, Iterator, Optional

from steptrace.hooks.runtime.compat import tf


def parts_of(fetches: Any) -> Optional[Iterable[Any]]:
    """Only the class is asked: a mirrored variable adds an op to the graph to answer for an unknown attribute."""
    if isinstance(fetches, (list, tuple)):
        return fetches
    if hasattr(fetches.__class__, "keys"):
        return list(fetches.values())
    attributes = getattr(fetches.__class__, "__attrs_attrs__", None)
    return None if attributes is None else [getattr(fetches, attribute.name) for attribute in attributes]


def leaves(fetches: Any) -> Iterator[Any]:
    parts = parts_of(fetches)
    if parts is None:
        yield fetches
    for part in parts or ():
        yield from leaves(part)


def is_composite(fetch: Any) -> bool:
    return isinstance(fetch, (tf.SparseTensor, tf.IndexedSlices))
