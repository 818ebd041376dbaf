"""What the user sees of a turn: the answer as it streams, each call, and each diff."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence

from zsmith import Event, FileChange, Json, Message, counted, text_of, unified_diff

from ..terminal.markdown import MarkdownStream
from ..terminal.styles import coloured_diff, cropped, styled, wrapped
from .news import asked_in
from .sessions import Card
from .tools import edit_in, edited_paths

OUTPUT_HEAD = 2  # the lines shown from the start of a call's result
OUTPUT_TAIL = 6  # and from its end
DIFF_LINES = 60
REPLAYED_MESSAGES = 12
PROMPT_HEAD = 10
PROMPT_TAIL = 2
THOUGHT_ROWS = 3
THOUGHT_CHARS = 1000
ERROR_LINE_CHARS = 1000


class TurnView:
    """Gathers finished lines until the screen takes them."""

    def __init__(self, width: Callable[[], int]) -> None:
        self.doing = ""
        self.asked_about: set[str] = set()  # the calls that a question has shown, by id
        self._width = width
        self._lines: list[str] = []
        self._answer = MarkdownStream()
        self._is_answering = False
        self._thought = ""  # the end of what the model is thinking
        self._retry_at = 0.0
        # The headings of the calls that may overlap. Each is printed with its result.
        self._overlapping: dict[str, str] = {}
        self._edits: set[str] = set()
        self._left_out: list[str] = []  # the whole of what was last cut

    @property
    def activity(self) -> str:
        """What the turn is doing, for the row with the spinner."""
        seconds = self._retry_at - time.monotonic()
        if seconds > 0:
            return f"trying again in {seconds + 0.5:.0f} s"  # rounded up
        return self.doing

    def end_turn(self) -> None:
        self.asked_about.clear()
        self._retry_at = 0.0
        self.add()

    def take_lines(self) -> list[str]:
        lines = self._lines + self._answer.settled(self._width())
        self._lines = []
        return lines

    def preview(self) -> list[str]:
        """Return the rows of what is unfinished: a thought, the answer's line, or some calls."""
        width = self._width()
        thought = []
        if self._thought:
            thought = wrapped(" ".join(styled(self._thought).split()), width)
        calls = [heading.partition("\n")[0] for heading in self._overlapping.values()]
        thinking = [styled(row, "dim", "italic") for row in thought[-THOUGHT_ROWS:]]
        return [*thinking, *self._answer.preview(width), *calls]

    def add(self, *lines: str) -> None:
        """End the answer that is streaming, and add lines that are styled already."""
        self._lines += [*self._answer.finish(self._width()), *lines]
        self._is_answering = False
        self._thought = ""

    def say(self, text: str, style: str = "") -> None:
        """Add plain text, in a style and wrapped to the screen."""
        rows = []
        for line in styled(text, style).split("\n"):
            rows += wrapped(line, self._width())
        self.add(*rows)

    def show_prompt(self, text: str) -> None:
        lines = styled("> " + text.replace("\n", "\n  "), "bold").split("\n")
        self.add("", *self._shortened(lines, PROMPT_HEAD, PROMPT_TAIL))

    def _shortened(self, lines: list[str], head: int, tail: int, total: int = 0) -> list[str]:
        """Return the first and the last lines of a long text, and keep the whole for `expand`."""
        hidden = (total or len(lines)) - head - tail
        if hidden <= 1 or len(lines) <= head + tail:
            return lines
        self._left_out = lines
        gap = styled(f"  … {counted(hidden, 'more line')} (Ctrl-O)", "dim")
        return [*lines[:head], gap, *lines[len(lines) - tail :]]

    def expand(self) -> None:
        """Show the whole of what was last cut."""
        lines = self._left_out or [styled("Nothing has been cut.", "dim")]
        self.add("", *lines)

    def show_changes(self, changes: Sequence[FileChange], most_lines: int = DIFF_LINES) -> None:
        for change in changes:
            lines = coloured_diff(unified_diff(change)).split("\n")
            self.add(*self._shortened(lines, most_lines, 0))

    def show_call(self, tool: str, arguments: Json) -> None:
        self.add("", _heading(tool, arguments))

    def show_output(self, text: str, total_lines: int = 0) -> None:
        lines = [styled("  " + line, "dim") for line in text.rstrip().split("\n")]
        shown = self._shortened(lines, OUTPUT_HEAD, OUTPUT_TAIL, total_lines)
        rows = [cropped(line, self._width()) for line in shown]
        if rows != shown:
            self._left_out = lines
        self.add(*rows)

    def replay(self, messages: Sequence[Message], card: Card, with_open_calls: bool = True) -> None:
        """Show the end of a conversation. `with_open_calls` includes calls without a result yet."""
        hidden = max(len(messages) - REPLAYED_MESSAGES, 0)
        if hidden:
            self.say(f"… {counted(hidden, 'earlier message')}", "dim")
        results = {}
        for message in messages[hidden:]:
            results.update({block["tool_use_id"]: block for block in message.blocks("tool_result")})
        for index, message in enumerate(messages[hidden:], hidden):
            if message.role == "user" and asked_in(message):
                self.show_prompt(asked_in(message))
            elif message.role == "assistant" and message.text:
                self._stream(message.text)
            for call in message.blocks("tool_use"):
                if result := results.get(call["id"]):
                    self._replay_call(call, result)
                elif with_open_calls:
                    self.show_call(call["name"], call["input"])
            if doubts := card.doubts_after(messages, index):
                self.say("\n".join(["", *doubts]), "yellow")
        self.add()

    def _replay_call(self, call: Json, result: Json) -> None:
        self.show_call(call["name"], call["input"])
        show = self._show_failure if result["is_error"] else self.show_output
        show(text_of(result["content"]))

    def _show_failure(self, text: str) -> None:
        lines = text.rstrip().split("\n")
        red = [styled("  " + line[:ERROR_LINE_CHARS], "red") for line in lines]
        for line in self._shortened(red, OUTPUT_HEAD, OUTPUT_TAIL):
            self.add(*wrapped(line, self._width(), indent=2))

    def observe(self, event: Event) -> None:
        if event.depth:
            self.doing = "exploring" if self._overlapping else "reviewing"
        elif event.kind == "text":
            self._stream(event.text)
        elif event.kind in ("turn_start", "reasoning"):
            self.doing = "thinking"
            self._thought = (self._thought + event.text)[-THOUGHT_CHARS:]
        elif event.kind == "notice" and event.meta["topic"] == "retry":
            self._retry_at = time.monotonic() + event.meta["seconds"]
        elif event.kind == "tool_start":
            self._start_call(event)
        elif event.kind == "tool_end":
            self._end_call(event)
        elif event.kind == "compaction":
            sizes = "{tokens_before:,} to {tokens_after:,} tokens".format_map(event.meta)
            self.say(f"The context was shortened from {sizes}.", "dim")

    def _stream(self, text: str) -> None:
        if not self._is_answering:
            text = text.lstrip("\n")
            if not text:
                return
            self.add("")
        self.doing = "writing"
        self._is_answering = True
        self._lines += self._answer.add(text, self._width())

    def _start_call(self, event: Event) -> None:
        tool = event.meta["tool"]
        call_id = event.meta["tool_use_id"]
        arguments = event.content["arguments"]
        self.doing = f"running {tool}"
        self._thought = ""
        if edit_in(tool, arguments):
            self._edits.add(call_id)
        if event.meta["parallel"]:
            self._overlapping[call_id] = _heading(tool, arguments)
        elif call_id not in self.asked_about:
            self.show_call(tool, arguments)

    def _end_call(self, event: Event) -> None:
        call_id = event.meta["tool_use_id"]
        outcome = event.meta["outcome"]
        if heading := self._overlapping.pop(call_id, ""):
            self.add("", heading)
        if outcome != "success":
            self._show_failure(event.text or outcome)
        elif call_id not in self._edits:  # an edit's diff has been shown instead
            self.show_output(event.text, event.meta["result_lines"])
        self._edits.discard(call_id)


def _heading(tool: str, arguments: Json) -> str:
    return styled("● ", "cyan") + styled(described_call(tool, arguments), "bold")


def described_call(tool: str, arguments: Json) -> str:
    """Describe a call in full, except for an edit's texts, which its diff shows."""
    given = {name: value for name, value in arguments.items() if not _is_unset(value)}
    if edit := edit_in(tool, arguments):
        verb = "delete " if edit.get("delete") is True else "edit "
        return verb + ", ".join(edited_paths(edit))
    if tool == "shell":
        given.pop("reason", None)  # a question shows it
        command = given.pop("command", "")
        head = f"$ {command}".replace("\n", "\n    ")
    else:
        head = tool
    if not given:
        return head
    options = ", ".join(_described_option(name, value) for name, value in given.items())
    return f"{head}  ({options})"


def _is_unset(value: object) -> bool:
    return value is None or value is False or value == ""


def _described_option(name: str, value: object) -> str:
    if value is True:
        return name
    return f"{name}={json.dumps(value, ensure_ascii=False)}"
