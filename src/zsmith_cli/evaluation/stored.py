"""The file of results from which an evaluation goes on."""

from __future__ import annotations

from zsmith import (
    CONSOLE,
    MALFORMED,
    ConfigError,
    Json,
    dump_json,
    open_regular_file,
    opened_for_results,
    parse_json,
)

HEADER = b'{"format":"zsmith-eval","version":1}'
RETRIED_STOP_REASONS = ("error", "cancelled")
ROW_TYPES = {
    "case": str,
    "model": str,
    "run": int,
    "passed": bool,
    "problems": list,
    "text": str,
    "calls": list,
    "stop_reason": str,
    "turns": int,
    "usage": dict,
    "seconds": float,
    "digest": str,
}


class StoredResults:
    """Rows by their digests. Each is appended when it comes; without a path, none is kept."""

    def __init__(self, path: str | None) -> None:
        self.rows: dict[str, Json] = {}
        self._file = opened_for_results(path) if path else None
        if path:
            self._read(path)

    def _read(self, path: str) -> None:
        with open_regular_file(path) as file:
            data = file.read()
        if not data:
            self._write(HEADER)
            return
        header, *lines = data.splitlines()
        if header != HEADER:
            raise ConfigError(f"{path} holds no results of `zsmith eval`. Choose another --out.")
        if not data.endswith(b"\n"):  # a kill has cut the last line, so end it
            self._write(b"")
        for number, line in enumerate(lines, 2):
            try:
                row = _checked_row(parse_json(line.decode()))
            except MALFORMED:
                CONSOLE.warn(f"Line {number} of {path} is damaged, and is skipped.")
                continue
            if row["stop_reason"] not in RETRIED_STOP_REASONS:
                self.rows[row["digest"]] = row

    def add(self, row: Json) -> None:
        self.rows[row["digest"]] = row
        self._write(dump_json(row).encode())

    def _write(self, line: bytes) -> None:
        if self._file:
            self._file.write(line + b"\n")

    def close(self) -> None:
        if self._file:
            self._file.close()


def _checked_row(row: Json) -> Json:
    if not all(isinstance(row[name], kind) for name, kind in ROW_TYPES.items()):
        raise ValueError("not a result")
    return row
