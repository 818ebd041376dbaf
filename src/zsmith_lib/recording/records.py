"""Reading a recording, however it was cut or damaged."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

from ..base.errors import ConfigError
from ..base.files import absolute_path, open_regular_file
from ..base.jsondata import Json, parse_json, well_formed_json
from ..core.messages import Usage
from ..system.formats import has_format, warn_of_damage
from .recorder import RECORDING_FORMAT

_LONGEST_RECORD = 1_000_000
_RECORDED_AMOUNT_LIMIT = 1e12  # no sound count, size or time reaches it
# Every field that the reports use, with the value that stands in where a record has none.
_RECORD_DEFAULTS: Json = {
    "agent": "",
    "parent_run_id": "",
    "parent_tool_use_id": "",
    "model": "",
    "tool": "",
    "tool_use_id": "",
    "child": "",
    "stop_reason": "",
    "outcome": "",
    "error_type": "",
    "depth": 0,
    "iteration": 0,
    "duration": 0,
    "result_size": 0,
    "status": 0,
    "tool_calls": 0,
    **dict.fromkeys(Usage._fields, 0),
    "attempt": 1,
    "cache_ttl": 300,
    "side": False,
}
# A sample of each field's type. The last three have no default, so a record must have them.
_RECORD_SAMPLES: Json = {**_RECORD_DEFAULTS, "kind": "", "run_id": "", "time": 0}


def complete_record(record: Any) -> Json:
    """Return a record with all the fields that reports use. Raises ValueError at a wrong type."""
    if not isinstance(record, dict):
        raise ValueError("not an object")
    complete = {**_RECORD_DEFAULTS, **record}
    for name, sample in _RECORD_SAMPLES.items():
        value = complete.get(name)
        if isinstance(sample, str):
            is_sound = isinstance(value, str)
        else:
            is_sound = isinstance(value, (int, float)) and 0 <= value < _RECORDED_AMOUNT_LIMIT
        if not is_sound:
            raise ValueError(name)
    complete["iteration"] = int(complete["iteration"])
    complete["depth"] = int(complete["depth"])
    return complete


def read_records(source: str | os.PathLike[str]) -> list[Json]:
    """Return a recording's sound records. Damaged lines are skipped, with one warning."""
    path = absolute_path(source)
    try:
        with open_regular_file(path) as file:
            lines = iter(lambda: file.readline(_LONGEST_RECORD), b"")
            if not has_format(next(lines, b""), RECORDING_FORMAT, path):
                raise ConfigError(
                    f"{path} is not a zsmith recording. Those are written to "
                    "~/.zsmith/<agent>/recordings when recording.enabled=true."
                )
            return list(_sound_records(lines, path))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Name a recording.") from None


def _sound_records(lines: Iterable[bytes], path: str) -> Iterator[Json]:
    damaged = 0
    for line in filter(bytes.strip, lines):
        try:
            record = parse_json(line.decode())
            if isinstance(record, dict) and "format" in record:  # files may be joined
                continue
            if b"\\u" in line:  # only an escape can give half of a surrogate pair
                record = well_formed_json(record)
            yield complete_record(record)
        except ValueError:
            damaged += 1
    warn_of_damage(damaged, path)


def records_by_run(records: Iterable[Json]) -> dict[str, list[Json]]:
    runs: dict[str, list[Json]] = {}
    for record in records:
        runs.setdefault(record["run_id"], []).append(record)
    return runs


def of_kind(records: Iterable[Json], kind: str) -> list[Json]:
    return [record for record in records if record["kind"] == kind]


def usage_in(record: Json) -> Usage:
    return Usage(*(int(record[name]) for name in Usage._fields))
