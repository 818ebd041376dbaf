"""Answer one prompt and exit. Piped input is added to the prompt."""

from __future__ import annotations

import argparse
import contextlib
import os
import select
import stat
import sys

from zsmith import (
    CONSOLE,
    Agent,
    Result,
    ZsmithError,
    decode_text,
    is_terminal,
    stop_warning,
)

from .options import add_model_option, add_settings_option, settings_of
from .toolsets import add_mcp_servers, add_tools_option, named_tools

MAX_PIPED_BYTES = 10_000_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", nargs="*", help="what to ask")
    add_model_option(parser)
    add_tools_option(parser)
    parser.add_argument("--system", metavar="TEXT", help="the system prompt")
    parser.add_argument("--image", metavar="FILE", action="append", default=[], help="attach it")
    parser.add_argument("--batch", metavar="IN.jsonl", help="run each line's prompt by itself")
    parser.add_argument("--out", metavar="OUT.jsonl", help="its results; it goes on from those")
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    if bool(options.batch) != bool(options.out) or (
        options.batch and options.prompt + options.image
    ):
        options.parser.error("--batch goes with --out, and with no prompt or image")
    tools, prompt = named_tools(options), "" if options.batch else given_prompt(options)
    with Agent(tools=tools, config=settings_of(options)) as agent:
        add_mcp_servers(agent)
        if options.system is not None:
            agent.with_system_prompt(options.system)
        if options.batch:
            from .batch import run_batch

            agent._config.set_default("log.sink", "none")
            return run_batch(agent, options.batch, options.out)
        return report_result(agent.run(prompt, images=options.image))


def given_prompt(options: argparse.Namespace) -> str:
    typed = " ".join(options.prompt)
    prompt = "\n\n".join(part for part in (typed, piped_input(bool(typed))) if part.strip())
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
    if sys.stdin is None or is_terminal(sys.stdin):
        return ""
    if has_prompt and _is_silent_pipe():
        CONSOLE.note("zsmith: waiting for piped input; if there is none, add < /dev/null", "dim")
    data = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(data) > MAX_PIPED_BYTES:
        raise ZsmithError("The piped input is larger than the limit of 10 MB. Send a part of it.")
    if is_terminal(sys.stderr):  # questions and approvals can still be answered
        with contextlib.suppress(OSError):
            sys.stdin = open("/dev/tty", encoding="utf-8", errors="replace")  # noqa: SIM115
    return decode_text(data)


def _is_silent_pipe() -> bool:
    if sys.platform == "win32" or stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode):
        return False
    return not select.select([sys.stdin], [], [], 2)[0]
