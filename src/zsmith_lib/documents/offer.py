"""The tools that `with_documents` gives a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated

from ..base.errors import ToolError
from ..base.text import checked_encoding, counted
from ..config.encodings import ends_like
from ..core.file_tools import Encoding, file_errors
from ..core.scope import RunScope, current_scope
from ..core.tool import Tool
from ..guidance.guide import is_guided
from .collection import DocumentCollection, found_file
from .excerpts import UNSURE_REMARK, Excerpt
from .passages import place_of_line, placed_sections
from .readers.formats import remembered_document
from .search.index import DocumentIndex, Gaps
from .search.matches import Hit, Matches
from .search.terms import query_words
from .sections import Document
from .session import gap_lines, open_documents
from .sheets.queries import NoSuchTable, described_tables, run_query
from .sheets.shapes import StoredSheet

_DOCUMENTS_BRIEF = (
    "Answer questions from the user's documents: call search_documents first. If the documents do "
    "not say, tell the user so."
)
# A small model is not asked for this. Its passage is chosen before it answers.
_QUOTES_BRIEF = (
    " To count or add up, call query_tables. Write no list of sources: one is added for you. For "
    "that, end your answer with each sentence or row that it rests on, copied exactly, between "
    "<quote> and </quote>."
)
_MOST_PASSAGES = 5
_MOST_TABLES_OFFERED = 3
_MATCHED_WORD_START = 5  # characters, so that its ending does not matter
_MOST_GAPS_NAMED = 5  # to the model; the user is told of more
_ROOM_FOR_DOCUMENT_NOTES = 200  # characters, like all room here
_LEAST_DOCUMENT_ROOM = 300


def documents_brief(scope: RunScope) -> str:
    """Return what the system prompt says about the documents."""
    if is_guided(scope.model, scope.config):
        return _DOCUMENTS_BRIEF
    return _DOCUMENTS_BRIEF + _QUOTES_BRIEF


def _room_for_documents() -> int:
    """Return how many characters a result may have: about a seventh of the model's window."""
    scope = current_scope()
    limit = scope.config.integer("tools.result.max.chars")
    window = scope.model.context_window(scope) or scope.config.integer("llm.context.window")
    if window:  # in tokens, of about 3.5 characters
        limit = min(limit, window // 2)
    return max(limit - _ROOM_FOR_DOCUMENT_NOTES, _LEAST_DOCUMENT_ROOM)


class DocumentTool(Tool):
    safe = True
    parallel = True

    def __init__(self, collection: DocumentCollection) -> None:
        self.collection = collection


class SearchDocumentsTool(DocumentTool):
    """Search the user's documents. Gives the best passages, each under its file and place."""

    name = "search_documents"
    _comes_first = True  # given the choice, a small model answers from what it thinks it knows

    def execute(self, query: Annotated[str, "A question, or words of the passage."]) -> str:
        scope = current_scope()
        documents = open_documents(self.collection, scope)
        index = documents.index(scope)
        matches = index.search(query, _MOST_PASSAGES, documents.meaning(scope))
        room = _room_for_documents()
        files = [hit.name for hit in matches.hits]
        remarks = gap_lines(_with_files_first(files, documents.gaps), _MOST_GAPS_NAMED)
        if tables := tables_for(files, index.sheets()):
            remarks.insert(0, f"Tables for query_tables:\n{described_tables(tables)}")
        remark = _whole_lines("\n".join(remarks), room // 3)
        shown = _passages_within(room - len(remark), matches.hits, query)
        footer = f"{_match_counts(matches, len(shown))}\n{remark}"
        return "\n\n".join([*shown, footer]).rstrip()


def tables_for(files: Sequence[str], sheets: list[StoredSheet]) -> list[StoredSheet]:
    """Choose the tables of the files that a search has found, or all if there are only a few."""
    found = []
    for file in dict.fromkeys(files):  # each once
        found += [sheet for sheet in sheets if sheet.file == file]
    if len(sheets) <= _MOST_TABLES_OFFERED:
        found += [sheet for sheet in sheets if sheet not in found]
    return found[:_MOST_TABLES_OFFERED]


def _with_files_first(files: list[str], gaps: Gaps) -> Gaps:
    """Move the gaps of these files to the front, since only the first few are named."""
    found = {name: gaps.partial[name] for name in files if name in gaps.partial}
    return gaps._replace(partial={**found, **gaps.partial})


def _whole_lines(text: str, room: int) -> str:
    """Return the start of a text that fits, up to the end of a line if there is one."""
    if len(text) <= room:
        return text
    start = text[:room]
    return start.rpartition("\n")[0] or start


def _match_counts(matches: Matches, shown: int) -> str:
    if not matches.hits:
        return "No passage has these words. Try others."
    return (
        f"[Matches: {counted(matches.with_all_words, 'passage')} with all the words, "
        f"{matches.with_some_words:,} with some; {shown} shown.]"
    )


def _passages_within(room: int, hits: list[Hit], query: str) -> list[str]:
    """Show as many hits as fit. The first is always shown, and is shortened if it must be."""
    shown: list[str] = []
    for hit in hits:
        place, offset, text = hit.passage
        excerpt = Excerpt(hit.name, place, text)
        excess = len(excerpt.shown(offset)) - room
        if excess > 0:
            if shown:
                break
            excerpt = excerpt._replace(text=_cut_around(query, text, len(text) - excess))
        shown.append(excerpt.shown(offset))
        room -= len(shown[-1]) + len("\n\n")
    return shown


def _cut_around(query: str, text: str, room: int) -> str:
    """Shorten a passage to the part with the query's longest word."""
    room = max(room, _LEAST_DOCUMENT_ROOM // 2)
    middle = 0
    for word in sorted(query_words(query), key=len, reverse=True):
        place = text.lower().find(word[:_MATCHED_WORD_START])
        if place >= 0:
            middle = place
            break
    latest_start = len(text) - room
    start = max(min(middle - room // 2, latest_start), 0)
    return f"... {text[start : start + room]} ..."


class ReadDocumentTool(DocumentTool):
    """Read one of the user's documents, a part at a time."""

    name = "read_document"

    def execute(
        self,
        path: Annotated[str, "Its name, as search_documents shows it."],
        offset: Annotated[int, {"minimum": 0}, "The character to start at."] = 0,
        encoding: Encoding = "",
    ) -> str:
        with file_errors("read", path):
            document = self._document(path, checked_encoding(encoding))
        text = document.text
        if offset >= len(text):
            raise ToolError(f"{path} has only {len(text):,} characters.")
        room = _room_for_documents() - len(document.remark)
        parts, end = _parts_from(offset, document, path, max(room, _LEAST_DOCUMENT_ROOM))
        shown = "\n\n".join(parts)
        if end < len(text):
            shown += f"\n[Read on with offset={end}, of {len(text)}.]"
        return shown + document.remark

    def _document(self, name: str, encoding: str) -> Document:
        """Take the text from the index if that has it: a scan or a long sheet reads slowly."""
        scope = current_scope()
        path = self.collection.path_of(name)
        _, stamp, _ = found_file(path)

        def read() -> Document:
            index = DocumentIndex(self.collection, scope.config)
            stored = None if encoding else index.stored_document(name, stamp)
            return stored or self.collection.read(path, scope.config, encoding)

        return remembered_document(name, (path, stamp, encoding), read)


def _parts_from(offset: int, document: Document, name: str, room: int) -> tuple[list[str], int]:
    """Return the text from `offset` onwards that fits, and the offset of what follows it.

    The text comes in one part for each section, under a header that names its place.
    """
    parts: list[str] = []
    end = offset
    for section, label_start, text_start in placed_sections(document.sections):
        text = section.text
        start = max(offset - text_start, 0)
        if start >= len(text):  # nothing of it is left to show
            end = max(end, text_start + len(text))
            continue
        place = section.place
        if start:
            place = place_of_line(section, text.count("\n", 0, start))
        room -= len(name) + len(place) + len("[, ]\n\n\n")  # the header, and the line breaks
        if parts and room < min(len(text), _LEAST_DOCUMENT_ROOM):
            return parts, label_start
        stop = start + max(room, 1)
        if stop < len(text):
            line_break = text.rfind("\n", (start + stop) // 2, stop)  # in the second half
            if line_break >= 0:
                stop = line_break + 1
        parts.append(Excerpt(name, place, text[start:stop].rstrip()).shown())
        end = text_start + min(stop, len(text))
        if stop < len(text):
            break
        room -= len(text) - start
    return parts, end


class ListDocumentsTool(DocumentTool):
    """List the user's documents, and the columns of their tables."""

    name = "list_documents"

    def execute(self, pattern: Annotated[str, "Only names like this, such as *.pdf."] = "") -> str:
        scope = current_scope()
        documents = open_documents(self.collection, scope)
        index = documents.index(scope)
        names = [name for name in index.names() if ends_like(name, f"*{pattern}*")]
        remarks = _remarks_by_file(documents.gaps, index.sheets())
        lines = [f"{counted(len(names), 'file')}:"]
        room = _room_for_documents()
        for done, name in enumerate(names):
            entry = " ".join(name.splitlines())
            for remark in remarks.get(name, ()):
                entry += f"\n  {remark}"
            if done and len(entry) > room:
                lines.append(f"And {len(names) - done:,} more. Give a pattern to see them.")
                break
            lines.append(_whole_lines(entry, room))
            room -= len(entry) + 1
        return "\n".join(lines)


def _remarks_by_file(gaps: Gaps, sheets: list[StoredSheet]) -> dict[str, list[str]]:
    """Return the lines to list under each file's name: what was not read, and its tables."""
    remarks = {name: [f"not read: {reason}"] for name, reason in gaps.skipped.items()}
    for name, unread in gaps.partial.items():
        remarks[name] = [f"not read in it: {'; '.join(unread)}"]
    for sheet in sheets:
        remarks.setdefault(sheet.file, []).append(f"table {sheet.description}")
    return remarks


class QueryTablesTool(DocumentTool):
    """Count, add up or filter the rows of the user's CSV files and sheets."""

    name = "query_tables"

    def execute(self, sql: Annotated[str, "One SELECT, for SQLite. Its / never rounds."]) -> str:
        scope = current_scope()
        documents = open_documents(self.collection, scope)
        index = documents.index(scope)
        seconds = scope.config.duration("documents.query.timeout")
        try:
            result = run_query(sql, index.sheets(), index.rows_of, seconds, scope.cancel)
        except NoSuchTable as error:  # its file may be one that could not be read
            skipped = gap_lines(Gaps(documents.gaps.skipped, {}), _MOST_GAPS_NAMED)
            raise ToolError("\n".join([str(error), *skipped])) from None
        remarks = [f"[Note: {note}]" for note in result.notes]
        remarks += [f"[{UNSURE_REMARK}{doubt}]" for doubt in result.doubts]
        room = _room_for_documents() - len(sql) - len("".join(remarks))
        rows = _whole_lines(result.text, room)
        if rows != result.text:
            remarks.append(f"[{UNSURE_REMARK}The query has more rows than fit here.]")
        place = " ".join(sql.split())
        # Each table of the query gets a header, and they share the rows below the last.
        *others, last = [Excerpt(sheet.file, place, rows) for sheet in result.sheets]
        headers = [excerpt.header for excerpt in others]
        return "\n".join([*headers, last.shown(), *remarks])


def document_tools(collection: DocumentCollection) -> list[DocumentTool]:
    kinds = SearchDocumentsTool, ReadDocumentTool, ListDocumentsTool, QueryTablesTool
    return [kind(collection) for kind in kinds]


def documents_of(tools: Mapping[str, Tool]) -> DocumentCollection | None:
    """Return the documents of an agent that has these tools, if it has any."""
    search = tools.get(SearchDocumentsTool.name)
    return search.collection if isinstance(search, SearchDocumentsTool) else None
