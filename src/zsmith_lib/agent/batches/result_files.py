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

SETTLED_STOP_REASONS = ("end_turn", "refusal")  # any other result is tried again
INTERRUPTED_ROW = "interrupted"  # the stop reason of a row that was written while its tools acted
RESULT_FIELDS = ("text", "stop_reason", "error", "usage", "calls", "digest", "setup", "asked")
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
            self.rows, self._outdated = _matched_results(
                latest_results(read_results(path)), prompts, path
            )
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
            row = acted.get(_prompt_digest({"prompt": entry["prompt"]}))
            if row and number not in self.rows:
                fields = {name: row[name] for name in RESULT_FIELDS if name in row}
                self.rows[number] = _result_row(number, entry, {**fields, "setup": "another"})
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
        row = _result_row(
            number, entry, {**fields, "digest": _prompt_digest(entry), "setup": self._setup}
        )
        if has_acted(row):
            row["asked"] = _prompt_digest({"prompt": entry["prompt"]})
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
            write_atomically(
                self._path, _result_lines([row for _, row in sorted(self.rows.items())])
            )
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
    return row["stop_reason"] in SETTLED_STOP_REASONS


def has_acted(row: Json) -> bool:
    """Say whether a tool that is not safe has run for a row."""
    calls = row.get("calls") if "setup" in row else None  # before that, it was the input's column
    return any(call.get("acts") for call in calls or ())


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
    return list({(dump_json(row.get("line")), row["digest"]): row for row in rows}.values())


def _matched_results(
    stored: list[Json], prompts: dict[int, Json], path: str
) -> tuple[dict[int, Json], list[Json]]:
    """Give each prompt its row, wherever its line has moved. Return the rows that are left too."""
    waiting: dict[str, list[Json]] = collections.defaultdict(list)
    for row in stored:
        if is_settled_row(row) or has_acted(row):
            waiting[row["digest"]].append(row)
    rows = {}
    for number, entry in reversed(prompts.items()):  # from the end, where the newest rows are
        if found := waiting.get(_prompt_digest(entry)):
            row = found.pop()
            rows[number] = _result_row(
                number, entry, {x: row[x] for x in RESULT_FIELDS if x in row}
            )
    outdated = [row for found in waiting.values() for row in found]
    asked = {_prompt_digest({"prompt": entry["prompt"]}) for entry in prompts.values()}
    if (
        outdated
        and not rows
        and asked.isdisjoint(row.get("asked", row["digest"]) for row in stored)
    ):
        raise ConfigError(f"{path} holds no result of these prompts, but others. Choose --out.")
    return rows, outdated


def _result_lines(rows: list[Json]) -> bytes:
    return "".join(dump_json(row) + "\n" for row in rows).encode()


def _prompt_digest(entry: Json) -> str:
    """Return the fingerprint that ties a result to what was asked."""
    asked = [entry["system"], entry["prompt"]] if entry.get("system") else entry["prompt"]
    return text_digest(dump_json(asked))[:_ENTRY_DIGEST_CHARS]


def _result_row(number: int, entry: Json, result_fields: Json) -> Json:
    """Put an entry's other fields before its result's. One with a name of ours is renamed."""
    row: Json = {"line": number}  # first, for ROW_START
    for name, value in entry.items():
        if name != "prompt":
            row[f"input_{name}" if name in ("line", *RESULT_FIELDS) else name] = value
    return {**row, **result_fields}
