"""Gives a Keras model's ops the lines that made their layers, since one call of the model makes them all."""

import collections
from typing import Container, Dict, Optional, Set

from steptrace.formats.source_files import frame_at
from steptrace.model.frames import Stack, users_frames
from steptrace.model.tracebacks import Tracebacks
from steptrace.probe import owner
from steptrace.probe.stacks import RawStack


def with_layers_lines(tracebacks: Tracebacks, compiled: RawStack) -> Tracebacks:
    """A line that runs one layer keeps its ops. What `fit` adds to the layers is the work of `compile`'s line."""
    made_at = owner.start([]).keras_lines.made_at
    if not made_at:
        return tracebacks
    layers = {name: _layer_of(name, made_at) for name in tracebacks.stacks if name not in tracebacks.forward}
    lines = {name: users_frames(tracebacks.stacks[name])[-1:] for name in layers}
    sharing: Dict[Stack, Set[Optional[str]]] = collections.defaultdict(set)
    for name, line in lines.items():
        sharing[line].add(layers[name])
    fit_line = next(iter(lines.values()), ()) if compiled else None  # Its graph begins with an argument.
    for name, line in lines.items():
        layer = layers[name]
        if line == fit_line or (layer and len(sharing[line] - {None}) > 1):
            made = made_at.get(layer, ()) if layer else compiled
            tracebacks.stacks[name] += tuple(frame_at(code.co_filename, at, code.co_name) for code, at in made)
    return tracebacks


def _layer_of(op_name: str, made_at: Container[object]) -> Optional[str]:
    """The innermost. A layer that is called again has a number added to its scope."""
    for scope in reversed(op_name.split("/")[:-1]):
        for name in (scope, scope.rstrip("0123456789")[:-1] if scope[-1:].isdigit() else ""):
            if name in made_at:
                return name
    return None
