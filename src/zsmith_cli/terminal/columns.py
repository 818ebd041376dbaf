"""Rows of cells as lines of text."""

from __future__ import annotations

from collections.abc import Sequence

from zsmith import printable


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Pad each column to its widest cell."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    widths[-1] = 0  # the last column needs no padding
    lines = []
    for row in rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths)]
        lines.append(printable("  ".join(padded)).rstrip())
    return lines
