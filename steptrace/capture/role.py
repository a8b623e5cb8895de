"""What one run of a loop means for the count of steps."""

from typing import NamedTuple, Optional


class RunRole(NamedTuple):
    is_step: bool
    stride: Optional[int] = 1  # None: unknown until it is seen.
    regular: bool = True  # False: it may add nothing, or add again and again.
    resets: bool = False  # It sets the counter, as a restore does.
