"""A debugging switch was left on."""

from harness import FIXED, fit

fit(run_eagerly=not FIXED)  # planted: overhead
