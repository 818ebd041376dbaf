"""What the user sees of a turn: the answer as it streams, each call, and each diff."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from zsmith import Event, FileChange, Json, Message, counted, one_line, unified_diff

from ..terminal.markdown import MarkdownStream
from ..terminal.styles import coloured_diff, cropped, styled, wrapped

OUTPUT_HEAD, OUTPUT_TAIL, DIFF_LINES, REPLAYED_MESSAGES = 2, 6, 60, 12


class TurnView:
    """Gathers finished lines until the screen takes them."""

    def __init__(self, width: Callable[[], int]) -> None:
        self.activity = ""
        self.was_just_shown = False  # the call that starts next, at its approval
        self._width = width
        self._lines: list[str] = []
        self._answer = MarkdownStream()
        self._is_answering = False
        self._running: dict[str, str] = {}  # the calls that may overlap
        self._announced = ""

    def take_lines(self) -> list[str]:
        lines, self._lines = self._lines, []
        return lines

    def preview(self) -> list[str]:
        return self._answer.preview(self._width())

    def add(self, *lines: str) -> None:
        """Lines that are styled already."""
        self._lines += [*self._answer.finish(self._width()), *lines]
        self._is_answering, self._announced = False, ""

    def say(self, text: str, style: str = "") -> None:
        lines = styled(text, style).split("\n")
        self.add(*(row for line in lines for row in wrapped(line, self._width())))

    def show_prompt(self, text: str) -> None:
        self.add("", styled("> " + text.replace("\n", "\n  "), "bold"))

    def show_changes(self, changes: Sequence[FileChange], most_lines: int = DIFF_LINES) -> None:
        for change in changes:
            lines = coloured_diff(unified_diff(change)).split("\n")
            rest = styled(f"… {counted(len(lines) - most_lines, 'more line')}", "dim")
            self.add(*(lines if len(lines) <= most_lines else [*lines[:most_lines], rest]))

    def show_call(self, tool: str, arguments: Json) -> None:
        self.add("", styled("● ", "cyan") + styled(described_call(tool, arguments), "bold"))

    def replay(self, messages: Sequence[Message], with_open_calls: bool = True) -> None:
        if len(messages) > REPLAYED_MESSAGES:
            self.say(f"… {counted(len(messages) - REPLAYED_MESSAGES, 'earlier message')}", "dim")
        for message in messages[-REPLAYED_MESSAGES:]:
            if message.text:
                (self.show_prompt if message.role == "user" else self._stream)(message.text)
            if with_open_calls or message is not messages[-1]:
                for call in message.blocks("tool_use"):
                    self.show_call(call["name"], call["input"])
        self.add()

    def observe(self, event: Event) -> None:
        if event.depth:
            self.activity = "reviewing"
        elif event.kind == "text":
            self._stream(event.text)
        elif event.kind in ("turn_start", "reasoning"):
            self.activity = "thinking"
        elif event.kind == "tool_start":
            self._start_call(event)
        elif event.kind == "tool_end":
            self._end_call(event)
        elif event.kind == "compaction":
            sizes = "{tokens_before:,} to {tokens_after:,} tokens".format_map(event.meta)
            self.say(f"The context was shortened from {sizes}.", "dim")

    def _stream(self, text: str) -> None:
        if not self._is_answering:
            if not (text := text.lstrip("\n")):
                return
            self.add("")
        self.activity, self._is_answering = "writing", True
        self._lines += self._answer.add(text, self._width())

    def _start_call(self, event: Event) -> None:
        tool, arguments = event.meta["tool"], event.content["arguments"]
        if not self.was_just_shown:
            self.show_call(tool, arguments)
        self.activity, self._announced = f"running {tool}", event.meta["tool_use_id"]
        if event.meta["parallel"]:
            self._running[self._announced] = described_call(tool, arguments)

    def _end_call(self, event: Event) -> None:
        name, outcome = event.meta["tool_use_id"], event.meta["outcome"]
        call, self.was_just_shown = self._running.pop(name, ""), False
        if event.meta["tool"] == "edit_file" and outcome == "success":
            return
        lines = (event.text or outcome).rstrip().split("\n")
        if (hidden := len(lines) - OUTPUT_HEAD - OUTPUT_TAIL) > 1:
            lines[OUTPUT_HEAD:-OUTPUT_TAIL] = [f"… {counted(hidden, 'more line')}"]
        if call and name != self._announced:
            lines.insert(0, f"[{one_line(call, 200)}]")
        if outcome == "success":
            self.add(*(cropped(styled("  " + line, "dim"), self._width()) for line in lines))
        else:
            self.say("\n".join("  " + line[:1000] for line in lines), "red")


def described_call(tool: str, arguments: Json) -> str:
    """All of it, except an edit's texts, which its diff shows."""
    rest = {name: value for name, value in arguments.items() if value not in ("", None, False)}
    if tool == "edit_file":
        edits = [rest, *rest["edits"]] if isinstance(rest.get("edits"), list) else [rest]
        paths = (str(x["path"]) for x in edits if isinstance(x, dict) and x.get("path"))
        return "edit " + ", ".join(dict.fromkeys(paths))
    head = f"$ {rest.pop('command', '')}".replace("\n", "\n    ") if tool == "shell" else tool
    options = (
        name if value is True else f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in rest.items()
    )
    return f"{head}  ({', '.join(options)})" if rest else head
