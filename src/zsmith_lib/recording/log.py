"""Reporting about a run: log lines by channel and sink, and the progress line."""

from __future__ import annotations

import contextvars
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..base.files import open_for_append
from ..base.jsondata import dump_json
from ..base.text import counted, one_line, printable, well_formed
from ..config.config import Config
from ..core.events import Event
from ..core.messages import Usage
from ..core.prices import describe_cost
from ..system.console import CONSOLE

if TYPE_CHECKING:
    import logging

_PAYLOAD_CHANNELS = ("request", "response", "llm")  # each is off unless its `log.` key is set
_LOGGED_TOOL_CHARACTERS = 160  # of a call's arguments, and of its result
HAS_OWN_PROGRESS = contextvars.ContextVar("zsmith_own_progress", default=False)  # as a batch has


class RunLog:
    """Writes the log and the progress line for one top-level run and those it delegates to."""

    def __init__(self, config: Config) -> None:
        sink = config.choice("log.sink", ("console", "file", "both", "logging", "none"))
        self._to_console = sink in ("console", "both")
        self._logger = _zsmith_logger() if sink == "logging" else None
        self._path = None
        if sink in ("file", "both"):
            self._path = config.agent_path("logs", f"{config.agent}-{os.getpid()}.log")
        self._silent = sink == "none"
        self._off = {name for name in _PAYLOAD_CHANNELS if not config.flag("log." + name)}
        self._usage = Usage()

    def wants(self, channel: str) -> bool:
        """Say whether a line on this channel would be written."""
        return not self._silent and channel not in self._off

    def write(self, channel: str, text: str) -> None:
        if self.wants(channel):
            self._append(channel, text)
            if self._logger:
                log = self._logger.debug if channel in _PAYLOAD_CHANNELS else self._logger.info
                log("%s %s", channel, printable(text))
            if self._to_console:
                CONSOLE.note(f"{channel:<8} {text}", "dim")

    def tool_failed(self, name: str, error: Exception) -> None:
        if self._logger:
            self._logger.error("The tool %s raised an exception.", name, exc_info=error)

    def _append(self, channel: str, text: str) -> None:
        if not self._path:
            return
        line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {channel:<8} {printable(text)}\n"
        try:
            with open_for_append(self._path) as file:
                file.write(well_formed(line).encode())
        except OSError as error:
            CONSOLE.warn(f"Cannot write {self._path} ({error.strerror}); logging here instead.")
            self._path = None
            self._to_console = True

    def observe(self, event: Event) -> None:
        """Log an event and update the progress line. A notice is shown whatever the sink."""
        if event.kind == "notice" and self._logger:
            self._logger.warning("%s", printable(event.text))
        elif event.kind == "notice":
            CONSOLE.warn(event.text)
            self._append("warning", event.text)
        elif not self._silent and event.kind in _LOG_LINES:
            channel, describe = _LOG_LINES[event.kind]
            self.write(channel, "  " * event.depth + describe(event))
        if not (HAS_OWN_PROGRESS.get() or self._logger):
            self._show_progress(event)

    def _show_progress(self, event: Event) -> None:
        if event.kind == "model_call":
            self._usage += event.meta["usage"]
        elif event.kind == "turn_start":
            turn = f"turn {event.meta['iteration'] + 1}/{event.meta['max_iterations']}"
            CONSOLE.progress(f"{event.agent}: {turn}, {describe_usage(self._usage)}")
        elif event.kind in ("tool_start", "run_end"):
            CONSOLE.progress("")  # a tool or the script may print next


def _zsmith_logger() -> logging.Logger:
    import logging

    return logging.getLogger("zsmith")


def describe_usage(usage: Usage, cost: float | None = None) -> str:
    cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
    price = f", {describe_cost(cost)}" if cost else ""
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{price}"


def _describe_model_call(event: Event) -> str:
    meta = event.meta
    outcome = meta.get("error_type") or describe_usage(meta["usage"])
    return f"{meta['model']}: {outcome}, {meta['duration']:.1f} s"


def _describe_tool_start(event: Event) -> str:
    arguments = one_line(dump_json(event.content["arguments"]), _LOGGED_TOOL_CHARACTERS)
    return f"{event.meta['tool']} {arguments}"


def _describe_tool_end(event: Event) -> str:
    result = one_line(event.text, _LOGGED_TOOL_CHARACTERS) or event.meta["outcome"]
    return f"{event.meta['tool']} -> {result}"


def _describe_guidance(event: Event) -> str:
    return f"{event.meta['rule']}: {one_line(event.text, _LOGGED_TOOL_CHARACTERS)}"


def _describe_delegation(event: Event) -> str:
    return "{child}: {outcome}, {mode}".format_map(event.meta)


def _describe_skill_load(event: Event) -> str:
    return "{skill}: {outcome}".format_map(event.meta)


def _describe_memory_access(event: Event) -> str:
    return "{operation} {store}: {count}".format_map(event.meta)


def _describe_compaction(event: Event) -> str:
    return "context {method}: {tokens_before:,} to {tokens_after:,} tokens".format_map(event.meta)


def _describe_run_end(event: Event) -> str:
    meta = event.meta
    turns = counted(meta["turns"], "turn")
    return f"{event.agent}: {meta['stop_reason']} after {turns}, {describe_usage(meta['usage'])}"


# For each kind of event that is logged: its channel, and what words its line.
_LOG_LINES: dict[str, tuple[str, Callable[[Event], str]]] = {
    "model_call": ("tokens", _describe_model_call),
    "tool_start": ("tool", _describe_tool_start),
    "tool_end": ("tool", _describe_tool_end),
    "guidance": ("guide", _describe_guidance),
    "delegation": ("subagent", _describe_delegation),
    "skill_load": ("skill", _describe_skill_load),
    "memory_access": ("memory", _describe_memory_access),
    "compaction": ("agent", _describe_compaction),
    "run_end": ("agent", _describe_run_end),
}
