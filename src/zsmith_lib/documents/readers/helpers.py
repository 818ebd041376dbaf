"""The other programs that read some formats: finding them, and running one within limits."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from ...base.cancel import CancelToken
from ...base.errors import reason_of
from ...config.config import Config
from ...config.environment import allowed_environment
from ...core.scope import ACTIVE_SCOPE
from ...system.process import Finished, Launch, run_process
from ..sections import UnreadableDocument

_LIBREOFFICE_PLACES = (
    "soffice",
    "libreoffice",
    "/Applications/LibreOffice.app/Contents/MacOS/soffice",
    r"C:\Program Files\LibreOffice\program\soffice.exe",
)


class HelperFailed(UnreadableDocument):
    """A program did not start or did not finish, which may go better another time."""


def helper_path(name: str) -> str:
    """Return where a program is installed, or ""."""
    import shutil

    places = _LIBREOFFICE_PLACES if name == "soffice" else [name]
    for place in places:
        if path := shutil.which(place):
            return path
    return ""


def helper_launch(config: Config, name: str, *arguments: str) -> Launch:
    return Launch([helper_path(name), *arguments], allowed_environment(config))


def run_helper(config: Config, name: str, launch: Launch) -> Finished:
    """Run a program to its end. One that hangs is ended, with all that it has started."""
    scope = ACTIVE_SCOPE.get()
    limit = config.integer("documents.max.bytes")
    seconds = config.duration("documents.helper.timeout")
    cancel = scope.cancel if scope else CancelToken()
    try:
        finished = run_process(
            launch,
            seconds,
            cancel,
            limit=limit,
            errors_apart=True,
            end_leftovers=True,
            overflow=UnreadableDocument(f"its text passes documents.max.bytes, {limit:,}"),
        )
    except OSError as error:
        raise HelperFailed(f"{name} cannot be started ({reason_of(error)})") from None
    if finished.code is None:
        raise HelperFailed(f"{name} did not finish it in {seconds:g} s (documents.helper.timeout)")
    return finished


@contextlib.contextmanager
def scratch_copy(data: bytes, name: str) -> Iterator[str]:
    """Yield the path of a copy, alone in a private folder. A program never gets the original."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="zsmith-") as folder:
        path = os.path.join(os.path.realpath(folder), name)
        with open(path, "wb") as file:
            file.write(data)
        yield path
