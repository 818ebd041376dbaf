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
    """What a tool, or a function that gives the system prompt, is told about the current run.

    Annotate a tool's parameter with this type: zsmith fills it in, and hides it from the model.

    Args:
        context: The value that was given as `run(..., context=...)`. A sub-agent gets that of the
            agent which delegated to it.
        run_id: The run's id, as in events and results.
        call_id: The id of this call of the tool. It is empty for a system prompt.
    """

    context: Context
    run_id: str = ""
    call_id: str = ""


def run_context(scope: RunScope, in_call: bool = True) -> RunContext:
    """Return a run's context: for the tool that is being called, or else for a system prompt."""
    call_id = CALL_IN_PROGRESS.get() if in_call else ""
    return RunContext(scope.context, scope.run_id, call_id)


def is_run_context(hint: Any) -> bool:
    """Say whether an evaluated hint is `RunContext`, with an argument or in a union with None."""
    if hint is RunContext or typing.get_origin(hint) is RunContext:
        return True
    members = typing.get_args(hint)
    return type(None) in members and any(map(is_run_context, members))
