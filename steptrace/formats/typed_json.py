"""Between JSON and dataclasses, with the types checked."""

import math
from typing import Callable, Type, TypeVar, Union

import cattrs

from steptrace.errors import InputError
from steptrace.formats.json_text import Json
from steptrace.text_enum import TextEnum

Typed = TypeVar("Typed")
_converter = cattrs.Converter(omit_if_default=True)


def _only(*accepted: type) -> Callable[[Json, type], Json]:
    """cattrs would turn anything into the type asked for, such as null into "None"."""

    def check(value: Json, _: type) -> Json:
        if type(value) not in accepted or (type(value) is float and not math.isfinite(value)):
            raise ValueError(value)
        if type(value) is int and not -(1 << 63) <= value < 1 << 63:
            raise ValueError(value)
        return value

    return check


def _member(value: Json, kind: Type[TextEnum]) -> TextEnum:
    return kind(value)


for _type in (int, str, bool):
    _converter.register_structure_hook(_type, _only(_type))
_converter.register_structure_hook(float, _only(float, int))
_converter.register_structure_hook(TextEnum, _member)
_converter.register_structure_hook(Union[int, float, str, None], _only(int, float, str, type(None)))


def structure(value: Json, kind: Type[Typed]) -> Typed:
    try:
        return _converter.structure(value, kind)
    except (cattrs.BaseValidationError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"is malformed: {cattrs.transform_error(error)[0]}.") from None


def unstructure(value: object) -> Json:
    """Fields that have their default value are left out."""
    return _converter.unstructure(value)
