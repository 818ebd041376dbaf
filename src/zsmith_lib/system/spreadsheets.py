"""Writing CSV that a spreadsheet opens as it is meant."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator

from ..base.jsondata import dump_json
from ..base.text import well_formed

_FORMULA_START = r"\s*[-+=@]|[\t\r]"
_SIGNED_NUMBER = r"-[0-9][0-9.,]*(e[-+][0-9]+)?"


def cell_text(value: object) -> str:
    """Write a JSON value for a cell. A text that would be a formula gets an apostrophe."""
    if value is None:
        return ""
    text = well_formed(value) if isinstance(value, str) else dump_json(value)
    text = text.replace("\0", "\ufffd")  # Python 3.9's `csv` refuses it
    is_formula = re.match(_FORMULA_START, text) and not re.fullmatch(_SIGNED_NUMBER, text)
    return f"'{text}" if is_formula else text


def without_formula_guard(cell: str) -> str:
    is_guarded = cell.startswith("'") and re.match(_FORMULA_START, cell[1:])
    return cell[1:] if is_guarded else cell


def csv_lines(rows: Iterable[Iterable[str]], delimiter: str = ",") -> Iterator[bytes]:
    """Encode rows of `cell_text`, after the byte order mark by which Excel knows UTF-8."""
    import csv

    line = io.StringIO()
    writer = csv.writer(line, delimiter=delimiter)
    yield "\ufeff".encode()
    for row in rows:
        writer.writerow(row)
        yield line.getvalue().encode()
        line.seek(0)
        line.truncate()
