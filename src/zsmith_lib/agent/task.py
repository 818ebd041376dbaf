"""What goes into a run, and what comes out of it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from ..base.errors import ConfigError, ZsmithError
from ..base.jsondata import Json
from ..base.records import Record
from ..base.text import well_formed
from ..core.images import ImageSource, image_blocks
from ..core.messages import Usage, text_block
from .definition import Definition
from .output import OutputType


class Task(Record):
    """What one run is to do, with the definition as it stood when that was asked."""

    definition: Definition
    prompt: list[Json]
    force_first_call: bool = False
    output: OutputType | None = None


def new_task(
    definition: Definition,
    prompt: str,
    output_type: Any = None,
    images: Iterable[ImageSource] = (),
) -> Task:
    """Check a caller's arguments, and make a task of them."""
    if not checked_text(prompt, "prompt").strip():
        raise ConfigError("The prompt is empty. Say what the agent should do, or call act().")
    is_one_image = isinstance(images, (str, bytes, os.PathLike))
    sources: list[Any] = [images] if is_one_image else list(images)
    content = [*image_blocks(sources, definition.config), text_block(prompt)]
    forces_a_call = _forces_first_call(definition)
    if output_type is None:
        return Task(definition, content, forces_a_call)
    if definition.final:
        raise ConfigError(
            f"The output of this agent is what {definition.final.name} returns. Leave output_type "
            "out, and give that tool's parameters the types."
        )
    output = OutputType(output_type)
    return Task(definition, [*content, text_block(output.instruction())], False, output)


def _forces_first_call(definition: Definition) -> bool:
    # Forced to call these, a model would report a gap that it never met, or load what it has.
    needless = {"report_improvement"}
    if not definition.skills.on_demand:
        needless.add("load_skill")
    is_wanted = definition.config.flag("llm.require.first.tool.call")
    return is_wanted and not needless.issuperset(definition.tools)


def checked_text(text: object, what: str) -> str:
    """Return a caller's text in a form that can be sent, or say that it is no text."""
    if not isinstance(text, str):
        raise ConfigError(f"The {what} must be a str, not {type(text).__name__}.")
    return well_formed(text)


class Result(NamedTuple):
    """How a run ended.

    Args:
        text: The answer, or what there was of it when the run stopped.
        output: The answer as the `output_type`, if one was given, or what the final tool returned;
            else None.
        run_id: Names the run in events, recordings and transcripts.
        usage: Its tokens, with those of the runs that it delegated to.
        stop_reason: "end_turn", "max_tokens", "refusal", "max_iterations", "stuck", "budget"
            or "cancelled". In `map`, a run that raised has "error".
        error: The refusal, or in `map` what was raised; else None.
    """

    text: str
    output: Any
    run_id: str
    usage: Usage
    stop_reason: str
    error: ZsmithError | None = None


def result_without_a_run(stop_reason: str, error: ZsmithError | None = None) -> Result:
    """Make the result of a run that never began, or that left nothing to report."""
    return Result("", None, "", Usage(), stop_reason, error)


STOP_WARNINGS = {
    "max_tokens": "The answer was cut off at the output limit. Raise llm.max.tokens, unless the "
    "context is full.",
    "max_iterations": "The run reached its limit of turns. Raise agent.max.iterations.",
    "stuck": "The model got stuck, and did not finish. Split the task, or use a stronger model.",
    "budget": "The run used up its budget. Raise agent.budget.tokens or agent.budget.duration.",
    "cancelled": "The run was cancelled.",
}


def stop_warning(result: Result) -> str:
    """Say why a run ended without an answer, and what to do about it."""
    return str(result.error or STOP_WARNINGS[result.stop_reason])
