"""Downloading a large file: with progress, resumed after a break, and checked against its hash."""

from __future__ import annotations

import contextlib
import hashlib
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from zsmith import (
    CancelToken,
    Config,
    HttpClient,
    HttpResponse,
    NetworkError,
    Timeouts,
    ZsmithError,
    readable_size,
    split_url,
)

from ..terminal.progress import showing_progress

MOST_STALLED_ATTEMPTS = 3
SHA1_DIGITS = 40


class RemoteFile(NamedTuple):
    """A file to download. `digest` is a SHA-256, or git's SHA-1 of a small file."""

    path: str
    size: int
    digest: str
    url: str

    def matches(self, local: Path) -> bool:
        """Say whether a local file has this size and digest."""
        if not local.is_file() or local.stat().st_size != self.size:
            return False
        if len(self.digest) == SHA1_DIGITS:
            state = hashlib.sha1(b"blob %d\0" % self.size)
        else:
            state = hashlib.sha256()
        with showing_progress(f"{self.path}: checking"), local.open("rb") as file:
            while chunk := file.read(1 << 20):
                state.update(chunk)
        return state.hexdigest() == self.digest


class Downloader:
    """Fetches pages and files. Its errors name the `subject`, and a refusal ends in `advice`."""

    def __init__(
        self, config: Config, subject: str, advice: str, headers: Mapping[str, str] | None = None
    ) -> None:
        self._subject = subject
        self._advice = advice
        self._headers = dict(headers or {})
        self._client = HttpClient(config)
        limits = Timeouts.configured(config, "http")
        self._timeouts = limits._replace(request=None, idle=config.duration("http.idle.timeout"))

    @contextlib.contextmanager
    def get(self, url: str, offset: int = 0) -> Iterator[HttpResponse]:
        """Open a URL, from the byte `offset` on. Raises ZsmithError unless the server sends it."""
        headers = dict(self._headers)
        if offset:
            headers["Range"] = f"bytes={offset}-"
        with self._client.open("GET", url, self._timeouts, CancelToken(), headers) as response:
            if response.status == 401 and self._headers.pop("Authorization", ""):
                # An expired login is refused even where none is needed.
                self._advice = f"It has refused the token too. {self._advice}"
                with self.get(url, offset) as anonymous:
                    yield anonymous
                return
            problem = f"{split_url(url)[0].host} answered {response.status} for {self._subject}."
            if response.status in (401, 403, 404):
                raise ZsmithError(f"{problem} {self._advice}")
            if response.status not in (200, 206):
                raise NetworkError(f"{problem} Try again later.")
            yield response

    def download(self, file: RemoteFile, folder: Path) -> Path:
        """Return the verified file, in `folder`. What an earlier attempt left there is kept."""
        partial = partial_path(file, folder)
        start = size_of(partial)
        started = time.monotonic()

        def describe() -> str:
            done = size_of(partial)
            speed = readable_size(max(done - start, 0) / (time.monotonic() - started))
            percent = done * 100 // max(file.size, 1)
            return f"{percent}% of {readable_size(file.size)}, {speed}/s"

        with showing_progress(file.path, describe):
            self._complete(file, partial)
        if not file.matches(partial):
            partial.unlink(missing_ok=True)
            raise ZsmithError(
                f"{file.path} does not match its hash, and was discarded. Run the command again."
            )
        return partial

    def _complete(self, file: RemoteFile, partial: Path) -> None:
        """Download the rest of a file. It tries again, unless several attempts add nothing."""
        stalled = 0
        while (before := size_of(partial)) < file.size:
            try:
                self._append(file, partial)
            except NetworkError as error:
                stalled = 0 if size_of(partial) > before else stalled + 1
                if not error.retryable or stalled >= MOST_STALLED_ATTEMPTS:
                    advice = "Run the command again, and it resumes where it stopped."
                    raise NetworkError(f"{error} {advice}") from None
                time.sleep(stalled)

    def _append(self, file: RemoteFile, partial: Path) -> None:
        """Make one attempt at the rest of a file."""
        done = size_of(partial)
        with self.get(file.url, done) as response:
            if response.status != 206:  # a server may ignore the range
                done = 0
            with partial.open("ab" if done else "wb") as output:
                for chunk in response.chunks():
                    done += output.write(chunk)
                    output.flush()  # progress is read off the file's size
                    if done > file.size:
                        return
        if done < file.size:
            raise NetworkError(f"The server sent only a part of {file.path}.")


def partial_path(file: RemoteFile, folder: Path) -> Path:
    """Name a download by its hash, so that a file which changed upstream is never resumed."""
    return folder / (re.sub(r"\W", "", file.digest) + ".part")


def size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def remaining_bytes(files: list[RemoteFile], folder: Path) -> int:
    return sum(file.size - size_of(partial_path(file, folder)) for file in files)


def check_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise ZsmithError(
            f"This needs {readable_size(needed)} in {folder.parent}, which has "
            f"{readable_size(free)} free. Make room, or set ZSMITH_HOME to a larger disk."
        )
