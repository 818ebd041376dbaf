"""Listing a Hugging Face repository and downloading from it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from zsmith import (
    CONSOLE,
    MALFORMED,
    CancelToken,
    Config,
    ConfigError,
    HttpClient,
    HttpResponse,
    NetworkError,
    Timeouts,
    ZsmithError,
    is_terminal,
    parse_json,
    readable_size,
    split_url,
)

MOST_STALLED_ATTEMPTS = 3
NO_ACCESS_ADVICE = "Check its name. A private or gated model needs HF_TOKEN."


class HubFile(NamedTuple):
    """`digest` is the SHA-256 of a large file, or git's SHA-1 of a small one."""

    path: str
    size: int
    digest: str

    def matches(self, local: Path) -> bool:
        if not local.is_file() or local.stat().st_size != self.size:
            return False
        is_blob = len(self.digest) == 40
        state = hashlib.sha1(b"blob %d\0" % self.size) if is_blob else hashlib.sha256()
        with local.open("rb") as file:
            while chunk := file.read(1 << 20):
                state.update(chunk)
        return state.hexdigest() == self.digest


class Repository:
    def __init__(self, name: str, config: Config) -> None:
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
            raise ConfigError(f"{name!r} is not a repository. Write OWNER/NAME or OWNER/NAME:FILE.")
        self.name = name
        self._endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
        try:
            split_url(self._endpoint)
        except ValueError as error:
            raise ConfigError(f"HF_ENDPOINT cannot be used: {error}.") from None
        token = os.environ.get("HF_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            raise ConfigError("HF_TOKEN has a character that no token has. Copy it again.")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._client = HttpClient(config)
        limits = Timeouts.configured(config, "http")
        self._timeouts = limits._replace(request=None, idle=config.duration("http.idle.timeout"))

    @contextlib.contextmanager
    def _get(self, url: str, offset: int = 0) -> Iterator[HttpResponse]:
        headers = {**self._headers, "Range": f"bytes={offset}-"} if offset else self._headers
        with self._client.open("GET", url, self._timeouts, CancelToken(), headers) as response:
            problem = f"{self._endpoint} answered {response.status} for {self.name}."
            if response.status in (401, 403, 404):
                raise ZsmithError(f"{problem} {NO_ACCESS_ADVICE}")
            if response.status not in (200, 206):
                raise NetworkError(f"{problem} Try again later.")
            yield response

    def files(self) -> dict[str, HubFile]:
        found: list[HubFile] = []
        url = f"{self._endpoint}/api/models/{self.name}/tree/main?recursive=true"
        while url.startswith(self._endpoint + "/"):
            with self._get(url) as response:
                found += self._listed(response.read(64_000_000))
                following = re.search(r'<([^>]+)>; *rel="next"', response.header("Link"))
            url = following[1] if following else ""
        return {file.path: file for file in found}

    def _listed(self, page: bytes) -> list[HubFile]:
        try:
            entries = [entry for entry in parse_json(page.decode()) if entry["type"] == "file"]
            return [HubFile(e["path"], int(e["size"]), (e.get("lfs") or e)["oid"]) for e in entries]
        except MALFORMED:
            problem = f"{self._endpoint} did not send a list of files. Check HF_ENDPOINT."
            raise ZsmithError(problem) from None

    def download(self, file: HubFile, folder: Path) -> Path:
        """The verified file, in `folder`. What an earlier attempt left there is kept."""
        partial = partial_path(file, folder)
        stalled = 0
        while (before := size_of(partial)) < file.size:
            try:
                self._append(file, partial)
            except NetworkError as error:
                stalled = 0 if size_of(partial) > before else stalled + 1
                if not error.retryable or stalled >= MOST_STALLED_ATTEMPTS:
                    raise NetworkError(f"{error} `zsmith pull` resumes where it stopped.") from None
                time.sleep(stalled)
        CONSOLE.progress(f"{file.path}: checking")
        intact = file.matches(partial)
        CONSOLE.progress("")
        if not intact:
            partial.unlink(missing_ok=True)
            raise ZsmithError(
                f"{file.path} does not match its hash, and was discarded. Pull again."
            )
        return partial

    def _append(self, file: HubFile, partial: Path) -> None:
        url = f"{self._endpoint}/{self.name}/resolve/main/{quote(file.path)}"
        done = size_of(partial)
        with self._get(url, done) as response:
            done = done if response.status == 206 else 0  # a server may ignore the range
            progress = Progress(file, done)
            with partial.open("ab" if done else "wb") as output:
                for chunk in response.chunks():
                    done += output.write(chunk)
                    progress.show(done)
                    if done > file.size:
                        return
        if done < file.size:
            raise NetworkError(f"{self._endpoint} sent only a part of {file.path}.")


class Progress:
    """A line that updates on a terminal; elsewhere one line for each quarter of a large file."""

    def __init__(self, file: HubFile, start: int) -> None:
        self._file, self._start = file, start
        self._began = self._shown = time.monotonic()
        self._quarter = 4 * start // file.size

    def show(self, done: int) -> None:
        now, total = time.monotonic(), self._file.size
        new_quarter = 4 * done // total > self._quarter and total > 10_000_000
        if not (now - self._shown > 0.2 if is_terminal(sys.stderr) else new_quarter):
            return
        self._shown, self._quarter = now, 4 * done // total
        speed = readable_size((done - self._start) / max(now - self._began, 0.001))
        line = f"{self._file.path}: {done * 100 // total}% of {readable_size(total)}, {speed}/s"
        (CONSOLE.progress if is_terminal(sys.stderr) else CONSOLE.note)(line)


def partial_path(file: HubFile, folder: Path) -> Path:
    """Named by its hash, so that a file which changed upstream is never resumed."""
    return folder / (re.sub(r"\W", "", file.digest) + ".part")


def size_of(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
