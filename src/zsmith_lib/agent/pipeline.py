"""The one way that a tool is called: check, hooks, permission, run, hooks.

The loop, `zsmith mcp` and forge all go through it.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

from ..base.context import set_for_now
from ..base.errors import RealCallForbidden, ToolError, described_error
from ..base.jsondata import Json, well_formed_json
from ..base.records import Record
from ..core.messages import call_block
from ..core.progress import CALL_IN_PROGRESS
from ..core.scope import RunScope
from ..core.tool import Tool
from ..schema.conform import Mismatch
from .awaiting import await_in_run
from .definition import Definition
from .hooks import Hooks
from .pausing import Deferred
from .permissions import authorize
from .results import split_result

ERROR_PREFIX = "Error: "


class UnknownTool(ToolError):
    """A call names a tool that the agent does not have."""


class InvalidArguments(ToolError):
    """A call's arguments do not fit its tool."""


class PreparedCall(Record):
    """A tool call on its way through the pipeline.

    Unless there is a `refusal`, `arguments` fit the tool's schema. Hooks, approvals, events and the
    tool all get those same arguments.
    """

    id: str
    name: str
    arguments: Json
    tool: Tool | None = None
    refusal: Exception | None = None  # why it must not run
    work: Callable[[], Any] | None = None  # once it has been admitted
    was_held: bool = False  # the hooks saw it then, and must not change it again
    is_approved: bool = False
    acts: bool = False  # it has been admitted, and is not safe
    doubt: str = ""  # why it needs confirmation, even if its tool is allowed
    as_written: Json | None = None  # the arguments as the model gave them

    @property
    def block(self) -> Json:
        """The call as a `tool_use` block, which can be stored and prepared again."""
        return {"type": "tool_use", "id": self.id, "name": self.name, "input": self.arguments}

    @property
    def is_parallel(self) -> bool:
        """Whether it may overlap with its neighbours now. A faulty call is refused in its turn."""
        if self.tool is None or isinstance(self.refusal, InvalidArguments):
            return False
        try:
            return bool(self.tool.is_parallel(self.arguments))
        except Exception:
            return False


class CallOutcome(Record):
    """What a call has given. After an `error`, `value` is the text that reports it."""

    value: Any
    error: Exception | None = None
    returned: Any = None  # the tool's own object, unless a hook has changed its text

    @property
    def problem(self) -> str:
        """The error's text as the hooks have left it, without its prefix."""
        return str(self.value).removeprefix(ERROR_PREFIX)


def failed_outcome(error: Exception) -> CallOutcome:
    return CallOutcome(ERROR_PREFIX + described_error(error), error)


