"""Hooks: functions and commands that watch, change or veto a prompt or a tool call."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any

from ..base.errors import ConfigError, Denied, described_error
from ..base.jsondata import dump_json, parse_json, well_formed_json
from ..base.text import one_line
from ..config.environment import child_environment
from ..core.scope import RunScope
from ..system.process import Launch, run_process, shell_command
from .awaiting import await_in_run

# What each event's hooks are given. The last is the value that they may replace.
HOOK_FIELDS = {
    "prompt": ("prompt",),
    "before_tool": ("tool", "arguments"),
    "after_tool": ("tool", "arguments", "result"),
}

_VETO_CODE = 2  # the exit code with which a command refuses
_MAX_HOOK_OUTPUT = 64_000_000
_HOOK_REASON_CHARACTERS = 500

Hook = tuple[str, Callable[..., Any]]


class Hooks:
    """One run's hooks. The agent's functions come first, in order, then the configured command."""

    def __init__(self, functions: Sequence[Hook], scope: RunScope) -> None:
        self._scope = scope
        self._hooks: dict[str, list[Callable[..., Any]]] = {}
        for event in HOOK_FIELDS:
            hooks = [function for kind, function in functions if kind == event]
            if scope.config.is_set(f"hooks.{event}"):
                hooks.append(_CommandHook(event, scope))
            self._hooks[event] = hooks

    def of(self, event: str) -> list[Callable[..., Any]]:
        """List an event's hooks, in the order in which they run."""
        return self._hooks[event]

    def apply(self, event: str, *given: Any) -> Any:
        """Run an event's hooks, and return the value as they leave it. Raises Denied for a veto.

        `given` are the event's `HOOK_FIELDS`, of which the last is that value.
        """
        *context, value = given
        for hook in self._hooks[event]:
            value = self.apply_one(hook, event, *context, value)
        return value

    def apply_one(self, hook: Callable[..., Any], event: str, *given: Any) -> Any:
        """Run one hook, and return its replacement, or else the very object that was given last."""
        try:
            # Copies, so that only what a hook returns has any effect, and the history none.
            changed = hook(*well_formed_json(list(given)))
            if hasattr(changed, "__await__"):
                changed = await_in_run(changed, self._scope)
            if changed is None:
                return given[-1]
            return _checked_replacement(event, changed)
        except Denied:
            raise
        except Exception as error:  # a guard that crashed has checked nothing
            raise self._failure(event, error) from error

    def _failure(self, event: str, error: Exception) -> Denied:
        """Return the refusal that stands for a hook which has crashed."""
        problem = f"The {event} hook failed: {described_error(error)}"
        if event != "after_tool":
            return Denied(problem)
        # The error may quote the very result that the hook was to keep from the model.
        self._scope.notice("hook_failed", problem)
        return Denied("The tool ran, but its result is withheld: the after_tool hook failed.")


def _checked_replacement(event: str, value: Any) -> Any:
    """Return what a hook gave if it suits the event. Raises ConfigError if not."""
    if event == "before_tool":
        if isinstance(value, dict):
            return parse_json(dump_json(value))
        wanted = "a dict"
    else:
        may_be_blank = event != "prompt"
        if isinstance(value, str) and (may_be_blank or value.strip()):
            return value
        wanted = "a text"
    raise ConfigError(f"it returned {value!r:.40}. Return None, or {wanted} to use instead.")


class _CommandHook:
    """A hook that is a shell command. It gets JSON on stdin, and may print a replacement."""

    def __init__(self, event: str, scope: RunScope) -> None:
        self._event = event
        self._scope = scope
        self._timeout = scope.config.duration("hooks.timeout")

    def __call__(self, *given: Any) -> Any:
        scope = self._scope
        key = f"hooks.{self._event}"
        fields = HOOK_FIELDS[self._event]
        about = {
            "event": self._event,
            "agent": scope.config.agent,
            "run_id": scope.run_id,
            "cwd": os.getcwd(),
            **dict(zip(fields, given)),
        }
        message = dump_json(about).encode()
        launch = Launch(shell_command(scope.config.text(key)), child_environment(scope.config))
        output, code, errors = run_process(
            launch,
            self._timeout,
            scope.cancel,
            limit=_MAX_HOOK_OUTPUT,
            stdin=message,
            errors_apart=True,
        )
        reason = one_line(errors + output, _HOOK_REASON_CHARACTERS)
        if code == _VETO_CODE:
            raise Denied(f"{key} refused this: {reason or 'it gave no reason'}")
        if code is None:
            raise ConfigError(f"it passed hooks.timeout. {reason}".strip())
        if code != 0:
            raise ConfigError(f"it ended with exit code {code}. {reason}".strip())
        return _printed_value(output, fields[-1])


def _printed_value(output: str, field: str) -> Any:
    """Return the replacement that a command printed, or None if it printed nothing or `{}`.

    This is strict, since a replacement that went unnoticed would let the original through.
    """
    if not output.strip():
        return None
    with contextlib.suppress(ValueError):
        printed = parse_json(output)
        if printed == {}:
            return None
        if isinstance(printed, dict) and field in printed:
            return printed[field]
    raise ConfigError(f'it must print nothing or {{"{field}": ...}}. Send its log to stderr.')
