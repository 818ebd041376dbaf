"""A document's text, in the parts that an answer can cite."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from ..base.records import Record
from ..base.text import listed
from .tables import Table

LONGEST_PLACE = 100
IS_ENCRYPTED = "it is encrypted; save a copy without the password"
_CODE_FENCE_START = "`{3,}(?=[^`]*$)|~{3,}"  # "```python" or "~~~", but not "```code```"
_MARKDOWN_HEADING = r"#{1,6} +(\S.*)"


class UnreadableDocument(ValueError):
    """A file gives no text. The message is a clause that says why, and what would help."""


class Section(Record):
    """A page, a slide, a sheet, or what stands under one heading.

    Attributes:
        place: Such as "page 3", or "" for a text that has no parts.
        is_heading: Whether the text starts with its place, and so needs no label.
        row_numbers: For a sheet, the number of the row on each line.
    """

    place: str
    text: str
    is_heading: bool = False
    row_numbers: Sequence[int] = ()

    @property
    def labelled(self) -> str:
        """The text under a line such as "[page 3]", unless it starts with its place."""
        if self.place and not self.is_heading:
            return f"[{self.place}]\n{self.text}"
        return self.text


class Sheet(Record):
    """A table of a CSV file or a workbook. `delimiter` hints at how its numbers are written."""

    place: str
    name: str
    table: Table
    delimiter: str = ""

    @property
    def section(self) -> Section:
        return Section(self.place, self.table.text, row_numbers=self.table.numbers)


class Document(Record):
    """What has been read of a file.

    Attributes:
        unread: What it holds that could not be read, each as a phrase such as "pictures".
        unsure_words: The words of a scan that may well have been misread.
    """

    sections: Sequence[Section]
    unread: Sequence[str] = ()
    sheets: Sequence[Sheet] = ()
    unsure_words: Sequence[str] = ()

    @property
    def text(self) -> str:
        return "\n\n".join(section.labelled for section in self.sections)

    @property
    def remark(self) -> str:
        """A line to append to the text, which names what is unread."""
        return f"\n[Not read: {'; '.join(self.unread)}.]" if self.unread else ""


def joined_places(*places: str) -> str:
    """Return a place such as "sheet May, row 2", without the parts that are empty."""
    return ", ".join(filter(None, places))


def named_pages(numbers: Iterable[int]) -> str:
    """Return a phrase such as "page 2" or "pages 2, 5"."""
    names = [str(number) for number in numbers]
    noun = "page" if len(names) == 1 else "pages"
    return f"{noun} {listed(names)}"


def sections_by_heading(text: str) -> list[Section]:
    """Split Markdown at its headings. A heading with no text under it joins the next section."""
    parts = HeadedParts()
    fence = ""
    for line in text.split("\n"):
        fence = _fence_after(line.strip(), fence)
        heading = re.match(_MARKDOWN_HEADING, line)
        if heading and not fence:
            parts.add(line, heading[1])
        else:
            parts.add(line)
    return parts.sections()


class HeadedParts:
    """Collects lines into a section for each heading."""

    def __init__(self) -> None:
        self._finished: list[Section] = []
        # The section that is being collected:
        self._place = ""
        self._lines: list[str] = []
        self._has_body = False

    def add(self, line: str, heading: str = "") -> None:
        """Add a line. If it is a heading, `heading` is its text without the marks."""
        if heading:
            if self._has_body:
                self._finished.append(self._current_section())
                self._lines = []
            self._place = " ".join(heading.split())[:LONGEST_PLACE]
            self._has_body = False
        elif line.strip():
            self._has_body = True
        self._lines.append(line)

    def sections(self) -> list[Section]:
        return [*self._finished, self._current_section()]

    def _current_section(self) -> Section:
        text = "\n".join(self._lines).strip("\n")
        return Section(self._place, text, is_heading=True)


def _fence_after(line: str, fence: str) -> str:
    """Return the fence of the code block that is open after a line, or ""."""
    if fence:
        closes = line.startswith(fence) and not line.strip(fence[0])
        return "" if closes else fence
    opening = re.match(_CODE_FENCE_START, line)
    return opening[0] if opening else ""
