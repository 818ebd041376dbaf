"""An editor's prompt: its words, and the files that it links or embeds."""

from __future__ import annotations

import base64
import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from zsmith import Json, RpcError


class EditorPrompt(NamedTuple):
    """`typed` has the words and the files' places. `text` adds the embedded texts to that."""

    typed: str
    text: str
    files: list[bytes]


def prompt_in(blocks: list[Json]) -> EditorPrompt:
    words = []
    embedded = []
    files = []
    for block in blocks:
        if block["type"] == "text":
            words.append(block["text"])
        elif block["type"] == "image":
            files.append(base64.b64decode(block["data"]))
        elif block["type"] in ("resource_link", "resource"):
            resource = block.get("resource", block)
            place = _path_or_uri(resource["uri"])
            words.append(place)
            if "text" in resource:
                embedded.append(f"\n\n{place}:\n```\n{resource['text']}\n```")
            elif "blob" in resource:
                files.append(base64.b64decode(resource["blob"]))
        else:
            raise RpcError(f"A prompt cannot hold {block['type']!r:.40}.")
    typed = " ".join(words)
    return EditorPrompt(typed, typed + "".join(embedded) or "See the image.", files)


def _path_or_uri(uri: str) -> str:
    """Return a file's path, with the lines that its address names. Any other address stays."""
    parts = urlsplit(uri)
    if parts.scheme != "file":
        return uri
    path = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(parts.path))  # before a drive's letter
    if parts.netloc not in ("", "localhost"):
        path = f"//{parts.netloc}{path}"
    return f"{path}#{parts.fragment}" if parts.fragment else path
