"""The agent that builds, tests, repairs and reuses its own tools."""
