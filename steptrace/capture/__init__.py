"""When to trace: schedules, triggers and the step count. Nothing here knows of TensorFlow or of files."""
