"""One module for each kind of cause. Each function there yields the findings that the evidence supports."""
