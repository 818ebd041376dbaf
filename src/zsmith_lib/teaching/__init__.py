"""Worked examples, shown to a model as earlier turns."""
