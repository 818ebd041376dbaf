"""`fetch_url` and `check_link`. A model chooses their URLs, so they keep to the public web."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

from ..base.errors import ToolError
from ..base.text import checked_encoding, shown_text
from ..core.scope import current_scope
from ..core.tool import tool
from ..documents.readers.html import html_to_text
from ..net.connection import USER_AGENT
from ..net.http import HttpClient, HttpResponse, Timeouts
from ..net.routes import split_url

_PAGE_CHARACTERS = 20_000
_UNKNOWN_CHARSET = "[The page does not declare its true encoding, so some letters are lost.]\n"
# The form that sites expect of a well-behaved robot, under our own name.
_WEB_HEADERS = {"User-Agent": f"Mozilla/5.0 (compatible; {USER_AGENT})", "Accept": "text/html, */*"}
_NAT64_PREFIX = bytes.fromhex("0064ff9b") + bytes(8)
_HEAD_UNSUPPORTED = (405, 501)
_PAGE_HEAD_BYTES = 2048  # where a page may show that it is HTML, and name its charset
_CHARSET_DECLARATION = r"charset=[\"']?([\w-]+)"


def refuse_private(host: str, address: str) -> None:
    """Raise ToolError unless an address is on the public internet.

    It judges the address that is about to be dialled, so a second DNS answer cannot get past it.
    """
    import ipaddress

    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):  # these forms all carry an IPv4 address
        translated = None
        if ip.packed.startswith(_NAT64_PREFIX):
            translated = ipaddress.IPv4Address(ip.packed.removeprefix(_NAT64_PREFIX))
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    is_special = ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False)
    if is_special or not ip.is_global:
        raise ToolError(
            f"{host} is a private or local address ({ip}), which is refused. "
            "The user can set fetch.allow.private=true."
        )


@contextlib.contextmanager
def _web_request(method: str, url: str, family: str) -> Iterator[HttpResponse]:
    """Open a URL that the model chose. `family` is the prefix of its timeouts' settings."""
    scope = current_scope()
    url = url.strip()
    try:
        split_url(url)
    except ValueError as error:
        raise ToolError(f"Cannot use the URL {url!r:.200}: {error}.") from None
    guard = None if scope.config.flag("fetch.allow.private") else refuse_private
    timeouts = Timeouts.configured(scope.config, family)
    client = HttpClient(scope.config, guard)
    with (
        contextlib.closing(client),
        client.open(method, url, timeouts, scope.cancel, _WEB_HEADERS) as response,
    ):
        yield response


def _response_summary(response: HttpResponse) -> str:
    kind = response.header("Content-Type")[:200] or "unknown"
    return f"Status: {response.status}\nFinal-URL: {response.url}\nContent-Type: {kind}"


@tool(name="check_link", parallel=True)
def check_link_tool(url: str) -> str:
    """Check that a URL answers. Tells its status, its final address and its content type."""
    with _web_request("HEAD", url, "link") as response:
        if response.status not in _HEAD_UNSUPPORTED:
            return _response_summary(response)
    with _web_request("GET", url, "link") as response:
        return _response_summary(response)


@tool(name="fetch_url", parallel=True)
def fetch_url_tool(url: str) -> str:
    """Fetch a web page or a text file. HTML comes as readable text."""
    limit = current_scope().config.integer("fetch.max.bytes")
    with _web_request("GET", url, "fetch") as response:
        data = _unpacked(response.read(limit), response.header("Content-Encoding"), limit)
    text = _page_text(data, response.header("Content-Type").lower(), response.url)
    length = str(len(text))
    if len(data) >= limit:
        length += " or more"
    if len(text) > _PAGE_CHARACTERS:
        length += f" (the first {_PAGE_CHARACTERS} characters follow)"
    return f"{_response_summary(response)}\nBody-Length: {length}\nBody:\n{text[:_PAGE_CHARACTERS]}"


def _unpacked(data: bytes, encoding: str, limit: int) -> bytes:
    """Return a body decompressed. Some servers compress although they were not asked to."""
    import zlib

    if encoding.lower() not in ("gzip", "deflate"):
        return data
    with_header = zlib.MAX_WBITS | 32  # that of gzip or of zlib
    bare = -zlib.MAX_WBITS
    for form in (with_header, bare):
        with contextlib.suppress(zlib.error):
            return zlib.decompressobj(form).decompress(data, limit)
    return data


def _page_text(data: bytes, content_type: str, url: str) -> str:
    """Return a body as text for the model, or a note that it is not text."""
    head = data[:_PAGE_HEAD_BYTES].decode("latin-1").lower()
    is_html = "html" in content_type
    if not content_type:
        is_html = "<html" in head
    declarations = f"{content_type} {head}" if is_html else content_type
    text = shown_text(data, _declared_charset(declarations))
    if "\0" in text or data.startswith(b"%PDF"):
        return "(The content is not text.)"
    remark = _UNKNOWN_CHARSET if "\ufffd" in text[:-1] else ""  # a limit may have cut the last
    if is_html:
        text = html_to_text(text, url)
    return remark + text


def _declared_charset(declarations: str) -> str:
    """Return the first charset that a header or a page declares, or "" if none is usable."""
    named = re.search(_CHARSET_DECLARATION, declarations)
    if not named:
        return ""
    # As browsers do: pages that claim these two are written in their Windows superset.
    if named[1] in ("iso-8859-1", "latin1"):
        return "cp1252"
    with contextlib.suppress(ValueError):
        b"a".decode(checked_encoding(named[1]), "replace")  # some codecs are not for documents
        return named[1]
    return ""
