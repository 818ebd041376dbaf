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
    content.append(text_block(output.instruction()))
    return Task(definition, content, "free", output)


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
    """Make the task of going on with a paused run."""
    output = None if output_type is None else OutputType(output_type)
    if decisions is None:  # to a Task, None would mean that it resumes nothing
        decisions = {}
    return Task(definition, [], output=output, decisions=decisions)


def _first_call(definition: Definition, is_told_to_act: bool) -> str:
    """Return `Task.first_call`, which says whether the model must open with a call.

    Where no tool is safe, that would turn a greeting into an action. So there it is forced only
    if the agent is told to act, or the user has set the key.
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
    may_act = is_told_to_act or is_demanded
    if not any(tool.safe or may_act for tool in useful):
        return "free"
    can_ask = not QUESTION_TOOLS.isdisjoint(definition.tools)
    return "needed" if is_demanded or can_ask else "usual"


def checked_text(text: object, what: str) -> str:
    """Return a caller's text in a form that can be sent. Raises ConfigError if it is no str."""
    if not isinstance(text, str):
        raise ConfigError(f"The {what} must be a str, not {type(text).__name__}.")
    return well_formed(text)


class ToolCall(Record):
    """A tool call that a run has made, as listed in `Result.calls`.

    Args:
        tool: The tool's name.
        arguments: The arguments that the tool got, after the schema's check and the hooks.
        result: The result or the error, as the text that the model read.
        outcome: "success", "error", "denied", "not_available" or "cancelled".
        call_id: The call's id, as in the messages and in events.
    """

    tool: str
    arguments: Json
    result: str
    outcome: str
    call_id: str


def tool_call_of(call: EndedCall) -> ToolCall:
    return ToolCall(call.tool, call.arguments, call.result, call.outcome, call.call_id)


class Result(Record, Generic[Output]):
    """What a run has given: its answer, why it stopped, and what it used.

    Args:
        text: The answer, or what there was of it when the run stopped.
        output: The answer as the `output_type`, if one was given, or what the final tool returned;
            else None.
        run_id: The run's id, as in events, recordings and transcripts.
        usage: The run's tokens, including those of its sub-agents and those from before any pause.
        stop_reason: "end_turn", "paused", "max_tokens", "refusal", "max_iterations", "stuck",
            "budget" or "cancelled". In a batch, a run that raised has "error".
        error: A `RefusalError` if the model declined, or in a batch what the run raised; else None.
        pending: The approvals that a paused run waits for.
        model: The name of the model that gave the last reply.
        cost: The US dollars for `usage`, or None if a price is unknown.
        calls: The tool calls that this agent made, in the order in which they ended.
        duration: How many seconds it took, without its pauses.
        doubts: What zsmith could not confirm about this result, each as a sentence. Only a guided
            model, answers from documents and `extract` are checked. Any other result has no doubts,
            whether it is right or not.
        sources: The passages of the agent's documents that the answer rests on.
        source: In `extract`, the file or the row that was read.
        evidence: In `extract`, each value's `FieldEvidence`, by names such as "lines[0].price".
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

    def stop_warning(self) -> str:
        """Say why the run ended without an answer and what to do about it, or return ""."""
        if self.stop_reason == "end_turn":
            return ""
        return str(self.error or STOP_WARNINGS[self.stop_reason])

    def doubt_lines(self) -> list[str]:
        """Return a line for each doubt, to show beside the text."""
        return [f"Unsure: {doubt}" for doubt in self.doubts]

    def text_with_doubts(self) -> str:
        """Return the text and the doubts, for a reader who gets nothing but one text."""
        doubts = "\n".join(self.doubt_lines())
        if self.text and doubts:
            return f"{self.text}\n\n{doubts}"
        return self.text or doubts

    def to_dict(self) -> Json:
        """Return the result as a dict of its fields, which can be written as JSON."""
        error = str(self.error) if self.error else None
        fields = plain_value({**self._asdict(), "error": error})
        # JSON has no NaN or Infinity, so the round trip turns them into texts.
        return dict(json.loads(json.dumps(fields), parse_constant=str))


def result_without_a_run(stop_reason: str, error: ZsmithError | None = None) -> Result:
    """Make the result of a run that never began, or that has left only an error to report."""
    reason = cast("StopReason", stop_reason)
    if error is None:
        return Result(text="", output=None, run_id="", usage=Usage(), stop_reason=reason)
    return Result(
        text=error.text,
        output=None,
        run_id=error.run_id,
        usage=error.usage or Usage(),
        stop_reason=reason,
        error=error,
        cost=error.cost,
    )


STOP_WARNINGS = {
    "max_tokens": "The answer was cut off at the output limit. Raise llm.max.tokens, unless the "
    "context is full.",
    "max_iterations": "The run reached its limit of turns. Raise agent.max.iterations.",
    "stuck": "The model got stuck, and did not finish. Split the task, or use a stronger model.",
    "budget": "The run used up its budget. Raise agent.budget.tokens, .cost or .duration.",
    "cancelled": "The run was cancelled.",
    "paused": "The run waits for an approval. Use run(), and pass your decisions to resume().",
}


def warn_about(result: Result) -> None:
    """Tell the person at the terminal what is in doubt, and why the run stopped if it was early."""
    for line in result.doubt_lines():
        CONSOLE.warn(line)
    if result.stop_reason != "end_turn":
        CONSOLE.warn(result.stop_warning())
