"""A model's Markdown on a terminal, line by line as it arrives."""

from __future__ import annotations

import re

from .styles import styled, wrapped


class MarkdownStream:
    def __init__(self) -> None:
        self._unfinished = ""
        self._in_code = False

    def add(self, text: str, width: int) -> list[str]:
        """The rows of the lines that are now complete."""
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        rows = []
        for line in lines:
            rows += self._rows(line.removesuffix("\r"), width)
            self._in_code ^= _is_fence(line)
        return rows

    def preview(self, width: int) -> list[str]:
        return self._rows(self._unfinished[-4000:], width) if self._unfinished else []

    def finish(self, width: int) -> list[str]:
        rows = self.add("\n", width) if self._unfinished else []
        self._in_code = False
        return rows

    def _rows(self, line: str, width: int) -> list[str]:
        if _is_fence(line):
            return [styled(line, "dim")]
        if self._in_code or line.startswith("|"):  # unbroken, so that it can be copied
            return [styled(line)]
        if heading := re.match(r"#{1,6} (.*)", line):
            return wrapped(styled(heading[1], "bold"), width)
        marker = re.match(r" *(?:[-*+] |\d+[.)] )?", line)
        parts = re.split(r"(`[^`]+`|\*\*(?=\S)[^*]+(?<=\S)\*\*)", line)
        text = "".join(_emphasised(x) if index % 2 else styled(x) for index, x in enumerate(parts))
        return wrapped(text, width, min(marker.end(), width // 2) if marker else 0)


def _is_fence(line: str) -> bool:
    return line.lstrip().startswith("```")


def _emphasised(part: str) -> str:
    inner, style = (part[1:-1], "cyan") if part[0] == "`" else (part[2:-2], "bold")
    return shown if (shown := styled(inner, style)) != styled(inner) else styled(part)
