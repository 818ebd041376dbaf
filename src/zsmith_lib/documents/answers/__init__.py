"""Holding an answer to the documents, and giving it its sources."""
