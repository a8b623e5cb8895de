"""Reference trainers and experiments. Run one as `python -m steptrace.models.NAME`."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # TensorFlow reads it once, on import.
