"""Many jobs at once: the engine, and the kinds of batch that the library runs on it."""
