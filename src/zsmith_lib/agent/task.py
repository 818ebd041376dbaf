"""What goes into a run, and what comes out of it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, cast

from ..base.errors import ConfigError, ZsmithError
from ..base.jsondata import Json
from ..base.records import Record
from ..base.text import well_formed
from ..core.evidence import FieldEvidence
from ..core.messages import Usage, text_block
from ..core.plain import plain_value
from ..core.progress import EndedCall
from ..core.sources import Source
from ..core.user import Approval
from ..system.console import CONSOLE
from .attachments import Attachment, attachment_blocks
from .definition import Definition
from .output import OutputType

if TYPE_CHECKING:
    import typing_extensions

    Output = typing_extensions.TypeVar("Output", default=Any)
else:
    Output = TypeVar("Output")

QUESTION_TOOLS = frozenset({"user_question", "user_confirmation"})
StopReason = Literal[
    "end_turn",
    "paused",
    "max_tokens",
    "refusal",
    "max_iterations",
    "stuck",
    "budget",
    "cancelled",
    "error",
]


class Task(Record):
    """What one run is to do, with the definition as it stood when that was asked."""

    definition: Definition
    prompt: list[Json]
    # Whether the first reply of a conversation must be a call: "free", "usual" or "needed".
    first_call: str = "free"
    output: OutputType | None = None
    context: Any = None
    decisions: Mapping[str, bool] | None = None  # with them it resumes a run, and has no prompt
    is_driven: bool = False  # the system prompt says what to do


def new_task(
    definition: Definition,
    prompt: str,
    output_type: Any = None,
    images: Iterable[Attachment] = (),
    files: Iterable[Attachment] = (),
) -> Task:
    """Check a caller's arguments, and make a task of them."""
    if not checked_text(prompt, "prompt").strip():
        raise ConfigError("The prompt is empty. Say what the agent should do, or call act().")
    content = [*attachment_blocks(files, images, definition.config), text_block(prompt)]
    first_call = _first_call(definition, is_told_to_act=False)
    if output_type is None:
        return Task(definition, content, first_call)
    if definition.final:
        raise ConfigError(
            f"The output of this agent is what {definition.final.name} returns. Leave output_type "
            "out, and give that tool's parameters the types."
        )
    output = OutputType(output_type)
    return Task(definition, [*content, text_block(output.instruction())], "free", output)


def driving_task(
    definition: Definition,
    prompt: str,
    images: Iterable[Attachment] = (),
    files: Iterable[Attachment] = (),
) -> Task:
    """Make the task of an agent whose system prompt says what to do, as under `act`."""
    task = new_task(definition, prompt, images=images, files=files)
    return task._replace(first_call=_first_call(definition, is_told_to_act=True), is_driven=True)


def resuming_task(definition: Definition, decisions: Mapping[str, bool], output_type: Any) -> Task:
    output = None if output_type is None else OutputType(output_type)
    return Task(definition, [], output=output, decisions={} if decisions is None else decisions)


def _first_call(definition: Definition, is_told_to_act: bool) -> str:
    """Say whether the model must open with a call.

    Where every tool acts, that would turn a greeting into an action, so it takes the user's word.
    """
    config = definition.config
    if not config.flag("llm.require.first.tool.call"):
        return "free"
    # Forced to call these, a model would report a gap that it never met, or load what it has.
    needless = {"report_improvement"}
    if not definition.skills.on_demand:
        needless.add("load_skill")
    useful = [tool for name, tool in definition.tools.items() if name not in needless]
    is_demanded = config.is_set("llm.require.first.tool.call")
    if not any(tool.safe or is_told_to_act or is_demanded for tool in useful):
        return "free"
    can_ask = not QUESTION_TOOLS.isdisjoint(definition.tools)
    return "needed" if is_demanded or can_ask else "usual"


def checked_text(text: object, what: str) -> str:
    """Return a caller's text in a form that can be sent, or say that it is no text."""
    if not isinstance(text, str):
        raise ConfigError(f"The {what} must be a str, not {type(text).__name__}.")
    return well_formed(text)


