"""Runs before the script, undoes all signs of how it got there, and arms the tracing."""

import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    own_imports_class = __import__("own_imports").OwnImports
    del sys.modules["own_imports"]
    sys.path[:] = [entry for entry in sys.path if entry != here]
    python_path = os.environ.pop("PYTHONPATH").split(os.pathsep)
    own_imports = own_imports_class(python_path)
    with own_imports:
        import importlib
        import importlib.util
        import json

        settings = json.loads(os.environ.pop("STEPTRACE_RUN"))
        if settings["python_path"] is not None:
            os.environ["PYTHONPATH"] = settings["python_path"]

        # By its path, as a checkout that is not installed is not on the script's own path.
        spec = importlib.util.spec_from_file_location(
            "steptrace", os.path.join(os.path.dirname(os.path.dirname(here)), "__init__.py")
        )
        assert spec and spec.loader
        sys.modules["steptrace"] = package = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(package)
        launch_settings = importlib.import_module("steptrace.launch.settings").LaunchSettings(**settings)
        importlib.import_module("steptrace.launch.in_script").arm(launch_settings, own_imports)

    this = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")  # The one that this file stood in front of.
    sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    _start()
