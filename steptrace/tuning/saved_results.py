"""Reads back the JSON of `tune` or `verify`."""

import os
import re
from typing import Union

from steptrace.errors import InputError, naming_input
from steptrace.formats.files import json_text, typed_json
from steptrace.formats.files.file_content import FileContent
from steptrace.tuning.searching.result import Tuning
from steptrace.tuning.verification import Verification

Result = Union[Tuning, Verification]
_FIRST_KEY = re.compile(r'\s*\{\s*"(improved|faster)"')


def is_one(path: str) -> bool:
    with naming_input(path):
        return path.endswith(".json") and os.path.isfile(path) and bool(_FIRST_KEY.match(_opening(path)))


def _opening(path: str) -> str:
    content = FileContent(path)
    return content.opening if content.is_text else ""


def read(path: str) -> Result:
    with naming_input(path):
        content = FileContent(path)
        document = json_text.documents(content.text)[0] if json_text.is_json(content) else None
        if isinstance(document, dict) and "improved" in document:
            return typed_json.structure({**document, "trials": []}, Tuning)
        if isinstance(document, dict) and "faster" in document:
            return typed_json.structure(document, Verification)
        raise InputError("is neither the .trials.json of `steptrace tune` nor what `steptrace verify --json` prints.")
