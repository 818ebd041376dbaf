"""The routes of the page's tables, which `extract` fills."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from zsmith import (
    Agent,
    CancelToken,
    ConfigError,
    Extraction,
    ExtractionTarget,
    Json,
    SourceItem,
    conversation_of,
    text_digest,
    well_formed_json,
    why_stopped,
)

from ...extract.layout import CHECK, Layout
from ..exchange import Exchange, Refusal
from ..jobs import Jobs
from .cells import (
    checked,
    corrected,
    described_columns,
    has_no_values,
    latest_rows,
    rows_entry,
    table_as_csv,
)
from .library import Library
from .logs import STOPPED, Log, end_entry
from .preparation import Preparation
from .shelves import Shelf

_CORRECTION_FORM = 'Send {"source": ..., "row": 0, "column": ..., "value": ...} for a cell.'


class Tables:
    """Serves the tables.

    A table's log starts with its fields and columns. Then each source's rows are an entry.
    """

    def __init__(
        self, agent: Agent, library: Library, jobs: Jobs, preparation: Preparation
    ) -> None:
        self._agent = agent
        self._library = library
        self._jobs = jobs
        self._preparation = preparation
        self._documents_digest = _digest_of(library.roots)
        config = conversation_of(agent).config
        self.shelf = Shelf(config.agent_path("page", "tables"))

    def create(self, exchange: Exchange) -> Json:
        """Start a table with the given `fields`, from a folder's files or a sheet's rows."""
        body = well_formed_json(exchange.json())
        fields = body.get("fields")
        choice = body.get("from", "")
        if not (isinstance(fields, (str, dict)) and isinstance(choice, str)):
            raise Refusal(400, 'Send {"fields": "number, date: date", "from": "invoices/"}.')
        items = self._library.items(choice)
        if not items:
            raise Refusal(400, "There are no files or rows to read there. Choose others.")
        layout = _layout_of(fields, items)
        first = {
            "kind": "table",
            "fields": fields,
            "from": choice,
            "documents": self._documents_digest,
            "sheet": _digest_of_rows(items),
            "columns": described_columns(layout),
            "total": len(items),
        }
        log = self.shelf.log(exchange)
        with log.locked():
            if log.entries:
                raise Refusal(409, "There is a table with this id already. Choose another.")
            self._start(log, layout, items, first)
        return {}

    def resume(self, exchange: Exchange) -> Json:
        """Read the sources that have no rows yet, and those that failed and were not corrected."""
        log = self.shelf.existing_log(exchange)
        table = log.entries[0]
        if table["documents"] != self._documents_digest:
            raise Refusal(409, "This table is of other documents than are served now.")
        items = self._library.items(table["from"])
        if _digest_of_rows(items) != table["sheet"]:  # a row is known only by its number
            raise Refusal(409, f"{table['from']} has changed since. Make a new table.")
        layout = _layout_of(table["fields"], items)
        with log.locked():
            known = latest_rows(log.entries)
            left = [item for item in items if _must_be_read(known.get(item.name))]
            total = len(known.keys() | {item.name for item in items})
            self._start(log, layout, left, {"kind": "resume", "total": total})
        return {}

    def _start(self, log: Log, layout: Layout, items: list[SourceItem], first: Json) -> None:
        """Add the `first` entry, and start the job that reads the items into the log."""

        def work(cancel: CancelToken) -> Json:
            self._preparation.wait(cancel)
            with self._agent.fork() as agent:
                extraction = Extraction(conversation_of(agent), layout.fields, cancel=cancel)
                _fill(log, extraction, layout, items)
            if cancel.cancelled and cancel.reason != "budget":
                return end_entry("cancelled", STOPPED)
            if extraction.stopped:
                return end_entry(extraction.stopped.stop_reason, why_stopped(extraction.stopped))
            return end_entry("end_turn")

        title = ", ".join(field.name for field in layout.fields)
        log.start(self._jobs, work, first, title)

    def correct(self, exchange: Exchange) -> Json:
        """Set a cell. Setting a row's `check` to "" says that the person has looked at it."""
        body = well_formed_json(exchange.json())
        source = _field_of_correction(body, "source", str)
        index = _field_of_correction(body, "row", int)
        value = _field_of_correction(body, "value", str)
        name = body.get("column")
        log = self.shelf.existing_log(exchange)
        with log.locked():
            entry = latest_rows(log.entries).get(source)
            if not (entry and 0 <= index < len(entry["rows"])):
                raise Refusal(404, f"The table has no such row. {_CORRECTION_FORM}")
            if log.job and _must_be_read(entry):
                raise Refusal(409, "This row may be read again. Correct it once the table is done.")
            if name == CHECK and not value:
                entry = checked(entry, index)
            else:
                entry = corrected(entry, index, _field_column(log, name), value.strip())
            log.add(entry)
        return {"entry": entry}

    def download(self, exchange: Exchange) -> None:
        entries = list(self.shelf.existing_log(exchange).entries)
        exchange.answer_headers["Content-Disposition"] = 'attachment; filename="table.csv"'
        exchange.answer_bytes(table_as_csv(entries), "text/csv; charset=utf-8")

    def delete(self, exchange: Exchange) -> Json:
        log = self.shelf.log(exchange)
        with log.locked():
            log.delete()
        return {}


def _field_of_correction(body: Json, name: str, kind: type) -> Any:
    """Return a field of a correction, or refuse the request if it is of another type."""
    if not isinstance(body.get(name), kind):
        raise Refusal(400, _CORRECTION_FORM)
    return body[name]


def _layout_of(fields: str | Json, items: Sequence[SourceItem]) -> Layout:
    """Return the columns of a table: those of the items' sheet, if any, and then the fields."""
    headings: Json = {}  # only its keys count
    for item in items:
        headings.update(item.row)
    try:
        return Layout(ExtractionTarget(fields).fields, headings, is_json=False)
    except ConfigError as error:
        raise Refusal(400, str(error)) from None


def _digest_of(value: object) -> str:
    return text_digest(ascii(value))[:32]


def _digest_of_rows(items: Sequence[SourceItem]) -> str:
    """Return a digest of those items that are a sheet's rows, which shows if the sheet changes."""
    return _digest_of([(item.name, item.row) for item in items if item.row])


def _must_be_read(entry: Json | None) -> bool:
    return entry is None or has_no_values(entry)


def _field_column(log: Log, name: object) -> Json:
    """Return the column of a field, or refuse the request. A sheet's own cannot be corrected."""
    columns: list[Json] = log.entries[0]["columns"]
    for column in columns:
        if column["name"] == name and column["kind"] != "input":
            return column
    raise Refusal(400, f"The table has no field {name!r:.80}.")


def _fill(log: Log, extraction: Extraction, layout: Layout, items: list[SourceItem]) -> None:
    """Read the items, and add the rows of each to the log as they come."""
    has_warned = False
    results = extraction.results(items, len(items), journal=None, with_unread=False)
    with contextlib.closing(results):
        for job, result in results:
            if result.stop_reason == "cancelled":
                continue
            named = result._replace(source=job.item.name, row=job.item.row)
            log.add(rows_entry(named, layout))
            if extraction.warning and not has_warned:
                log.add_notice(extraction.warning)
                has_warned = True
