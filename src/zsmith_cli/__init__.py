"""The `zsmith` command. It imports the library, never the reverse."""
