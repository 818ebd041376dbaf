"""A model's Markdown on a terminal, line by line as it arrives."""

from __future__ import annotations

import itertools
import re

from .styles import styled, styles_are_on, width_of, wrapped

HEADING = r"#{1,6} (.*)"
LIST_MARKER = r" *(?:[-*+] |\d+[.)] )?"  # or only the indentation
# `code`, **bold**, *italic* and [a link](url). The group with the text is named for its style.
INLINE_MARKUP = (
    r"`(?P<cyan>[^`]+)`"
    r"|\*\*(?=\S)(?P<bold>.{1,1000}?)(?<=\S)\*\*(?!\*)"
    r"|(?<![\w*])\*(?=[^\s*])(?P<italic>[^*]{1,1000})(?<=\S)\*(?![\w*])"
    r"|\[(?P<underline>[^\[\]]+)\]\((?P<url>[^()\s]+)\)"
)
INLINE_STYLES = ("cyan", "bold", "italic", "underline")
CELL_BORDER = r"(?<!\\)\|"  # a bar that is not escaped
TABLE_RULE = r"[\s|:]*-[\s|:-]*"  # such as |---|:-:|
COLUMN_GAP = "  "
NARROWEST_COLUMN = 8
PREVIEW_CHARS = 4000
# The rows of an unfinished line or table that are still redrawn. More could scroll out of reach
# when the window shrinks, and would then stay as debris.
UNSETTLED_ROWS = 3


class MarkdownStream:
    """Turns the pieces of a streamed text into styled rows that fit a width."""

    def __init__(self) -> None:
        self._unfinished = ""
        self._settled_words = 0  # of that line, which have been given out already
        self._table: list[str] = []
        self._in_code = False

    def add(self, text: str, width: int) -> list[str]:
        """Take more text, and return the rows of the lines that are now complete."""
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        rows = []
        for line in lines:
            line = line.removesuffix("\r")
            if line.startswith("|") and not self._in_code:
                self._table.append(line)
                continue
            rows += self._end_table(width) + self._rows(line, width)
            self._settled_words = 0
            if _is_fence(line):
                self._in_code = not self._in_code
        return rows

    def settled(self, width: int) -> list[str]:
        """Return those rows of a long unfinished line that will not change any more."""
        line = self._unfinished
        is_in_table = self._table or line.startswith("|")
        if self._in_code or is_in_table or len(line) > PREVIEW_CHARS:
            return []
        rows = self._rows(line, width)[:-UNSETTLED_ROWS]
        self._settled_words += sum(len(re.findall("[^ ]+", row)) for row in rows)
        return rows

    def preview(self, width: int) -> list[str]:
        """Return the last rows of what is unfinished, as far as it has come."""
        rows = [styled(line) for line in self._table[-UNSETTLED_ROWS:]]
        if len(self._unfinished) > PREVIEW_CHARS:
            rows += wrapped(styled(self._unfinished[-PREVIEW_CHARS:]), width)
        elif self._unfinished:
            rows += self._rows(self._unfinished, width)
        return rows[-UNSETTLED_ROWS:]

    def finish(self, width: int) -> list[str]:
        """End the text, and return the rows of what was unfinished."""
        rows = self.add("\n", width) if self._unfinished else []
        self._in_code = False
        return rows + self._end_table(width)

    def _end_table(self, width: int) -> list[str]:
        """Return the rows of the lines that were held back as a table, aligned if they are one."""
        lines = self._table
        self._table = []
        if len(lines) > 1 and re.fullmatch(TABLE_RULE, lines[1]):
            return _table_rows([lines[0], *lines[2:]], width)
        return [styled(line) for line in lines]

    def _rows(self, line: str, width: int) -> list[str]:
        """Return one line's rows, without the words that `settled` has given out."""
        if _is_fence(line):
            return [styled(line, "dim")]
        if self._in_code:  # unbroken, so that it can be copied
            return [styled(line)]
        marker = re.match(LIST_MARKER, line)
        indent = min(marker.end(), width // 2) if marker else 0
        heading = re.match(HEADING, line)
        shown = _rendered(heading[1], "bold") if heading else _rendered(line)
        if self._settled_words:
            rest = re.sub(" *[^ ]+", "", shown, count=self._settled_words)
            shown = " " * indent + rest.lstrip(" ")
        return wrapped(shown, width, indent)


def _is_fence(line: str) -> bool:
    return line.lstrip().startswith("```")


def _rendered(text: str, *styles: str) -> str:
    """Show code, emphasis and links in their styles. With styles off, they keep their marks."""
    if not styles_are_on():
        return styled(text)
    parts = []
    position = 0
    for found in re.finditer(INLINE_MARKUP, text):
        parts.append(_word_by_word(text[position : found.start()], styles))
        style = next(name for name in INLINE_STYLES if found[name])
        inner = found[style]
        if style == "cyan":  # code holds no markup
            parts.append(_word_by_word(inner, (*styles, style)))
        else:
            parts.append(_rendered(inner, *styles, style))
        if found["url"] and found["url"] != inner:
            parts.append(" " + styled(f"({found['url']})", "dim"))
        position = found.end()
    parts.append(_word_by_word(text[position:], styles))
    return "".join(parts)


def _word_by_word(text: str, styles: tuple[str, ...]) -> str:
    """Style each word by itself, so that no style runs on from one row into the next."""
    return " ".join(styled(word, *styles) for word in styled(text).split(" "))


def _table_rows(lines: list[str], width: int) -> list[str]:
    """Align a table's columns. The widest give way until it fits, and their cells wrap."""
    table = [_cells(lines[0], "bold"), *map(_cells, lines[1:])]
    columns = itertools.zip_longest(*table, fillvalue="")
    widths = [min(max(map(width_of, column)), width) for column in columns]
    room = width - len(COLUMN_GAP) * (len(widths) - 1)
    while sum(widths) > room and max(widths) > NARROWEST_COLUMN:
        widths[widths.index(max(widths))] -= 1
    heading, *body = table
    rows = _aligned(heading, widths)
    rows.append(styled(COLUMN_GAP.join("─" * each for each in widths), "dim"))
    for cells in body:
        rows += _aligned(cells, widths)
    return rows


def _cells(line: str, *styles: str) -> list[str]:
    cells = re.split(CELL_BORDER, line.rstrip())[1:]
    if len(cells) > 1 and not cells[-1]:
        del cells[-1]
    return [_rendered(cell.strip().replace("\\|", "|"), *styles) for cell in cells]


def _aligned(cells: list[str], widths: list[int]) -> list[str]:
    """Return the rows on the screen for one row of a table, with each cell wrapped and padded."""
    wrapped_cells = [wrapped(cell, width) for cell, width in zip(cells, widths)]
    rows = []
    for parts in itertools.zip_longest(*wrapped_cells, fillvalue=""):
        padded = [part + " " * (each - width_of(part)) for part, each in zip(parts, widths)]
        rows.append(COLUMN_GAP.join(padded).rstrip())
    return rows
