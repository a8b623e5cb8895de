"""Keeps imports from release 0.1.0 working, for the modules that held a public name or a class that one needs."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Optional

# From each old module to the modules that hold its names now.
_MODULES = {
    "analysis.profile": ["analysis.tfprof.profile"],
    "analysis.profile_options": ["analysis.tfprof.options"],
    "executions": ["model.executions"],
    "hooks.attaching": ["hooks.adapters.attach"],
    "hooks.compat": ["hooks.runtime.compat"],
    "hooks.cost_model_hook": ["hooks.cost_model"],
    "hooks.live_graph": ["hooks.order", "hooks.placement"],
    "hooks.plain_session": ["hooks.adapters.plain_session"],
    "hooks.profiler_hook": ["hooks.profiler"],
    "hooks.trace_hook": ["hooks.trace"],
    "schedule": ["capture.schedule"],
    "trace": ["model.trace"],
    "triggers": ["capture.triggers"],
}
_RENAMED = {"Facts": "StepInfo"}


class MovedModules:
    """A finder and loader for `sys.meta_path`. It is asked last, and answers only for the names above."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> Optional[ModuleSpec]:
        package, _, rest = name.partition(".")
        return ModuleSpec(name, self) if package == "steptrace" and rest in _MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(module)
        for home in _MODULES[module.__name__.partition(".")[2]]:
            defined = vars(importlib.import_module(f"steptrace.{home}"))
            names.update({name: value for name, value in defined.items() if not name.startswith("_")})
        names.update({old: names[new] for old, new in _RENAMED.items() if new in names})


def install() -> None:
    if not any(isinstance(finder, MovedModules) for finder in sys.meta_path):
        sys.meta_path.append(MovedModules())
