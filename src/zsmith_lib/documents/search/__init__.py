"""The index of a collection, and finding passages in it by their words and their meaning."""
