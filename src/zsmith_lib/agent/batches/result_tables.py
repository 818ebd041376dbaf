"""A batch's results as CSV. It resumes from a hidden file of JSON Lines beside the table."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator

from ...base.errors import ConfigError
from ...base.files import open_regular_file, replace_file, write_atomically
from ...base.jsondata import Json
from ...documents.records import CSV_ENDINGS, file_ending
from ...system.spreadsheets import cell_text, csv_lines
from .result_files import ROW_START, ResultsFile, latest_results, read_results

_SHOWN_RESULT_FIELDS = ("text", "stop_reason", "error", "doubts")
_HIDDEN_RESULT_FIELDS = ("usage", "digest", "setup", "asked")


@contextlib.contextmanager
def opened_results(path: str, prompts: dict[int, Json], setup: str) -> Iterator[ResultsFile]:
    """Open the results for `--out`. If that names a table, it is written when the block ends."""
    if file_ending(path) not in CSV_ENDINGS:
        with contextlib.closing(ResultsFile(path, prompts, setup)) as results:
            yield results
        return
    folder, name = os.path.split(path)
    rows_path = os.path.join(folder, f".{name}.jsonl")
    _check_result_table(path, rows_path)
    with contextlib.closing(ResultsFile(rows_path, prompts, setup)) as results:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)  # after a kill it would differ from the rows, as if it had been edited
        try:
            yield results
        finally:
            results.put_in_order()
            write_atomically(path, _results_as_csv(path, read_results(rows_path)))


def _check_result_table(path: str, rows_path: str) -> None:
    """Raise ConfigError if writing the table anew from its rows would lose anything."""
    try:
        with open_regular_file(path) as file:
            table = file.read()
    except FileNotFoundError:
        return
    if not table:
        return
    if os.path.exists(rows_path):
        if table == _results_as_csv(path, read_results(rows_path)):
            return
    elif table.startswith(ROW_START.encode()):  # 0.2 wrote JSON Lines there
        replace_file(path, rows_path)
        return
    raise ConfigError(f"{path} is not as a batch has left it. Rename it, or choose --out.")


def _results_as_csv(path: str, stored: Iterable[Json]) -> bytes:
    rows = latest_results(stored)
    columns = _result_table_columns(rows)
    lines = [[cell_text(name) for name in columns]]
    for row in rows:
        shown = {**row, "doubts": " ".join(row.get("doubts", ()))}
        lines.append([cell_text(shown.get(name)) for name in columns])
    delimiter = "\t" if file_ending(path) == ".tsv" else ","
    return b"".join(csv_lines(lines, delimiter))


def _result_table_columns(rows: list[Json]) -> list[str]:
    """Return the columns of the input in their order, and then those of the result."""
    names: Json = {}  # only its keys are used
    for row in rows:
        names.update(row)
    own = (*_SHOWN_RESULT_FIELDS, *_HIDDEN_RESULT_FIELDS, "calls")
    columns = [name for name in names if name not in own]
    columns += _SHOWN_RESULT_FIELDS
    if "calls" in names:
        columns.append("calls")
    return columns
