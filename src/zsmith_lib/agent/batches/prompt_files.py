"""The prompts of a batch, from JSON Lines, a JSON array, a table with headings, or plain lines."""

from __future__ import annotations

import io
import re
import sys
from collections.abc import Iterable, Iterator

from ...base.errors import ConfigError
from ...base.files import open_regular_file
from ...base.jsondata import Json
from ...base.text import listed
from ...config.config import Config
from ...config.encodings import PIPED_INPUT
from ...documents.records import (
    CSV_ENDINGS,
    JSON_ENDINGS,
    WORKBOOK_ENDINGS,
    DataRecord,
    RecordTable,
    delimited_table,
    file_ending,
    heading_like,
    json_records,
    record_tables,
    text_lines,
)
from ...documents.sections import UnreadableDocument
from ...system.console import CONSOLE

PROMPT_FORMATS = ("lines", "json", "csv")
_FORMATS_BY_ENDING = {
    ".txt": "lines",
    **dict.fromkeys(JSON_ENDINGS, "json"),
    **dict.fromkeys(CSV_ENDINGS, "csv"),
    **dict.fromkeys(WORKBOOK_ENDINGS, "workbook"),
}
_PROMPT_COLUMNS = ("prompt", "system", "id")
_PROMPT_HEADING = r'(?i)(^|[,;\t]) *"?prompt"? *([,;\t]|$)'  # as in `id,"Prompt",system`


def read_prompts(path: str, config: Config, given_format: str = "") -> dict[int, Json]:
    """Return each entry as an object with a "prompt", by its line's or its item's number."""
    name = "the piped input" if path == PIPED_INPUT else path
    form = given_format or _FORMATS_BY_ENDING.get(file_ending(path), "")
    try:
        records = _prompt_records(path, config, form)
        prompts = {record.number: _checked_prompt(record) for record in records}
    except UnreadableDocument as error:
        raise ConfigError(f"Cannot use {name}: {error}.") from None
    if not prompts:
        CONSOLE.warn(f"There are no prompts in {name}.")
    return prompts


def _prompt_records(path: str, config: Config, form: str) -> Iterable[DataRecord]:
    if form == "workbook":
        return _prompts_in_table(list(record_tables(path, config, ["prompt"])))
    if path == PIPED_INPUT:
        data = sys.stdin.buffer.read()
        lines = list(text_lines(lambda: io.BytesIO(data), path, config))
    else:
        lines = list(text_lines(lambda: open_regular_file(path), path, config))
    form = form or _evident_format(lines)
    if form == "json":
        return json_records(lines)
    if form == "csv":
        return _prompts_in_table([delimited_table(iter(lines), ["prompt"])])
    return (
        DataRecord(number, f"line {number}", line.removesuffix("\n"))
        for number, line in enumerate(lines, 1)
        if line.strip()
    )


def _evident_format(lines: list[str]) -> str:
    """Name the format of input that has no ending. Raises if it could be read in two ways."""
    try:
        if all(isinstance(record.values, (str, dict)) for record in json_records(lines)):
            return "json"
    except UnreadableDocument:
        pass
    first = next((line.strip() for line in lines if line.strip()), "")
    looks_like_json = first == "[" or first.startswith(("{", '["', "[{"))
    if looks_like_json or re.search(_PROMPT_HEADING, first):
        raise UnreadableDocument("its format is not clear; add --format lines, json or csv")
    return "lines"


def _prompts_in_table(tables: list[RecordTable]) -> Iterator[DataRecord]:
    """Yield the rows of the one table that has prompts, with our spelling of our columns."""
    fitting = [table for table in tables if heading_like("prompt", table.headings)]
    headings: list[str] = []
    for table in tables:
        headings += table.headings
    if len(fitting) > 1:
        raise UnreadableDocument("several of its sheets have prompts; save the one that you mean")
    if headings and not fitting:
        raise UnreadableDocument(
            f'it must name the columns, one "prompt", but has {listed(headings)}'
        )
    for table in fitting:
        known = {heading_like(name, table.headings): name for name in _PROMPT_COLUMNS}
        for record in table.records:
            values = {known.get(name, name): cell for name, cell in record.values.items()}
            yield record._replace(values=values)


def _checked_prompt(record: DataRecord) -> Json:
    fields = {"prompt": record.values} if isinstance(record.values, str) else record.values
    problem = f'{record.place} must be a text, or have a "prompt" that is one'
    if not isinstance(fields, dict):
        raise UnreadableDocument(problem)
    if not isinstance(fields.get("prompt"), str):
        raise UnreadableDocument(f"{problem}. It has: {', '.join(fields):.200}")
    if not isinstance(fields.get("system") or "", str):
        raise UnreadableDocument(f'the "system" of {record.place} must be a text')
    return fields
