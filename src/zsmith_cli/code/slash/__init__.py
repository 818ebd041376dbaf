"""The commands that start with a slash."""