class CallPipeline:
    """Calls one definition's tools inside one scope. A failure is an outcome, and is not raised."""

    def __init__(self, definition: Definition, scope: RunScope) -> None:
        self.hooks = Hooks(definition.hooks, scope)
        self.tools = definition.tools
        self._scope = scope

    def call(self, name: str, arguments: Json) -> CallOutcome:
        """Take one call through all the steps."""
        return self.run(self.admit(self.prepare(call_block(None, name, arguments))))

    def prepare(self, block: Json) -> PreparedCall:
        """Find the tool of a `tool_use` block, and check the arguments. This has no effects."""
        call = PreparedCall(block["id"], block["name"], block["input"], as_written=block["input"])
        if "fault" in block:
            return call._replace(refusal=InvalidArguments(block["fault"]))
        if call.name not in self.tools:
            known = ", ".join(sorted(self.tools)) or "none"
            problem = f"There is no tool {call.name!r:.80}. The tools are: {known}."
            return call._replace(refusal=UnknownTool(problem))
        return _with_arguments(call, self.tools[call.name], call.arguments)

    def admit(self, call: PreparedCall) -> PreparedCall:
        """Let the hooks, and then the settings or the user, decide whether a call may run."""
        self._scope.cancel.check()
        tool = call.tool
        if tool is None:
            return call
        try:
            if not call.was_held:
                call = self._after_hooks(call, tool)
            if call.refusal:
                return call
            work = _bound_call(tool, call.arguments)
            risk = authorize(
                tool, call.arguments, self._scope, call.id, call.is_approved, call.doubt
            )
        except Exception as error:  # also from a hook or a user interface: then nothing runs
            return call._replace(refusal=error)
        return call._replace(work=work, acts=risk != "safe")

    def _after_hooks(self, call: PreparedCall, tool: Tool) -> PreparedCall:
        """Run the `before_tool` hooks, and check the call again whenever one changes it.

        A hook may also repair a faulty call.
        """
        hooks = self.hooks.of("before_tool")
        for index, hook in enumerate(hooks):
            changed = self.hooks.apply_one(hook, "before_tool", call.name, call.arguments)
            if changed is call.arguments:
                continue
            fault = call.refusal
            call = _with_arguments(call, tool, changed)
            was_repaired = fault and not call.refusal
            was_converted = call.arguments != changed
            # If the check has converted the arguments, the hooks so far saw other spellings.
            # A repair then holds only if they let these pass too.
            seen_by = hooks[: index + 1]
            if was_repaired and was_converted and not self._leave_unchanged(seen_by, call):
                return call._replace(refusal=fault)
        return call

    def _leave_unchanged(self, hooks: list[Callable[..., Any]], call: PreparedCall) -> bool:
        """Say whether all these `before_tool` hooks leave a call's arguments as they are."""
        for hook in hooks:
            again = self.hooks.apply_one(hook, "before_tool", call.name, call.arguments)
            if again != call.arguments:
                return False
        return True

    def run(self, call: PreparedCall) -> CallOutcome:
        """Run an admitted call, and let the hooks see what it gave. Any other is refused."""
        if not call.work:
            return failed_outcome(call.refusal or ToolError("The call was not admitted."))
        with set_for_now(CALL_IN_PROGRESS, call.id):
            outcome = self._perform(call, call.work)
            if isinstance(outcome.error, Deferred) or not self.hooks.of("after_tool"):
                return outcome
            try:
                text, images = split_result(outcome.value)
                revised = self.hooks.apply("after_tool", call.name, call.arguments, text)
            except Exception as error:  # a hook withheld the result, or it has no form to send
                return failed_outcome(error)
        if revised is text and isinstance(outcome.value, str):
            return outcome
        value = [revised, *images] if images else revised
        returned = outcome.value if revised == text else value
        return CallOutcome(value, outcome.error, returned)

    def _perform(self, call: PreparedCall, work: Callable[[], Any]) -> CallOutcome:
        """Call the tool itself, and await it if it is async."""
        self._scope.calls.at_work.add(call.id)
        try:
            value = work()
            if hasattr(value, "__await__") or hasattr(value, "__aiter__"):
                value = await_in_run(value, self._scope)
            if isinstance(value, Generator):  # its code runs only now
                value = list(value)
        except ToolError as error:
            return failed_outcome(error)
        except Exception as error:
            if isinstance(error, RealCallForbidden) or self._raises_bugs():
                raise
            self._scope.log.tool_failed(call.name, error)
            return failed_outcome(error)
        finally:
            self._scope.calls.at_work.discard(call.id)
        return CallOutcome(value, returned=value)

    def _raises_bugs(self) -> bool:
        """Say whether a tool's unexpected exception ends the run instead of going to the model."""
        return any(run.config.flag("tools.errors.raise") for run in self._scope.lineage())


def _with_arguments(call: PreparedCall, tool: Tool, arguments: Json) -> PreparedCall:
    """Return the call with these arguments, checked. If they do not fit, it has a refusal."""
    try:
        return call._replace(arguments=tool._checked(arguments), tool=tool, refusal=None)
    except Exception as error:
        return call._replace(arguments=arguments, tool=tool, refusal=_wrong_arguments(tool, error))


def _bound_call(tool: Tool, arguments: Json) -> Callable[[], Any]:
    try:
        return tool._bind(well_formed_json(arguments))  # a copy, which the tool may change
    except Exception as error:  # a dataclass's own checks may raise anything
        raise _wrong_arguments(tool, error) from None


def _wrong_arguments(tool: Tool, error: Exception) -> InvalidArguments:
    problem = error if isinstance(error, Mismatch) else described_error(error)
    return InvalidArguments(f"Wrong arguments for {tool.name}: {problem}")
