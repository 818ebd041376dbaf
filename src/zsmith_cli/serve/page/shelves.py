"""Where each visitor's conversations and tables are kept."""

from __future__ import annotations

import contextlib
import os
import re
import threading
import weakref

from zsmith import MALFORMED, Json, names_in, open_regular_file, parse_json, text_digest

from ..exchange import Exchange, Refusal
from ..server import ITEM_ID
from .logs import Log

_VISITOR_KEY = "[!-~]{32,200}"  # printable ASCII, without spaces
_LOG_ENDING = ".jsonl"


def visitor_of(exchange: Exchange) -> str:
    """Return the name of the visitor's folder: a digest of their key, which does not reveal it.

    The key is a header, not a cookie. A browser would send a cookie to every port of this host,
    and with requests that other sites make.
    """
    key = exchange.header("X-Visitor")
    if not re.fullmatch(_VISITOR_KEY, key):
        raise Refusal(400, "Send a secret of 32 to 200 random characters as `X-Visitor`.")
    return text_digest(key)[:32]


def item_of(exchange: Exchange) -> str:
    """Return the id of the conversation or the table that a path names."""
    found = re.search(ITEM_ID, exchange.path)
    if not found:
        raise Refusal(404, "An id is 32 random hex digits, in lower case.")
    return found[0]


class Shelf:
    """The logs of one kind, in a folder for each visitor. Only those in use are in memory."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._in_use: weakref.WeakValueDictionary[str, Log] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def log(self, exchange: Exchange) -> Log:
        """Return the log that a request names. One that is new has no entries."""
        path = os.path.join(self._folder, visitor_of(exchange), item_of(exchange) + _LOG_ENDING)
        with self._lock:
            log = self._in_use.get(path) or Log(path)
            self._in_use[path] = log
            return log

    def existing_log(self, exchange: Exchange) -> Log:
        """Return the log that a request names, or refuse the request if that has no entries."""
        log = self.log(exchange)
        if not log.entries:
            raise Refusal(404, "This is not here. It was deleted, or made in another browser.")
        return log

    def listing(self, exchange: Exchange) -> Json:
        """List a visitor's logs, the latest first."""
        folder = os.path.join(self._folder, visitor_of(exchange))
        items = []
        for name in names_in(folder):
            if re.fullmatch(ITEM_ID + re.escape(_LOG_ENDING), name):
                with contextlib.suppress(FileNotFoundError):
                    items.append(_summary_of(os.path.join(folder, name)))
        items.sort(key=lambda item: item["updated"], reverse=True)
        return {"items": items}

    def news(self, exchange: Exchange) -> Json:
        """Return what is new in a log since the query's `after` and `revision`."""
        log = self.existing_log(exchange)
        after = _number_in_query(exchange, "after") or 0
        return log.news(after, _number_in_query(exchange, "revision"), exchange.cancel)

    def stop(self, exchange: Exchange) -> Json:
        self.existing_log(exchange).stop()
        return {}


def _summary_of(path: str) -> Json:
    title = "(Its title is damaged.)"
    with open_regular_file(path) as file, contextlib.suppress(*MALFORMED):
        title = parse_json(file.readline().decode())["title"]
    item = os.path.basename(path).removesuffix(_LOG_ENDING)
    return {"id": item, "title": title, "updated": os.path.getmtime(path)}


def _number_in_query(exchange: Exchange, name: str) -> int | None:
    if name not in exchange.query:
        return None
    if not re.fullmatch("[0-9]{1,15}", exchange.query[name]):
        raise Refusal(400, f"`{name}` must be a whole number.")
    return int(exchange.query[name])
