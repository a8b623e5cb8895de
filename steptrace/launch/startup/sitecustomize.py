"""Runs before the script, undoes all signs of how it got there, and arms the tracing."""

import os
import sys


def _arm(here: str, python_path: str, text: str, descriptor: str) -> None:
    own_imports = __import__("own_imports").OwnImports(python_path.split(os.pathsep) if python_path else [])
    del sys.modules["own_imports"]
    sys.path[:] = [entry for entry in sys.path if entry != here]
    with own_imports:
        import importlib
        import importlib.util
        import json

        # By its path, as a checkout that is not installed is not on the script's own path.
        spec = importlib.util.spec_from_file_location(
            "steptrace", os.path.join(os.path.dirname(os.path.dirname(here)), "__init__.py")
        )
        assert spec and spec.loader
        sys.modules["steptrace"] = package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        settings = importlib.import_module("steptrace.launch.settings").LaunchSettings(**json.loads(text))
        arm = importlib.import_module("steptrace.launch.in_script").arm
        arm(settings, own_imports, int(descriptor) if descriptor else None)


def _start() -> None:
    here, _, python_path = os.environ.pop("PYTHONPATH").partition(os.pathsep)
    if python_path:
        os.environ["PYTHONPATH"] = python_path
    try:
        _arm(here, python_path, os.environ.pop("STEPTRACE_RUN"), os.environ.pop("STEPTRACE_SCRIBE", ""))
    except Exception as error:
        why = f"{type(error).__name__}: {error}"
        print(
            f"steptrace: nothing is recorded, as steptrace could not start ({why}). The script runs.", file=sys.stderr
        )
    sys.path[:] = [entry for entry in sys.path if entry != here]

    import importlib.util

    this = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")  # The one that this file stood in front of.
    sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    _start()
