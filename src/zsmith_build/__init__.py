"""Builds what ships, with the standard library alone."""
