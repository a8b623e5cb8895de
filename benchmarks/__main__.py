"""python -m benchmarks [NAME...]. It exits 1 if a target is missed."""

import importlib
import logging
import os
import sys
import tempfile

from benchmarks import measure

NAMES = (
    "untraced",
    "traced",
    "default_profile",
    "budget",
    "children",
    "whole_job",
    "long_job",
    "diagnosis",
    "diagnosis_tf2",
    "roofline",
    "untraced_keras",
    "tuning",
    "memory",
    "formats",
    "scaling",
    "soak",
    "noise",
    "prediction",
    "placement",
    "real_placement",
)

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
if not set(sys.argv[1:]) <= set(NAMES):
    sys.exit(f"Choose from: {' '.join(NAMES)}")
for name in sys.argv[1:] or NAMES:
    benchmark = importlib.import_module(f"benchmarks.{name}")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark.run(scratch)
sys.exit(bool(measure.missed))
