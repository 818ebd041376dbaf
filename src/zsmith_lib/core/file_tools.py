"""What the tools that read files have in common."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Annotated

from ..base.errors import ToolError, reason_of

Encoding = Annotated[str, "Only if it is not UTF-8, such as gbk."]


@contextlib.contextmanager
def file_errors(verb: str, shown: str) -> Iterator[None]:
    """Turn an OSError or a ValueError into the ToolError "Cannot <verb> <shown>: <reason>"."""
    try:
        yield
    except (OSError, ValueError) as error:
        problem = f"Cannot {verb} {shown!r:.200}: {reason_of(error)}"
        quotes_lines = "\n" in problem  # a full stop would pass for a part of them
        raise ToolError(problem if quotes_lines else problem + ".") from None
