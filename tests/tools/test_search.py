import pytest

from support import call, use
from support.server import Response
from support.service import Service
from zsmith import Agent, Tools

PAGE = {"url": "https://example.test/a", "title": "A page"}
CITED = [
    {"type": "output_text", "text": "Found.", "annotations": [{"type": "url_citation", **PAGE}]}
]
GROUNDED = {"groundingChunks": [{"web": {"uri": PAGE["url"], "title": PAGE["title"]}}]}
SEARCHING = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]}
SEARCHES = {
    "anthropic": (
        "web_search_20250305",
        {"content": [SEARCHING], "stop_reason": "pause_turn"},
        {"content": [FOUND, {"type": "text", "text": "Found."}], "stop_reason": "end_turn"},
    ),
    "openai-responses": (
        '"web_search"',
        {"status": "completed", "output": [{"type": "message", "content": CITED}]},
    ),
    "gemini": (
        "googleSearch",
        {
            "candidates": [
                {
                    "content": {"parts": [{"text": "Found."}]},
                    "finishReason": "STOP",
                    "groundingMetadata": GROUNDED,
                }
            ]
        },
    ),
}


def searcher(**config):
    return Agent(tools=[Tools.WEB_SEARCH], config={"tools.permissions.default": "allow", **config})


@pytest.mark.parametrize("wire", SEARCHES)
def test_the_providers_own_search_names_its_sources(wire):
    marker, *replies = SEARCHES[wire]
    with Service(wire) as service:
        service.will(call("web_search", query="tides"), *map(Response, replies), "Answer.")
        events = list(searcher(**service.settings()).stream("hi"))
    assert marker.encode() in service.requests[1].raw and b'"query"' not in service.requests[1].raw
    assert [e.text for e in events if e.kind == "tool_end"] == [
        "Found.\n\nSources:\n- A page: https://example.test/a"
    ]
    assert "".join(e.text for e in events if e.kind == "text") == "Answer."


def test_searxng(server):
    server.will(
        Response({"results": [{**PAGE, "content": "About  tides."}]}), Response("Forbidden", 403)
    )
    agent = searcher(**{"search.url": server.url + "/search"})
    assert (
        use("web_search", agent=agent, query="a&b c")
        == "A page\nhttps://example.test/a\nAbout tides."
    )
    assert server.requests[0].path == "/search?q=a%26b+c&format=json"
    assert "search.formats" in use("web_search", agent=agent, query="x")


def test_with_neither_the_error_says_so():
    assert "Set search.url" in use("web_search", agent=searcher(), query="x")
