"""The files that come with a message."""

from __future__ import annotations

import base64
import os
import re
from typing import Any

from zsmith import well_formed

from ..exchange import Refusal

_NOT_IN_A_NAME = r'[\x00-\x1f/\\:*?"<>|]'
_LONGEST_NAME_BYTES = 200
_FORM = 'Send `files` as a list of {"name": ..., "data": BASE64}.'


def saved_uploads(files: Any, folder: str) -> list[str]:
    """Write each file below `folder`, and return the paths. A name can lead nowhere else."""
    try:
        decoded = [
            (_plain_name(file["name"]), base64.b64decode(file["data"], validate=True))
            for file in files
        ]
    except (LookupError, TypeError, ValueError):
        raise Refusal(400, _FORM) from None
    paths = []
    for number, (name, data) in enumerate(decoded):
        path = os.path.join(folder, str(number), name)  # two may have the same name
        os.mkdir(os.path.dirname(path))
        with open(path, "xb") as file:
            file.write(data)
        paths.append(path)
    return paths


def _plain_name(name: str) -> str:
    """Return a name that is safe for a file. Of a long one it keeps the end, with the extension."""
    plain = well_formed(re.sub(_NOT_IN_A_NAME, "_", name)).rstrip(". ")
    ending = plain.encode()[-_LONGEST_NAME_BYTES:]
    return ending.decode(errors="ignore") or "file"
