"""A process beside the trainer, at low priority, that keeps its record, converts its traces and watches it."""
