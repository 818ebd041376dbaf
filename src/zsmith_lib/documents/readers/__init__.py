"""Turning each format into sections of text."""
