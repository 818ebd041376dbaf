"""Passages as the tools show them, each under a line that names its file and place.

The lines are read again when an answer gets its sources, so no document can write one itself.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from ..base.records import Record
from .sections import joined_places

UNSURE_REMARK = "Unsure: "
_HEADER_LINE = r"\[(.*)\](?: \(offset \d+\))?"  # such as "[rules.pdf, page 3] (offset 1200)"
# The remarks that end a passage. The last marks a gap, where a long result was shortened.
_REMARK_STARTS = ("Matches: ", "Read on with ", "Not read: ", "Note: ", UNSURE_REMARK, "... ")


class Excerpt(Record):
    """A passage or a query's rows, with the file and the place that they are from."""

    file: str
    place: str
    text: str

    @property
    def header(self) -> str:
        return " ".join(f"[{joined_places(self.file, self.place)}]".splitlines())

    def shown(self, offset: int = 0) -> str:
        """Return the text under its header. A line that looks like a header is indented."""
        where = f" (offset {offset})" if offset else ""
        text = re.sub(f"(?m)^(?={_HEADER_LINE}$)", " ", self.text)
        return f"{self.header}{where}\n{text}"


def excerpts_in(result: str, is_file: Callable[[str], bool]) -> list[Excerpt]:
    """Read a tool's result. Headers that follow each other share the text below them."""
    excerpts = []
    headers: list[str] = []
    lines: list[str] = []
    for line in result.split("\n"):
        bracketed = re.fullmatch(_HEADER_LINE, line)
        if not bracketed:
            lines.append(line)
            continue
        if lines:
            excerpts += _excerpts_under(headers, lines, is_file)
            headers = []
            lines = []
        if not _is_remark(bracketed[1], is_file):
            headers.append(bracketed[1])
    return excerpts + _excerpts_under(headers, lines, is_file)


def _is_remark(bracketed: str, is_file: Callable[[str], bool]) -> bool:
    """Say whether a line in brackets is a remark. A file's name may start like one."""
    return bracketed.startswith(_REMARK_STARTS) and not is_file(bracketed.partition(", ")[0])


def _excerpts_under(
    headers: list[str], lines: list[str], is_file: Callable[[str], bool]
) -> list[Excerpt]:
    """Make an excerpt of some lines for each of their headers, unless they are blank."""
    text = "\n".join(lines).strip("\n")
    if not text.strip():
        return []
    excerpts = []
    for header in headers:
        file, place = _file_and_place(header, is_file)
        excerpts.append(Excerpt(file, place, text))
    return excerpts


def _file_and_place(header: str, is_file: Callable[[str], bool]) -> tuple[str, str]:
    """Split a header at the first comma that ends a file's name. Both parts may have commas."""
    parts = header.split(", ")
    for length in range(1, len(parts) + 1):
        file = ", ".join(parts[:length])
        if is_file(file):
            return file, ", ".join(parts[length:])
    file, _, place = header.partition(", ")
    return file, place
