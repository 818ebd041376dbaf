"""What goes into a run, and what comes out of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..core.errors import ZsmithError
from ..core.jsondata import Json
from ..core.messages import Usage
from ..core.tool import Tool
from .conversation import PromptSection
from .hooks import Hook
from .output import OutputType


class Task(NamedTuple):
    """What one run is to do."""

    system: str
    sections: Sequence[PromptSection]
    tools: Mapping[str, Tool]
    prompt: list[Json]
    force_first_call: bool
    output: OutputType | None = None
    hooks: Sequence[Hook] = ()


class Result(NamedTuple):
    """How a run ended. `usage` includes the runs that it delegated to.

    `stop_reason` is "end_turn", "max_tokens", "refusal", "max_iterations", "budget" or
    "cancelled".
    """

    text: str
    output: Any
    run_id: str
    usage: Usage
    stop_reason: str
    error: ZsmithError | None = None


STOP_WARNINGS = {
    "max_tokens": "The answer was cut off at the output limit. Raise llm.max.tokens, unless the "
    "context is full.",
    "max_iterations": "The run reached its limit of turns. Raise agent.max.iterations.",
    "budget": "The run used up its budget. Raise agent.budget.tokens or agent.budget.duration.",
    "cancelled": "The run was cancelled.",
}


def stop_warning(result: Result) -> str:
    return str(result.error or STOP_WARNINGS[result.stop_reason])
