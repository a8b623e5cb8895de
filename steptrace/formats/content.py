"""What a writer returns: a file's bytes, its text, or its text a piece at a time."""

from typing import Iterable, Union

Content = Union[bytes, str, Iterable[str]]
