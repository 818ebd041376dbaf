import gzip
import os
import socket

import pytest

import zsmith
from support import use
from support.server import STALL, Response
from zsmith import Agent, Tools

PAGE = """<!doctype html><html><head><title>Tides</title>
<style>p {}</style><script>if (a<b) x()</script>
</head><body><nav><a href="/">Menu</a></nav><main><h1>High &amp; low</h1><p>See   the
<a href="table?x=1&amp;y=2">table</a>, <a href="javascript:x()">now</a>.<br>Soon.</p>
<ul><li><p>one</p><li>two <img alt="moon"></ul><table><tr><th>a<th>b<tr><td>1<td>2</table>
<pre>x  = 1\n  y</pre></main><footer>Legal</footer>"""
TEXT = """Tides

# High & low

See the table (http://site.test/a/table?x=1&y=2), now.
Soon.

- one

- two moon

a | b
1 | 2

```
x  = 1
  y
```"""


def web(tool, url, **settings):
    config = {key.replace("_", "."): value for key, value in settings.items()}
    agent = Agent(
        tools=[Tools.FETCH_URL, Tools.LINK_CHECKER],
        config={"tools.permissions.default": "allow", **config},
    )
    return use(tool, agent=agent, url=url)


def fetch(server, *responses, **settings):
    return web("fetch_url", server.will(*responses).url, fetch_allow_private=True, **settings)


def test_html_becomes_readable_text():
    assert zsmith.html_to_text(PAGE, "http://site.test/a/") == TEXT
    odd = '<base href="/v2/"><main></main><main><![foo]><a href="p">10<sup>3</sup></a></main>'
    assert zsmith.html_to_text(odd, "http://site.test/") == "10^3 (http://site.test/v2/p)"
    assert zsmith._page_text(b"\x93\x80", "text/plain; charset=iso-8859-1", "") == "“€"
    assert zsmith.html_to_text("no main <b>here</b> &amp", "") == "no main here &"


@pytest.mark.parametrize(
    "markup", ["<a " * 200_000, "<!--" * 200_000, "<![x" * 1000, "<div>" * 100_000], ids=range(4)
)
def test_broken_pages_end(markup):
    assert zsmith.html_to_text("text" + markup, "").startswith("text")


def test_fetch_follows_redirects_and_reads_the_charset(server):
    page = Response("<p>Привет</p>".encode("koi8-r"), 404, "text/html; charset=KOI8-R")
    assert fetch(server, Response("", 302, headers={"Location": "/é b"}), page).split("\n")[2:] == [
        "Content-Type: text/html; charset=KOI8-R",
        "Body-Length: 6",
        "Body:",
        "Привет",
    ]
    assert (
        "zsmith/" in server.requests[1].headers["User-Agent"] and " " not in server.requests[1].path
    )


def test_downloads_are_bounded_while_they_are_read(server):
    endless = Response(("x" * 100_000,) * 30 + (STALL,), content_type="text/plain")
    bomb = Response(
        gzip.compress(b"x" * 50_000_000),
        content_type="text/plain",
        headers={"Content-Encoding": "gzip"},
    )
    for response in (endless, bomb):
        head, _, body = fetch(server, response).partition("Body:\n")
        assert "Body-Length: 2000000 or more" in head and body == "x" * 20_000
    assert "fetch.request.timeout" in fetch(server, STALL, fetch_request_timeout="PT0.3S")
    assert fetch(server, Response(b"%PDF-1.7", content_type="application/pdf")).endswith(
        "not text.)"
    )


def test_check_link_falls_back_to_get(server):
    server.will(Response("", 405), Response((STALL,), content_type="video/mp4"))
    assert (
        web("check_link", server.url, fetch_allow_private=True)
        == f"Status: 200\nFinal-URL: {server.url}\nContent-Type: video/mp4"
    )
    assert [request.method for request in server.requests] == ["HEAD", "GET"]


@pytest.mark.parametrize(
    "url", ["file:///etc/hostname", "ftp://site.test/", "site.test", "http://", "http://a b/"]
)
def test_only_http_is_taken(url):
    assert "Cannot use the URL" in web("fetch_url", url)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"]
)
@pytest.mark.parametrize("tool", ["fetch_url", "check_link"])
def test_loopback_is_refused_under_any_spelling(server, tool, host):
    assert (
        "fetch.allow.private" in web(tool, f"http://{host}:{server.port}/")
        and not server.connections
    )


@pytest.fixture
def resolver(monkeypatch, server):
    """Made-up names resolve as the test says, and every connection leads to the test's server."""
    names, connect = {}, socket.socket.connect
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, port, **_: [
            (socket.AF_INET, socket.SOCK_STREAM, 0, "", (names[os.fsdecode(host)], port))
        ],
    )
    monkeypatch.setattr(
        socket.socket, "connect", lambda self, _: connect(self, ("127.0.0.1", server.port))
    )
    return names


@pytest.mark.parametrize(
    "address",
    [
        "10.0.0.1",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "fe80::1%lo",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_a_redirect_to_a_private_address_is_refused(resolver, server, address):
    resolver.update({"public.test": "93.184.216.34", "inner.test": address})
    server.will(Response("", 302, headers={"Location": "http://inner.test/"}))
    assert "inner.test is a private or local address" in web("fetch_url", "http://public.test/")
    assert server.connections == 1


def test_the_guard_holds_behind_a_proxy_and_against_other_schemes(resolver, server, monkeypatch):
    resolver.update(
        {"public.test": "93.184.216.34", "inner.test": "10.0.0.1", "proxy.test": "10.0.0.2"}
    )
    monkeypatch.setenv("http_proxy", "http://proxy.test:3128")
    server.will(Response("", 302, headers={"Location": "file:///etc/hostname"}))
    assert "cannot be used" in web("fetch_url", "http://public.test/")
    assert (
        "private or local" in web("fetch_url", "http://inner.test/") and len(server.requests) == 1
    )


def test_paragraphs_in_cells_keep_their_row():
    page = "<table><tr><td><p>Apples</p><p>red</p></td><td><p>3</p></td><tr><td>Pears<td>4</table>"
    assert zsmith.html_to_text(page, "").split("\n") == ["Apples / red | 3", "Pears | 4"]
