"""Notes the lines that make and compile Keras's layers, which no op's own traceback shows."""

import inspect
import sys
from typing import Any, Dict

from steptrace.formats.source_files import locate
from steptrace.interception import Patches
from steptrace.model.frames import Origin
from steptrace.probe.stacks import RawStack, stack_at

_MOST_KEPT = 20_000
_MAKES_PARTS = ("__init__", "__call__", "build")


class KerasLines:
    def __init__(self) -> None:
        self.made_at: Dict[object, RawStack] = {}  # By a layer's name, which is all that its ops know, or a model's id.

    def watch(self, patches: Patches) -> None:
        patches.when_imported("Layer.made", self._note_layer)
        patches.when_imported("Model.compile", self._note_compile)

    def _note_layer(self, method: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
        result = method(layer, *args, **kwargs)
        name = getattr(layer, "name", None)
        if isinstance(name, str):
            self._note(name, layer)
        return result

    def _note_compile(self, compile_model: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        result = compile_model(model, *args, **kwargs)
        self._note(id(model), model)
        return result

    def _note(self, key: object, made: Any) -> None:
        """The user's innermost line, outside its own constructors. None for a part that one of Keras's layers made."""
        constructors = [vars(kind)["__init__"] for kind in type(made).__mro__ if "__init__" in vars(kind)]
        own = {id(getattr(inspect.unwrap(each), "__code__", None)) for each in constructors}
        for code, line in (each for each in stack_at(sys._getframe()) if id(each[0]) not in own):
            if locate(code.co_filename)[1] != Origin.FRAMEWORK:
                self.made_at.pop(key, None)
                self.made_at[key] = ((code, line),)
                break
            if code.co_name in _MAKES_PARTS:
                break
        for oldest in list(self.made_at)[: _MOST_KEPT // 2] if len(self.made_at) > _MOST_KEPT else ():
            self.made_at.pop(oldest, None)
