"""Runs quick_start.py as code of no file. The collector calls it at any moment, and it must not pass for a user."""

import os

with open(os.path.join(os.path.dirname(__file__), "quick_start.py"), "rb") as file:
    eval(compile(file.read(), "<frozen quick_start>", "exec"), {})
