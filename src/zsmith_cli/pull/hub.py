"""Listing a Hugging Face repository and downloading from it."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import quote

from zsmith import (
    MALFORMED,
    Config,
    ConfigError,
    Json,
    ZsmithError,
    absolute_path,
    parse_json,
    small_text,
    split_url,
)

from .downloads import Downloader, RemoteFile

NO_ACCESS_ADVICE = "Check its name. A private or gated model needs HF_TOKEN or `hf auth login`."


def _saved_token() -> str:
    """Return the token that `hf auth login` has stored, or an empty text."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("HF_HOME") or os.path.join(cache, "huggingface")
    path = os.environ.get("HF_TOKEN_PATH") or os.path.join(home, "token")
    return small_text(absolute_path(path))


class Repository:
    def __init__(self, name: str, config: Config) -> None:
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
            raise ConfigError(f"{name!r} is not a repository. Write OWNER/NAME or OWNER/NAME:FILE.")
        self.name = name
        endpoint = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        self._endpoint = endpoint.rstrip("/")
        try:
            split_url(self._endpoint)
        except ValueError as error:
            raise ConfigError(f"HF_ENDPOINT cannot be used: {error}.") from None
        token = os.environ.get("HF_TOKEN", "").strip() or _saved_token()
        if not (token.isascii() and token.isprintable()):
            raise ConfigError("HF_TOKEN has a character that no token has. Copy it again.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._downloader = Downloader(config, name, NO_ACCESS_ADVICE, headers)

    def files(self) -> dict[str, RemoteFile]:
        """List all files by their paths. Links to further pages count only within the endpoint."""
        found: list[RemoteFile] = []
        url = f"{self._endpoint}/api/models/{self.name}/tree/main?recursive=true"
        while url.startswith(self._endpoint + "/"):
            with self._downloader.get(url) as response:
                found += self._listed(response.read(64_000_000))
                following = re.search(r'<([^>]+)>; *rel="next"', response.header("Link"))
            url = following[1] if following else ""
        return {file.path: file for file in found}

    def _listed(self, page: bytes) -> list[RemoteFile]:
        try:
            entries = parse_json(page.decode())
            return [self._file_of(entry) for entry in entries if entry["type"] == "file"]
        except MALFORMED:
            problem = f"{self._endpoint} did not send a list of files. Check HF_ENDPOINT."
            raise ZsmithError(problem) from None

    def _file_of(self, entry: Json) -> RemoteFile:
        url = f"{self._endpoint}/{self.name}/resolve/main/{quote(entry['path'])}"
        content = entry.get("lfs") or entry  # a large file's own oid is that of its LFS pointer
        return RemoteFile(entry["path"], int(entry["size"]), content["oid"], url)

    def download(self, file: RemoteFile, folder: Path) -> Path:
        return self._downloader.download(file, folder)
