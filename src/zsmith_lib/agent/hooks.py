"""Hooks: functions and commands that watch, change or veto a prompt or a tool call."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import ConfigError, Denied
from ..core.jsondata import Json, dump_json, parse_json, well_formed_json
from ..core.process import child_environment, run_process
from ..core.scope import RunScope
from ..core.text import one_line
from .awaiting import await_in_run

# What each event's hooks are given. The last is the value that they may replace.
HOOK_FIELDS = {
    "prompt": ("prompt",),
    "before_tool": ("tool", "arguments"),
    "after_tool": ("tool", "arguments", "result"),
}

Hook = tuple[str, Callable[..., Any]]


class Hooks:
    """Serves one run. The agent's functions come first, in order, then the configured command."""

    def __init__(self, functions: Sequence[Hook], scope: RunScope) -> None:
        self._scope = scope
        self._hooks = {
            event: [fn for kind, fn in functions if kind == event] for event in HOOK_FIELDS
        }
        for event, hooks in self._hooks.items():
            if scope.config.is_set(f"hooks.{event}"):
                hooks.append(_CommandHook(event, scope))

    def apply(self, event: str, *given: Any) -> Any:
        """The last of `given`, as the hooks leave it. Raises Denied for a veto."""
        *context, value = given
        for hook in self._hooks[event]:
            # Copies, so that only what a hook returns has any effect, and the history none.
            changed = hook(*well_formed_json([*context, value]))
            if hasattr(changed, "__await__"):
                changed = await_in_run(changed, self._scope)
            value = value if changed is None else _checked_replacement(event, changed)
        return value


def _checked_replacement(event: str, value: Any) -> Any:
    if event == "before_tool" and isinstance(value, dict):
        return parse_json(dump_json(value))
    if event != "before_tool" and isinstance(value, str) and (value.strip() or event != "prompt"):
        return value
    wanted = "a dict" if event == "before_tool" else "a text"
    raise ConfigError(
        f"A {event} hook returned {value!r:.40}. Return None, or {wanted} to use instead."
    )


class _CommandHook:
    """Gets JSON on stdin. Any failure is a veto: a guard that crashed has checked nothing."""

    def __init__(self, event: str, scope: RunScope) -> None:
        self._event = event
        self._scope = scope
        self._timeout = scope.config.duration("hooks.timeout")

    def __call__(self, *given: Any) -> Any:
        scope, key, fields = self._scope, f"hooks.{self._event}", HOOK_FIELDS[self._event]
        about = {"event": self._event, "agent": scope.config.agent, "run_id": scope.run_id}
        message = dump_json({**about, "cwd": os.getcwd(), **dict(zip(fields, given))}).encode()
        shell = ["cmd", "/c"] if os.name == "nt" else ["/bin/sh", "-c"]
        command, environment = [*shell, scope.config.text(key)], child_environment(scope.config)
        output, code = run_process(
            command,
            self._timeout,
            scope.cancel,
            limit=64_000_000,
            stdin=message,
            environment=environment,
        )
        if code != 0:
            reason = "it passed hooks.timeout" if code is None else one_line(output, 500)
            raise Denied(f"{key} refused this: {reason or f'exit code {code}'}")
        return _printed_object(output, key).get(fields[-1])


def _printed_object(output: str, key: str) -> Json:
    """The JSON object that starts a line. Whatever else the command printed is its own log."""
    start = re.search(r"(?m)^\{", output)
    try:
        return dict(json.JSONDecoder().raw_decode(output, start.start())[0]) if start else {}
    except ValueError as error:
        raise Denied(f"{key} printed JSON that cannot be read: {error}") from None
