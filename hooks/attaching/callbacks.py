"""Would a Keras callback notice if it were called for fewer batches?"""

import dis
from typing import Any, Sequence

_PER_BATCH = [f"on_{stage}batch_{end}" for stage in ("", "train_", "test_", "predict_") for end in ("begin", "end")]
_PASSIVE = ("Callback", "ProgbarLogger")  # Keras's, and steptrace's of the first name.
_PASSIVE_BY_EPOCH = ("ModelCheckpoint", "TensorBoard", "BackupAndRestore")
_IDLE_INSTRUCTIONS = {"RESUME", "NOP", "LOAD_CONST", "RETURN_VALUE", "RETURN_CONST"}


def acts_on_batches(callback: Any) -> bool:
    by_epoch = "epoch" in (getattr(callback, "save_freq", ""), getattr(callback, "update_freq", ""))
    passive = (*_PASSIVE, *_PASSIVE_BY_EPOCH * by_epoch)
    for name in _PER_BATCH:
        owner = next((owner for owner in (callback, *type(callback).__mro__) if name in vars(owner)), None)
        if owner and not (_is_a_librarys(owner, passive) or _does_nothing(getattr(callback, name))):
            return True
    return False


def _is_a_librarys(owner: Any, names: Sequence[str]) -> bool:
    return getattr(owner, "__name__", "") in names and any(name in owner.__module__ for name in ("keras", "steptrace"))


def _does_nothing(method: Any) -> bool:
    """Callbacks are often written out with a bare `return` or `pass` for every event."""
    code = getattr(method, "__code__", None)
    return code is not None and _IDLE_INSTRUCTIONS.issuperset(step.opname for step in dis.get_instructions(code))
