"""An agent as a Unix command: what `Agent.main` and `zsmith run` share."""

from __future__ import annotations

import atexit
import contextlib
import os
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from ..base.cancel import CancelToken
from ..base.errors import ZsmithError
from ..base.jsondata import dump_json
from ..config.encodings import PIPED_INPUT, stated_encoding
from ..system.command_line import (
    add_encoding_option,
    add_model_option,
    add_settings_option,
    given_prompt,
    has_unread_input,
    help_formatter,
    settings_of,
)
from ..system.console import CONSOLE, is_terminal
from ..system.exiting import skip_last_collections
from .batches.command import add_batch_options, check_batch_options, run_batch
from .batches.provenance import script_digest
from .builder import AgentBuilder, conversation_of
from .conversation import Control
from .subagent import Delegate
from .task import QUESTION_TOOLS, Result, driving_task, new_task, warn_about

if TYPE_CHECKING:
    import argparse

_WORDS_FOR_LEAVING = ("exit", "quit", "/exit", "/quit")
_CHAT_HELP = """\
/clear  forget the conversation
/help   show this
/exit   leave, as `exit` and Ctrl-D do
Ctrl-C stops an answer. Anything else goes to the model."""


def add_agent_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", nargs="*", help="what to ask")
    add_model_option(parser)
    parser.add_argument("--system", metavar="TEXT", help="the system prompt")
    parser.add_argument("--session", metavar="ID", help="go on with this stored conversation")
    many: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--file", help="attach an image, a PDF, an Office file or a text", **many)
    parser.add_argument("--image", metavar="FILE", help="the same, for an image", **many)
    parser.add_argument(
        "--documents", metavar="PATH", help="answer from this folder or file", **many
    )
    parser.add_argument("--examples", metavar="FILE", help="worked runs for the model to follow")
    add_encoding_option(parser)
    parser.add_argument("--json", action="store_true", help="print the whole result as JSON")
    add_batch_options(parser)
    add_settings_option(parser)


def script_name() -> str:
    return os.path.basename(sys.argv[0]) or "zsmith"


def run_script(agent: AgentBuilder, argv: Sequence[str] | None, drives: bool) -> int:
    """Read a script's arguments, do what they ask, and return the exit code."""
    import argparse

    atexit.register(skip_last_collections)
    parser = argparse.ArgumentParser(
        prog=script_name(),
        usage="%(prog)s [options] [PROMPT ...]",
        description=sys.modules["__main__"].__doc__,
        formatter_class=help_formatter(argparse.RawDescriptionHelpFormatter),
    )
    parser.set_defaults(parser=parser)
    add_agent_options(parser)
    options = parser.parse_intermixed_args(argv)
    check_batch_options(options)
    conversation = conversation_of(agent)
    config = conversation.definition.config
    has_own_prompt = conversation.definition.system_prompt != config.text("agent.system.prompt")
    for key, value in settings_of(options).items():
        config = config.overridden(key, value)
    # A command has its user at hand, so nothing is put off.
    conversation.definition = conversation.definition._replace(config=config, defers=False)
    if "model" in settings_of(options):
        agent.with_model(config.text("model"))
    if not has_own_prompt:
        agent.with_system_prompt(config.text("agent.system.prompt"))
    with contextlib.closing(conversation):
        return obey_agent_options(agent, options, is_script=True, drives=drives)


def obey_agent_options(
    agent: AgentBuilder, options: argparse.Namespace, is_script: bool = False, drives: bool = False
) -> int:
    """Do what the options of `add_agent_options` ask, and return the exit code."""
    if options.documents:
        agent.with_documents(*options.documents)
    if options.examples:
        agent.with_examples(options.examples)
    if options.system is not None:
        agent.with_system_prompt(options.system)
    if options.batch:
        sources = script_digest() if is_script else ""
        return run_batch(cast("Delegate", agent), options, sources)
    return _serve_command_line(agent, options, drives)


