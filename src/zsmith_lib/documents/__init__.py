"""The user's own documents: reading their formats, an index of them, and the tools."""
