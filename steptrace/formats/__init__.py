"""Readers and writers: files on one side, `Trace` and TensorFlow's messages on the other."""