class ToolCall(Record):
    """A call that a run has made.

    Args:
        tool: The tool's name.
        arguments: What the tool got.
        result: The text that the model read.
        outcome: "success", "error", "denied", "not_available" or "cancelled".
        call_id: Names it in the messages and in events.
    """

    tool: str
    arguments: Json
    result: str
    outcome: str
    call_id: str


def tool_call_of(call: EndedCall) -> ToolCall:
    return ToolCall(call.tool, call.arguments, call.result, call.outcome, call.call_id)


class Result(Record, Generic[Output]):
    """How a run ended.

    Args:
        text: The answer, or what there was of it when the run stopped.
        output: The answer as the `output_type`, if one was given, or what the final tool returned;
            else None.
        run_id: Names the run in events, recordings and transcripts.
        usage: Its tokens, with those of the runs that it delegated to, and those from before any
            pause.
        stop_reason: "end_turn", "paused", "max_tokens", "refusal", "max_iterations", "stuck",
            "budget" or "cancelled". In a batch, a run that raised has "error".
        error: The refusal, or in a batch what was raised; else None.
        pending: The approvals that a paused run waits for.
        model: The name of the model that gave the last reply.
        cost: The US dollars for `usage`, or None if a price is unknown.
        calls: The tool calls that this agent made, in the order in which they ended.
        duration: How many seconds it took, without its pauses.
        doubts: What zsmith could not confirm about this result, each as a sentence. Only a guided
            model, answers from documents and `extract` are checked, so otherwise this says nothing.
        sources: The passages of the agent's documents that the answer rests on.
        source: In `extract`, the file or the row that was read.
        evidence: In `extract`, what each value rests on, by names such as "lines[0].price".
        row: In `extract`, the cells of that row by their headings.
    """

    text: str
    output: Output
    run_id: str
    usage: Usage
    stop_reason: StopReason
    error: ZsmithError | None = None
    pending: tuple[Approval, ...] = ()
    model: str = ""
    cost: float | None = None
    calls: tuple[ToolCall, ...] = ()
    duration: float = 0.0
    doubts: tuple[str, ...] = ()
    sources: tuple[Source, ...] = ()
    source: str = ""
    evidence: Mapping[str, FieldEvidence] = {}
    row: Mapping[str, Any] = {}

    def to_dict(self) -> Json:
        """Return the result by its fields' names, ready for JSON."""
        error = str(self.error) if self.error else None
        fields = plain_value({**self._asdict(), "error": error})
        return dict(json.loads(json.dumps(fields), parse_constant=str))  # JSON has no NaN


def result_without_a_run(stop_reason: str, error: ZsmithError | None = None) -> Result:
    """Make the result of a run that never began, or that has left only an error to report."""
    run_id = error.run_id if error else ""
    usage = (error and error.usage) or Usage()
    cost = error.cost if error else None
    text = error.text if error else ""
    return Result(text, None, run_id, usage, cast("StopReason", stop_reason), error, cost=cost)


STOP_WARNINGS = {
    "max_tokens": "The answer was cut off at the output limit. Raise llm.max.tokens, unless the "
    "context is full.",
    "max_iterations": "The run reached its limit of turns. Raise agent.max.iterations.",
    "stuck": "The model got stuck, and did not finish. Split the task, or use a stronger model.",
    "budget": "The run used up its budget. Raise agent.budget.tokens, .cost or .duration.",
    "cancelled": "The run was cancelled.",
    "paused": "The run waits for an approval. Use run(), and pass your decisions to resume().",
}


def stop_warning(result: Result) -> str:
    """Say why a run ended without an answer, and what to do about it."""
    return str(result.error or STOP_WARNINGS[result.stop_reason])


def doubt_lines(result: Result) -> list[str]:
    """Put a result's doubts as they are shown beside its text."""
    return [f"Unsure: {doubt}" for doubt in result.doubts]


def text_with_doubts(result: Result) -> str:
    """Return a result's text and its doubts, for a reader who gets nothing but one text."""
    return "\n\n".join(filter(None, [result.text, "\n".join(doubt_lines(result))]))


def warn_about(result: Result) -> None:
    """Tell the person at the terminal what is in doubt, and why the run stopped if it was early."""
    for line in doubt_lines(result):
        CONSOLE.warn(line)
    if result.stop_reason != "end_turn":
        CONSOLE.warn(stop_warning(result))
