"""`web_search`: through a SearXNG server if one is set, else through the model's provider."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

from ..base.errors import MALFORMED, ToolError
from ..base.jsondata import Json, parse_json
from ..base.text import one_line
from ..core.messages import Message, text_block, text_of
from ..core.model import Request, ask_of
from ..core.scope import RunScope, current_scope
from ..core.tool import tool
from ..net.http import HttpClient, Timeouts
from ..net.routes import split_url

_SEARCH_BRIEF = "Search the web for the user's query. Report what you find, briefly and with dates."
_MOST_SEARCH_RESULTS = 10
_MOST_SEARCH_PAUSES = 4
_MOST_SEARXNG_BYTES = 5_000_000


@tool(name="web_search", parallel=True)
def web_search_tool(query: str) -> str:
    """Search the web. The results name their sources."""
    scope = current_scope()
    if not query.strip():
        raise ToolError("The query is empty.")
    if scope.config.is_set("search.url"):
        return _search_searxng(query, scope)
    if scope.model.can_search:
        return _search_with_provider(query, scope)
    raise ToolError(
        f"There is no way to search: {scope.model.name} has no search of its own here. Set "
        "search.url to a SearXNG server, or use anthropic:, openai: or gemini: as the model."
    )


def _search_with_provider(query: str, scope: RunScope) -> str:
    """Let the model's provider search, and return its report with the sources.

    It is a request of its own, so that search mixes with any tools and stays out of the history.
    """
    messages = [Message("user", [text_block(query)])]
    text = ""
    sources: list[tuple[str, str]] = []
    for _ in range(_MOST_SEARCH_PAUSES):
        request = Request(_SEARCH_BRIEF, messages, web_search=True)
        with scope.muted():
            reply = ask_of(scope.model, request, scope)
        text += text_of(reply.content)
        sources.extend(reply.sources)
        if reply.stop == "refusal":
            raise ToolError(f"The provider declined this search. {reply.refusal}")
        if reply.stop != "pause":
            break
        messages = [*messages, Message("assistant", reply.content, reply.origin)]
    return f"{text.strip()}\n\n{_source_list(sources)}".strip()


def _source_list(sources: Iterable[tuple[str, str]]) -> str:
    """Return pairs of title and URL as a list for the model, with each URL once."""
    titles = {url: title for title, url in sources}
    if not titles:
        return "No sources were given: treat this as unverified."
    lines = [f"- {one_line(title, 120) or 'Untitled'}: {url}" for url, title in titles.items()]
    return "\n".join(["Sources:", *lines])


def _search_searxng(query: str, scope: RunScope) -> str:
    from urllib.parse import urlencode

    config = scope.config
    without_query = config.text("search.url").partition("?")[0]
    base = without_query.rstrip("/").removesuffix("/search")
    parameters = urlencode({"q": query, "format": "json"})
    url = f"{base}/search?{parameters}"
    try:
        server = split_url(url)[0]
    except ValueError:
        config.reject("search.url", "a SearXNG server's http(s) URL")
    timeouts = Timeouts.configured(config, "fetch")
    with (
        contextlib.closing(HttpClient(config)) as client,
        client.open("GET", url, timeouts, scope.cancel) as response,
    ):
        body = response.read(_MOST_SEARXNG_BYTES)
    try:
        results = parse_json(body.decode(errors="replace"))["results"][:_MOST_SEARCH_RESULTS]
        entries = [_searxng_entry(result) for result in results]
    except MALFORMED:
        raise ToolError(
            f"{server} answered {response.status} without search results. Check search.url, and "
            "that `json` is among the server's search.formats."
        ) from None
    return "\n\n".join(entries) or "Nothing was found."


def _searxng_entry(result: Json) -> str:
    excerpt = one_line(result.get("content") or "", 400)
    return f"{result.get('title')}\n{result['url']}\n{excerpt}".strip()
