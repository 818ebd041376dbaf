"""Helping a small model through a job of several steps."""
