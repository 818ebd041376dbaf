"""The two ends of a command that answers once: its prompt, and its exit code."""

from __future__ import annotations

import argparse
import sys

from zsmith import CONSOLE, Result, ZsmithError, decode_text, is_terminal, readable, stop_warning

MAX_PIPED_BYTES = 10_000_000
SILENCE_SECONDS = 2  # before the user is told that a pipe is being waited for


def given_prompt(options: argparse.Namespace) -> str:
    """Return the typed prompt, followed by any piped input. Having neither is a usage error."""
    typed = " ".join(options.prompt)
    piped = piped_input(has_prompt=bool(typed))
    prompt = "\n\n".join(part for part in (typed, piped) if part.strip())
    if not prompt:
        options.parser.error("give a prompt, or pipe one in")
    return prompt


def report_result(result: Result) -> int:
    """Print the answer, and return the exit code."""
    if result.text.strip():
        CONSOLE.answer(result.text)
    if result.stop_reason == "end_turn":
        return 0
    CONSOLE.warn(stop_warning(result))
    return 1


def piped_input(has_prompt: bool) -> str:
    """Read all that is piped in."""
    if sys.stdin is None or is_terminal(sys.stdin):
        return ""
    if has_prompt and _is_silent_pipe():
        CONSOLE.note("zsmith: waiting for piped input; if there is none, add < /dev/null", "dim")
    data = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(data) > MAX_PIPED_BYTES:
        raise ZsmithError("The piped input is larger than the limit of 10 MB. Send a part of it.")
    return decode_text(data)


def _is_silent_pipe() -> bool:
    return sys.platform != "win32" and not readable([sys.stdin.fileno()], SILENCE_SECONDS)
