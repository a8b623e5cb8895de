"""Runs a script that nobody edits, with hooks attached."""
