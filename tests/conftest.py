"""tests/core needs no TensorFlow, and runs on the oldest Python and on one without it.

tests/tf runs on each version.
"""

import importlib.util
import os
import sys

from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.pop("TF_CONFIG", None)
settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

if importlib.util.find_spec("tensorflow") is None:
    collect_ignore = ["tf"]
elif sys.version_info >= (3, 8):
    collect_ignore = ["core"]
    if importlib.util.find_spec("tensorflow_estimator"):
        # TF 2.15 is tested for its Estimator. These use none, and run on the versions before and after it.
        collect_ignore += [
            f"tf/test_{name}.py"
            for name in ("estimates", "faults", "files", "flops", "measured_plans", "memory", "planning", "profile")
        ]
