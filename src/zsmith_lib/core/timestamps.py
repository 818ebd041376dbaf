"""ISO-8601 instants."""

from __future__ import annotations

import re

_ISO_INSTANT = r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d(?::\d\d)?)(\.\d+)?([Zz]|[-+]\d\d:\d\d)?"


def parse_instant(text: str) -> float:
    """Seconds since the epoch; UTC where no offset is given. Raises ValueError."""
    import datetime

    found = re.fullmatch(_ISO_INSTANT, text.strip())
    if not found:
        raise ValueError(f"{text!r:.60} is not an ISO-8601 time")
    offset = (found[4] or "Z").upper().replace("Z", "+00:00")
    whole = datetime.datetime.fromisoformat(f"{found[1]}T{found[2]}{offset}")
    return whole.timestamp() + float(found[3] or 0)
