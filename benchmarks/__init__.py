"""Each benchmark runs steptrace and its peer interleaved in one run, and reports the ratio."""
