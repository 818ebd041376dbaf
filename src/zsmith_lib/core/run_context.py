"""What a tool or a system prompt may be told of the run that it serves."""

from __future__ import annotations

import typing
from typing import TYPE_CHECKING, Any, Generic

from ..base.records import Record
from .progress import CALL_IN_PROGRESS
from .scope import RunScope

if TYPE_CHECKING:
    import typing_extensions

    Context = typing_extensions.TypeVar("Context", default=Any)
else:
    Context = typing.TypeVar("Context")


class RunContext(Record, Generic[Context]):
    """A tool's parameter of this type is filled in by zsmith, and hidden from the model.

    Args:
        context: What was given as `run(..., context=...)`, also to the agent that delegated.
        run_id: Names the run in events and results.
        call_id: Names this call of the tool. It is empty for a system prompt.
    """

    context: Context
    run_id: str = ""
    call_id: str = ""


def run_context(scope: RunScope, in_call: bool = True) -> RunContext:
    return RunContext(scope.context, scope.run_id, CALL_IN_PROGRESS.get() if in_call else "")


def is_run_context(hint: Any) -> bool:
    """Say whether an evaluated hint is `RunContext`, with an argument or in a union with None."""
    if (typing.get_origin(hint) or hint) is RunContext:
        return True
    members = typing.get_args(hint)
    return type(None) in members and any(map(is_run_context, members))
