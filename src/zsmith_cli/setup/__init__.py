"""Getting started, and checking a setup: `new`, `trust` and `doctor`."""
