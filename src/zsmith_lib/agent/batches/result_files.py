"""A batch's file of results: which of them still hold, and what has been done for each prompt."""

from __future__ import annotations

import collections
import contextlib
import os
import sys
import threading
from collections.abc import Iterable

from ...base.errors import ConfigError
from ...base.files import open_for_append, open_regular_file, write_atomically
from ...base.jsondata import Json, dump_json, parse_json
from ...base.text import counted, shown_text, split_lines, text_digest
from ...system.console import CONSOLE
from .journal import opened_for_results

_SETTLED_STOP_REASONS = ("end_turn", "refusal")  # any other result is tried again
INTERRUPTED_ROW = "interrupted"  # the stop reason of a row that was written while its tools acted
_BATCH_RESULT_FIELDS = (
    "text",
    "stop_reason",
    "error",
    "doubts",
    "usage",
    "calls",
    "digest",
    "setup",
    "asked",
)
ROW_START = '{"line":'
_ENTRY_DIGEST_CHARS = 12


class ResultsFile:
    """Rows are appended as they come, and put in the order of their prompts at the end.

    Attributes:
        rows: The latest row of each prompt, by the prompt's number.
    """

    def __init__(self, path: str, prompts: dict[int, Json], setup: str) -> None:
        self._path = path
        self._prompts = prompts
        self._setup = setup
        self._lock = threading.Lock()
        self._is_in_order = False
        self._file = opened_for_results(path)
        try:
            stored = latest_results(read_results(path))
            self.rows, self._outdated = _matched_results(stored, prompts, path)
            self._recall_actions()
        except BaseException:
            self.close()
            raise
        if os.path.getsize(path):
            self._file.write(b"\n")  # a kill may have cut the last line

    def _recall_actions(self) -> None:
        """Give a prompt the row of an action that was taken for it under another system prompt.

        A row that was set aside counts too, as when its prompt was taken out for one run.
        """
        earlier: list[Json] = []
        with contextlib.suppress(OSError, ConfigError):
            earlier = read_results(self._path + ".old")
        acted = {row.get("asked"): row for row in [*earlier, *self._outdated] if has_acted(row)}
        for number, entry in self._prompts.items():
            row = acted.get(_digest_of_prompt_alone(entry))
            if row and number not in self.rows:
                fields = _result_fields_of(row)
                fields["setup"] = "another"  # which equals no digest
                self.rows[number] = _result_row(number, entry, fields)
                self._outdated = [each for each in self._outdated if each is not row]

    def start_again(self, numbers: list[int]) -> None:
        """Drop the rows of these prompts. An answer, or a record of actions, is set aside."""
        dropped = [self.rows.pop(number) for number in numbers if number in self.rows]
        worth_keeping = [row for row in dropped if is_settled_row(row) or has_acted(row)]
        self._set_aside([*self._outdated, *worth_keeping])
        self._outdated = []

    def add(self, number: int, fields: Json) -> None:
        """Store a prompt's result, or what there is of it so far. Any thread may call it."""
        entry = self._prompts[number]
        row = _result_row(number, entry, fields)
        row["digest"] = _prompt_digest(entry)
        row["setup"] = self._setup
        if has_acted(row):
            row["asked"] = _digest_of_prompt_alone(entry)
        with self._lock:
            if not self._file.closed:
                self.rows[number] = row
                self._file.write(_result_lines([row]))

    def put_in_order(self) -> None:
        """Write the file anew with one row for each prompt, and close it."""
        with self._lock:
            if self._is_in_order:
                return
            if sys.platform == "win32":  # it cannot replace an open file
                self._file.close()
            rows = [self.rows[number] for number in sorted(self.rows)]
            write_atomically(self._path, _result_lines(rows))
            self._file.close()
            self._is_in_order = True

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _set_aside(self, rows: list[Json]) -> None:
        if rows:
            path = self._path + ".old"
            with open_for_append(os.path.abspath(path)) as file:
                file.write(_result_lines(rows))
            CONSOLE.note(f"Moved {counted(len(rows), 'result')} that no longer hold to {path}.")


