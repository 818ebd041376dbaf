"""The page's files, and the table of its routes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from zsmith import Agent, Json, conversation_of, documents_of

from ..backend import as_refusals
from ..exchange import Exchange
from ..jobs import Jobs
from ..server import Routes
from .chats import Chats
from .library import Library
from .passages import passage_in
from .preparation import Preparation
from .shelves import visitor_of
from .tables import Tables

_STATIC_FOLDER = Path(__file__).with_name("static")
_MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_FILE_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-DNS-Prefetch-Control": "off",  # or a link in an answer would be looked up unclicked
}

# Returns the answer as JSON, or None if it has answered itself.
Handler = Callable[[Exchange], object]


class Page:
    """Serves the page of one agent: its files, and the routes under /api that they call.

    Args:
        documents: The paths that were given with --documents. Only those can be made into tables,
            and only those can be opened.

    Attributes:
        files: The page's own files by their routes. They hold no secret, and need no token.
    """

    def __init__(self, agent: Agent, is_bare_model: bool, documents: Sequence[str]) -> None:
        conversation = conversation_of(agent)
        config = conversation.config
        self.jobs = Jobs(config.integer("serve.max.requests"))
        self.preparation = Preparation(conversation.fork())
        self.files = _files_by_route()
        self._agent = agent
        self._library = Library(conversation, documents) if documents else None
        self._chats = Chats(agent, self.jobs, self.preparation)
        model = conversation.open_model().name
        self._facts = {
            "name": model if is_bare_model else self._title(),
            "model": model,
            "has_documents": bool(documents_of(conversation.definition.tools)),
            "has_tables": bool(documents),
            "has_originals": bool(self._library and self._library.shows_originals),
            "max_body_bytes": config.integer("serve.body.max.bytes"),
        }

    def close(self) -> None:
        self.preparation.close()
        self._chats.paused_work.close()

    def _title(self) -> str:
        if self._library and self._agent.name == "zsmith":  # it has no name of its own
            return self._library.title
        return self._agent.name

    def routes(self) -> Routes:
        api = {"/api/status": {"GET": self._status}, **self._chat_routes()}
        if self._library:
            api.update(self._table_routes(self._library))
            api.update(_document_routes(self._library))
        routes = {}
        for route, path in self.files.items():
            routes[route] = {"GET": functools.partial(_send_file, path)}
        for route, methods in api.items():
            routes[route] = {
                method: functools.partial(_call, handler) for method, handler in methods.items()
            }
        return routes

    def _status(self, exchange: Exchange) -> Json:
        preparation = self.preparation
        preparation.start()
        return {
            **self._facts,
            "is_preparing": preparation.is_working,
            "progress": preparation.progress,
            "problems": preparation.problems,
        }

    def _chat_routes(self) -> Routes:
        chats = self._chats
        return {
            "/api/conversations": {"GET": chats.shelf.listing},
            "/api/conversations/{id}": {"GET": chats.shelf.news, "DELETE": chats.delete},
            "/api/conversations/{id}/messages": {"POST": chats.send},
            "/api/conversations/{id}/decisions": {"POST": chats.decide},
            "/api/conversations/{id}/stop": {"POST": chats.shelf.stop},
        }

    def _table_routes(self, library: Library) -> Routes:
        tables = Tables(self._agent, library, self.jobs, self.preparation)
        one_table = {"GET": tables.shelf.news, "POST": tables.create, "DELETE": tables.delete}
        return {
            "/api/documents": {"GET": lambda _: {"items": library.choices()}},
            "/api/tables": {"GET": tables.shelf.listing},
            "/api/tables/{id}": one_table,
            "/api/tables/{id}/corrections": {"POST": tables.correct},
            "/api/tables/{id}/stop": {"POST": tables.shelf.stop},
            "/api/tables/{id}/resume": {"POST": tables.resume},
            "/api/tables/{id}/csv": {"GET": tables.download},
        }


def _files_by_route() -> dict[str, Path]:
    files = {}
    for path in sorted(_STATIC_FOLDER.iterdir()):
        if path.suffix in _MEDIA_TYPES:
            files[f"/page/{path.name}"] = path
    files["/"] = files.pop("/page/index.html")
    return files


def _document_routes(library: Library) -> Routes:
    def passage(exchange: Exchange) -> Json:
        document = library.document(exchange.query.get("name", ""))
        quote = exchange.query.get("quote", "")
        place = exchange.query.get("place", "")
        return {"passage": passage_in(document, quote, place)}

    def original(exchange: Exchange) -> None:
        data = library.original(exchange.query.get("name", ""))
        exchange.answer_headers["Content-Disposition"] = "attachment"
        exchange.answer_bytes(data, "application/octet-stream")

    return {"/api/documents/passage": {"GET": passage}, "/api/documents/file": {"GET": original}}


def _send_file(path: Path, exchange: Exchange) -> None:
    exchange.answer_headers.update(_FILE_HEADERS)
    exchange.answer_bytes(path.read_bytes(), _MEDIA_TYPES[path.suffix])


def _call(handler: Handler, exchange: Exchange) -> None:
    """Answer a request under /api with what its handler returns."""
    visitor_of(exchange)  # refuses a request without X-Visitor, which no other site can send
    exchange.answer_headers["Cache-Control"] = "no-store"
    with as_refusals():
        answer = handler(exchange)
    if answer is not None:
        exchange.answer(answer)
