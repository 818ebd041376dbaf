"""A batch's results as CSV. The rows that it goes on from lie beside that, in a hidden file."""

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
    """Open the file of results that a path stands for. A table is written when it is left."""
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
    """Raise ConfigError if the table has anything that could not be written again."""
    try:
        with open_regular_file(path) as file:
            table = file.read()
    except FileNotFoundError:
        return
    has_rows = os.path.exists(rows_path)
    if table.startswith(ROW_START.encode()) and not has_rows:  # 0.2 wrote JSON Lines there
        replace_file(path, rows_path)
    elif table and not (has_rows and table == _results_as_csv(path, read_results(rows_path))):
        raise ConfigError(f"{path} is not as a batch has left it. Rename it, or choose --out.")


def _results_as_csv(path: str, stored: Iterable[Json]) -> bytes:
    rows = [{**row, "doubts": " ".join(row.get("doubts", ()))} for row in latest_results(stored)]
    own = (*_SHOWN_RESULT_FIELDS, *_HIDDEN_RESULT_FIELDS, "calls")
    columns = list(dict.fromkeys(name for row in rows for name in row if name not in own))
    columns += _SHOWN_RESULT_FIELDS
    if any("calls" in row for row in rows):
        columns.append("calls")
    cells = ([cell_text(row.get(name)) for name in columns] for row in rows)
    delimiter = "\t" if file_ending(path) == ".tsv" else ","
    return b"".join(csv_lines([map(cell_text, columns), *cells], delimiter))
