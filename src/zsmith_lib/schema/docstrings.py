"""A tool's description and its parameters', from a Google, NumPy or Sphinx docstring."""

from __future__ import annotations

import re
from collections.abc import Container

from ..base.text import indent_of

_DOC_SECTIONS = ("Args", "Arguments", "Parameters", "Params", "Attributes", "Keyword Args")
_DOC_FIELD = r":param\s+(?:[^:]*\s)?(\w+):\s*(.*)"  # ":param str city: Where to look."
_NUMPY_DOC_UNDERLINE = r"\s*-{3,}\s*"
# Each gives a name, and the start of its description. NumPy's starts on the next line.
# Samples: "city : str" (NumPy) and "city (str): Where to look." (Google).
_NUMPY_DOC_ENTRY = r"\s*\*{0,2}(\w+)\s*(?::.*)?()$"
_GOOGLE_DOC_ENTRY = r"\s*\*{0,2}(\w+)\s*(?:\(.*?\))?\s*:(.*)"


def parse_docstring(docstring: str | None, names: Container[str]) -> tuple[str, dict[str, str]]:
    """Return the text without its parameter entries, and each named parameter's description."""
    if not docstring:
        return "", {}
    lines = _dedented_doc_lines(docstring)
    kept: list[str] = []
    described: dict[str, str] = {}
    while lines:
        line = lines.pop(0)
        stripped = line.strip()
        field = None
        if ":param" in line:  # spares most docstrings the pattern's compilation
            field = re.match(_DOC_FIELD, stripped)
        if stripped.removesuffix(":") in _DOC_SECTIONS:
            described.update(_read_doc_section(lines, names))
        elif field:
            name, opening = field.groups()
            described[name] = _take_description(opening, line, lines)
        elif not stripped.startswith((":type ", ":rtype:")):
            kept.append(line)
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(kept))
    return text.strip(), described


def _dedented_doc_lines(docstring: str) -> list[str]:
    """Split a docstring as `inspect.cleandoc` would, without that module's import time."""
    first, *rest = docstring.expandtabs().splitlines()
    indents = [indent_of(line) for line in rest if line.strip()]
    margin = min(indents, default=0)
    return [first.lstrip()] + [line[margin:] for line in rest]


def _read_doc_section(lines: list[str], names: Container[str]) -> dict[str, str]:
    """Take a section's entries off the front of `lines`."""
    pattern = _GOOGLE_DOC_ENTRY
    if lines and re.fullmatch(_NUMPY_DOC_UNDERLINE, lines[0]):
        pattern = _NUMPY_DOC_ENTRY
        del lines[0]
    described = {}
    margin = 0  # of the last entry
    while lines:
        if not lines[0].strip():
            del lines[0]
            continue
        entry = re.match(pattern, lines[0])
        if not entry:
            break
        name, opening = entry.groups()
        is_outdented = indent_of(lines[0]) < margin
        is_other_text = name not in names and (name[0].isupper() or is_outdented)
        if is_other_text:
            break
        line = lines.pop(0)
        margin = indent_of(line)
        described[name] = _take_description(opening.strip(), line, lines)
    return described


def _take_description(opening: str, entry: str, lines: list[str]) -> str:
    """Join an entry's opening words with its continuation lines, which are taken off `lines`."""
    parts = [opening]
    while lines:
        is_continuation = lines[0].strip() and indent_of(lines[0]) > indent_of(entry)
        if not is_continuation:
            break
        parts.append(lines.pop(0).strip())
    return " ".join(parts).strip()