def is_settled_row(row: Json) -> bool:
    return row["stop_reason"] in _SETTLED_STOP_REASONS


def has_acted(row: Json) -> bool:
    """Say whether a tool that is not safe has run for a row."""
    if "setup" not in row:  # in such an old row, "calls" can only be a column of the input
        return False
    return any(call.get("acts") for call in row.get("calls") or ())


def read_results(path: str) -> list[Json]:
    """Return the results so far. Raises ConfigError for any other file, to keep it as it is."""
    with open_regular_file(path) as file:
        lines = split_lines(shown_text(file.read()))  # a kill may have cut a character
    rows = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = parse_json(line)
            is_ours = all(isinstance(row[name], str) for name in ("digest", "stop_reason"))
            rows.append(row)
        except ValueError:
            is_ours = ROW_START.startswith(line[: len(ROW_START)])  # a row that a kill cut short
        except (LookupError, TypeError):
            is_ours = False
        if not is_ours:
            raise ConfigError(f"Line {number} of {path} is no result of a batch. Choose --out.")
    return rows


def latest_results(rows: Iterable[Json]) -> list[Json]:
    """Drop each row that a later one for the same prompt has replaced, as a kill leaves them."""
    latest = {}
    for row in rows:
        line = dump_json(row.get("line"))  # an edited file may have any value there
        latest[line, row["digest"]] = row
    return list(latest.values())


def _matched_results(
    stored: list[Json], prompts: dict[int, Json], path: str
) -> tuple[dict[int, Json], list[Json]]:
    """Return each prompt's row, wherever its line has moved, and the rows that are left over.

    Raises ConfigError if all rows belong to other prompts.
    """
    unmatched: dict[str, list[Json]] = collections.defaultdict(list)
    for row in stored:
        if is_settled_row(row) or has_acted(row):
            unmatched[row["digest"]].append(row)
    rows = {}
    for number, entry in reversed(prompts.items()):  # from the end, where the newest rows are
        if candidates := unmatched.get(_prompt_digest(entry)):
            rows[number] = _result_row(number, entry, _result_fields_of(candidates.pop()))
    outdated = []
    for candidates in unmatched.values():
        outdated += candidates
    if outdated and not rows:
        asked_now = {_digest_of_prompt_alone(entry) for entry in prompts.values()}
        asked_before = (row.get("asked", row["digest"]) for row in stored)
        if asked_now.isdisjoint(asked_before):
            raise ConfigError(f"{path} holds no result of these prompts, but others. Choose --out.")
    return rows, outdated


def _result_lines(rows: list[Json]) -> bytes:
    return "".join(dump_json(row) + "\n" for row in rows).encode()


def _prompt_digest(entry: Json) -> str:
    """Return the digest that ties a result to its prompt and its system prompt."""
    if not entry.get("system"):
        return _digest_of_prompt_alone(entry)
    return text_digest(dump_json([entry["system"], entry["prompt"]]))[:_ENTRY_DIGEST_CHARS]


def _digest_of_prompt_alone(entry: Json) -> str:
    return text_digest(dump_json(entry["prompt"]))[:_ENTRY_DIGEST_CHARS]


def _result_fields_of(row: Json) -> Json:
    """Return a row without the fields that came from the input."""
    return {name: row[name] for name in _BATCH_RESULT_FIELDS if name in row}


def _result_row(number: int, entry: Json, result_fields: Json) -> Json:
    """Put an entry's other fields before its result's. One with a name of ours is renamed."""
    row: Json = {"line": number}  # first, for ROW_START
    for name, value in entry.items():
        if name == "line" or name in _BATCH_RESULT_FIELDS:
            row[f"input_{name}"] = value
        elif name != "prompt":
            row[name] = value
    return {**row, **result_fields}
