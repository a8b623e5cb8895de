"""Nothing is wrong."""

from harness import fit

fit(steps_per_epoch=3000)
