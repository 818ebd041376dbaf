"""Stamps, which tell whether a file's entry in the index is still up to date."""

from __future__ import annotations

import os
import time

from ...base.text import text_digest, well_formed
from ...config.config import Config
from ..readers.helpers import helper_path
from ..readers.pdf import pdf_reader

_KEYS_OF_WHAT_IS_READ = (
    "text.encodings",
    "documents.patterns",
    "confine.hidden",
    "documents.ocr.languages",
)
_KEYS_OF_LIMITS = ("documents.max.bytes", "documents.helper.timeout")
# Where systems keep what the helpers need for other languages.
_LANGUAGE_FOLDERS = (
    "/usr/share/poppler",
    "/usr/share/tessdata",
    "/usr/share/tesseract-ocr/*/tessdata",
    "/usr/share/tesseract/tessdata",
    "/opt/homebrew/share/tessdata",
    "/usr/local/share/tessdata",
)


class IndexStamps:
    """Extends a file's own stamp by whatever else its entry in the index depends on."""

    def __init__(self, config: Config) -> None:
        settings = " ".join(map(config.text, _KEYS_OF_WHAT_IS_READ))
        self._when_whole = well_formed(f" {settings}")
        self._when_partial = f"{self._when_whole} {_digest_of_reading_means(config)}"
        self._when_failed = self._when_partial + time.strftime(" %Y-%m-%d")

    def whole(self, file_stamp: str) -> str:
        """Stamp a file that was read whole. It is read again if the settings change."""
        return file_stamp + self._when_whole

    def partial(self, file_stamp: str) -> str:
        """Stamp a file that was not. It is read again also after a change of helpers or limits."""
        return file_stamp + self._when_partial

    def failed(self, file_stamp: str) -> str:
        """Stamp a file whose helper has failed. It is read again also on another day."""
        return file_stamp + self._when_failed

    def is_current(self, stored: str | None, file_stamp: str) -> bool:
        """Say whether a stored stamp is one that the file could get now."""
        return stored in (
            file_stamp + self._when_whole,
            file_stamp + self._when_partial,
            file_stamp + self._when_failed,
        )


def _digest_of_reading_means(config: Config) -> str:
    """Return a digest of the helpers, their languages and the limits on reading."""
    import glob

    means = [pdf_reader(), helper_path("tesseract"), helper_path("soffice")]
    means += map(config.text, _KEYS_OF_LIMITS)
    for pattern in _LANGUAGE_FOLDERS:
        means += [str(os.path.getmtime(folder)) for folder in glob.glob(pattern)]
    return text_digest(ascii(means))[:16]
