"""The parts of a scope that change while its run goes on."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence

from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..base.text import without_terminal_codes
from ..system.process import BoundedOutput
from .messages import Message, estimated_tokens

CALL_IN_PROGRESS = contextvars.ContextVar("zsmith_call", default="")  # its `tool_use_id`
_PRINTED_TAIL_SIZE = 4000

# Gets each piece of a streamed text, and returns what may be shown so far.
Screen = Callable[[str], str]


class ReplyStream:
    """The text of the reply that is arriving.

    Attributes:
        pieces: What has been shown of it.
        model: The name of the model that gave the last reply.
    """

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.model = ""
        self._screens: list[Screen] = []

    @contextlib.contextmanager
    def behind(self, screen: Screen) -> Iterator[None]:
        """Inside the block, pass each piece through this screen before the earlier screens."""
        self._screens.append(screen)
        try:
            yield
        finally:
            self._screens.pop()

    def take(self, piece: str) -> str:
        """Add a piece, and return what may be shown now."""
        for screen in reversed(self._screens):
            piece = screen(piece)
        self.pieces.append(piece)
        return piece


def hide_all(piece: str) -> str:
    """A screen that shows nothing."""
    return ""


class EndedCall(Record):
    """What is known of a tool call that has ended. `outcome` is as in `ToolCall`."""

    tool: str
    arguments: Json
    result: str
    outcome: str
    call_id: str
    may_have_acted: bool = False  # its tool is not safe, and was started
    error: type[BaseException] | None = None
    as_written: Json | None = None  # the arguments before the check and the hooks

    def is_same_as(self, call: Json) -> bool:
        """Say whether a `tool_use` block would make this call again."""
        return call["name"] == self.tool and call["input"] in (self.arguments, self.as_written)


class CallLedger:
    """A run's tool calls.

    Attributes:
        at_work: The ids of those that are running. A stopped run may leave some behind.
        outputs: What the programs of running calls print, by call id.
        ended: Those that have ended since the run was started or resumed.
        before_the_pause: Those that had ended when it was paused.
    """

    def __init__(self) -> None:
        self.at_work: set[str] = set()
        self.outputs: dict[str, BoundedOutput] = {}
        self.ended: list[EndedCall] = []
        self.before_the_pause: list[EndedCall] = []

    @property
    def so_far(self) -> list[EndedCall]:
        """The calls that have ended in the whole run."""
        return [*self.before_the_pause, *self.ended]

    def share_output(self, output: BoundedOutput) -> None:
        """Offer the current call's output, to show meanwhile and to report if it is interrupted."""
        self.outputs[CALL_IN_PROGRESS.get()] = output

    def printed_by(self, call_id: str) -> str:
        """Return the end of what a running call's program has printed."""
        output = self.outputs.get(call_id)
        if not output:
            return ""
        return without_terminal_codes(output.last(_PRINTED_TAIL_SIZE)).rstrip()


class Pauses:
    """How a run waits for approvals that come later.

    Attributes:
        defers: Whether a call that needs confirmation pauses the run.
        resumed: For each delegation that goes on, by call id: its stored rows and its decisions.
    """

    def __init__(self) -> None:
        self.defers = False
        self.resumed: dict[str, tuple[list[Json], dict[str, bool]]] = {}


class InputEstimate:
    """Estimates the requests of a model that counts no tokens.

    Only the messages that are new are looked at, or a long run would get ever slower.
    """

    def __init__(self) -> None:
        self._counted: list[Message] = []
        self._tokens = 0.0

    def of(self, prefix: object, messages: Sequence[Message]) -> float:
        """Return the tokens of the system prompt and tools in `prefix`, and of the messages."""
        messages = list(messages)
        has_only_grown = messages[: len(self._counted)] == self._counted
        if not has_only_grown:
            self._counted = []
            self._tokens = 0.0
        added = messages[len(self._counted) :]
        self._tokens += sum(estimated_tokens(message.content) for message in added)
        self._counted = messages
        return estimated_tokens(dump_json(prefix)) + self._tokens
