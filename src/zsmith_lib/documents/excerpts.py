"""Passages as the tools show them, each under a line that names its file and place.

The lines are read again when an answer gets its sources, so no document can write one itself.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from ..base.records import Record
from .sections import joined_places

UNSURE_REMARK = "Unsure: "
_HEADER_LINE = r"\[(.*)\](?: \(offset \d+\))?"
# The remarks that end a passage. The last marks a gap, where a long result was shortened.
_REMARK_STARTS = ("Matches: ", "Read on with ", "Not read: ", "Note: ", UNSURE_REMARK, "... ")


class Excerpt(Record):
    file: str
    place: str
    text: str

    @property
    def header(self) -> str:
        return " ".join(f"[{joined_places(self.file, self.place)}]".splitlines())

    def shown(self, offset: int = 0) -> str:
        """Put the header above the text. A line of the text that looks like one is indented."""
        where = f" (offset {offset})" if offset else ""
        text = re.sub(f"(?m)^(?={_HEADER_LINE}$)", " ", self.text)
        return f"{self.header}{where}\n{text}"


def excerpts_in(result: str, is_file: Callable[[str], bool]) -> list[Excerpt]:
    """Read a tool's result. Headers that follow each other share the text below them."""
    excerpts = []
    headers: list[str] = []
    lines: list[str] = []
    for line in [*result.split("\n"), f"[{_REMARK_STARTS[0]}]"]:
        header = re.fullmatch(_HEADER_LINE, line)
        if not header:
            lines.append(line)
            continue
        if lines:
            text = "\n".join(lines).strip("\n")
            excerpts += [Excerpt(*_file_and_place(each, is_file), text) for each in headers]
            headers = []
            lines = []
        if not header[1].startswith(_REMARK_STARTS) or is_file(header[1].partition(", ")[0]):
            headers.append(header[1])
    return [excerpt for excerpt in excerpts if excerpt.text.strip()]


def _file_and_place(header: str, is_file: Callable[[str], bool]) -> tuple[str, str]:
    """Split a header. Both parts may have commas."""
    parts = header.split(", ")
    lengths = range(1, len(parts) + 1)
    length = next((each for each in lengths if is_file(", ".join(parts[:each]))), 1)
    return ", ".join(parts[:length]), ", ".join(parts[length:])
