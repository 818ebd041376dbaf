"""What both sides of the Model Context Protocol must agree on."""

from __future__ import annotations

import binascii
import re

from ..base.jsondata import Json
from ..base.version import __version__
from ..net.jsonrpc import RpcError, RpcMessage

MCP_HANDSHAKES = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MCP_STATELESS = "2026-07-28"
MCP_META = "io.modelcontextprotocol/"
MCP_IDENTITY = {"name": "zsmith", "version": __version__}
_ENCODED_HEADER = r"=\?base64\?(.*)\?="


def answer_for_server(request: RpcMessage) -> Json:
    """Return our answer to a server's request. We offer it nothing but a sign of life."""
    if request.method == "ping":
        return request.answer({})
    return RpcError("Method not found", RpcError.NO_SUCH_METHOD).answer_to(request.id)


def mcp_header(text: str) -> str:
    """Return a text as a header's value: as it is if that is unambiguous, or else in base64."""
    is_plain = text.isascii() and text.isprintable() and text == text.strip()
    if is_plain and not re.fullmatch(_ENCODED_HEADER, text):
        return text
    encoded = binascii.b2a_base64(text.encode(), newline=False).decode()
    return f"=?base64?{encoded}?="
