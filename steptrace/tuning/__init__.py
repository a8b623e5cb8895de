"""Finds a job's fastest settings by trying them."""
