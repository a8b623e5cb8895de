"""The one way in which steptrace steps in front of somebody else's function, and steps away again."""

import functools
import inspect
import sys
import weakref
from types import MethodType
from typing import Any, Callable, List

from steptrace import internals

_ABSENT = object()
Replacement = Callable[..., Any]  # It is given the original, and then the call's arguments.


class Interception:
    """Calls `replacement(original, *arguments)` in place of `owner.name`, until `undo` or the end of a `with` block.

    The owner may be a class, a module or a single object. It is not kept alive, so a session that its program drops
    still frees its memory at once.
    """

    def __init__(self, owner: Any, name: str, replacement: Replacement) -> None:
        self._owner, self._name = weakref.ref(owner), name
        self._shadowed = shadowed = vars(owner).get(name, _ABSENT)
        self._active = active = [True]  # The wrapper reads this and not `self`, which would make a cycle.
        alive, kind, original = self._owner, type(owner), getattr(owner, name)
        if shadowed is _ABSENT and not inspect.isclass(owner):
            # A bound method would keep the object alive, so it is bound anew for each call.
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                method = MethodType(getattr(kind, name), alive())
                return replacement(method, *args, **kwargs) if active else method(*args, **kwargs)

        else:

            @functools.wraps(original)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                return replacement(original, *args, **kwargs) if active else original(*args, **kwargs)

        self._wrapper = wrapper
        setattr(owner, name, wrapper)

    def undo(self) -> None:
        """If somebody has wrapped the wrapper since, theirs stays, and this one only passes calls on."""
        self._active.clear()
        owner = self._owner()
        if owner is None or vars(owner).get(self._name) is not self._wrapper:
            return
        if self._shadowed is _ABSENT:
            delattr(owner, self._name)
        else:
            setattr(owner, self._name, self._shadowed)

    def __enter__(self) -> "Interception":
        return self

    def __exit__(self, *error: object) -> None:
        self.undo()


class Patches:
    """Changes to other people's code that are undone together. Names are those of `internals`."""

    def __init__(self) -> None:
        self._undoing: List[Callable[[], object]] = []
        self.is_undone = False

    def on(self, owner: Any, name: str, replacement: Replacement) -> None:
        self._undoing.append(Interception(owner, name, replacement).undo)

    def at(self, name: str, replacement: Replacement) -> None:
        """It does nothing for a name that this TensorFlow lacks."""
        found = internals.home(name)
        if found:
            self.on(*found, replacement)

    def when_imported(self, name: str, replacement: Replacement) -> None:
        import wrapt

        def look(pending: List[str], _: object) -> None:
            module, path = pending[0].split(":") if pending and not self.is_undone else ("", "")
            loaded = getattr(sys.modules.get(module), "__dict__", {}).get(path.partition(".")[0])
            found = loaded and internals.home_in(loaded, path.partition(".")[2])
            if found and loaded.__module__ == module:  # Otherwise the class has its own line in the table.
                pending.clear()
                self.on(*found, replacement)

        for home in internals.LATE_NAMES[name]:
            module, hook = home.partition(":")[0], functools.partial(look, [home])
            wrapt.register_post_import_hook(hook, module)
            if module.startswith(("keras", "tf_keras")):  # If Keras imports TensorFlow, it may be half loaded now.
                wrapt.register_post_import_hook(hook, f"{module.partition('.')[0]}.layers")

    def set(self, owner: Any, name: str, value: Any) -> None:
        """Gives a module or an object another value, unless somebody has since given it theirs."""
        attributes = vars(owner)
        before, attributes[name] = attributes.get(name, _ABSENT), value

        def undo() -> None:
            if attributes.get(name) is value:
                attributes.pop(name) if before is _ABSENT else attributes.update({name: before})

        self._undoing.append(undo)

    def delete(self, owner: type, name: str) -> None:
        self._undoing.append(functools.partial(setattr, owner, name, vars(owner)[name]))
        delattr(owner, name)

    def undo(self) -> None:
        self.is_undone = True
        while self._undoing:
            self._undoing.pop()()
