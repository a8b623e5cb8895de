"""Predicting a step, and changing where and when its ops run."""