def _serve_command_line(agent: AgentBuilder, options: argparse.Namespace, drives: bool) -> int:
    """Answer the prompt. Without one, say "go" if the system prompt `drives`, or else converse."""
    if options.session:
        conversation_of(agent).open_session(options.session)
    _refuse_stray_paths(options)
    if drives:
        return _drive(agent, options)
    if options.prompt or not (is_terminal(sys.stdin) and is_terminal(sys.stderr)):
        return _answer_once(agent, _prompt_of(agent, options), options)
    _converse(agent, options)
    return 0


def _prompt_of(agent: AgentBuilder, options: argparse.Namespace, default: str = "") -> str:
    config = conversation_of(agent).definition.config
    return given_prompt(options, stated_encoding(config, PIPED_INPUT), default)


def _refuse_stray_paths(options: argparse.Namespace) -> None:
    """End with a usage error for `--file a.txt b.txt`, where b.txt would join the prompt."""
    given = [name for name in ("file", "image", "documents") if getattr(options, name)]
    if not given:
        return
    option = f"--{given[0]}"
    is_path = os.path.exists if options.documents else os.path.isfile
    for word in [*options.prompt[:1], *options.prompt[-1:]]:
        if is_path(word):
            options.parser.error(
                f"{option} takes one path. To add another, write {option} {word}. If that word "
                "belongs to the prompt, put the whole prompt in quotes"
            )


def _drive(agent: AgentBuilder, options: argparse.Namespace) -> int:
    """Let the system prompt drive. Piped text answers the agent's questions, if it can ask any."""
    if QUESTION_TOOLS.isdisjoint(conversation_of(agent).definition.tools):
        return _answer_once(agent, _prompt_of(agent, options, "go"), options, drives=True)
    code = _answer_once(agent, " ".join(options.prompt) or "go", options, drives=True)
    if has_unread_input():
        CONSOLE.warn(
            "Some piped input was not used. This agent reads it only as answers to its questions. "
            "Give a prompt as an argument."
        )
    return code


def _answer_once(
    agent: AgentBuilder, prompt: str, options: argparse.Namespace, drives: bool = False
) -> int:
    conversation = conversation_of(agent)
    attached = {"images": options.image, "files": options.file}
    options.file = []  # they go with one prompt, even if they cannot be read
    options.image = []
    make_task = driving_task if drives else new_task
    task = make_task(conversation.definition, prompt, **attached)
    return report_result(conversation.run(task, Control(CancelToken())), options.json)


def _converse(agent: AgentBuilder, options: argparse.Namespace) -> None:
    """Answer prompts until the user leaves. One that fails or is stopped does not end it."""
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (it gives input() editing and history)

    conversation_of(agent).open_model()  # a missing one fails now
    CONSOLE.note("Ctrl-C stops an answer, /help lists the commands, and Ctrl-D leaves.", "dim")
    while True:
        try:
            prompt = input("> ")
        except EOFError:
            CONSOLE.note("")
            return
        typed = prompt.strip().lower()
        if typed in _WORDS_FOR_LEAVING:
            return
        try:
            if re.fullmatch(r"/[a-z?]+", typed):
                _obey_chat_command(agent, typed)
            elif typed:
                _answer_once(agent, prompt, options)
        except KeyboardInterrupt:
            CONSOLE.note("\nStopped.", "warning")
        except ZsmithError as error:
            CONSOLE.note(str(error), "error")


def _obey_chat_command(agent: AgentBuilder, command: str) -> None:
    if command == "/clear":
        conversation_of(agent).clear()
        CONSOLE.note("The conversation is forgotten.", "dim")
        return
    if command not in ("/help", "/?"):
        CONSOLE.note(f"There is no command {command}.", "warning")
    CONSOLE.note(_CHAT_HELP)


def report_result(result: Result, as_json: bool = False) -> int:
    """Print the answer, and return the exit code."""
    if as_json:
        CONSOLE.answer(dump_json(result.to_dict()))
    elif result.text.strip():
        CONSOLE.answer(result.text)
    warn_about(result)
    return 0 if result.stop_reason == "end_turn" else 1
