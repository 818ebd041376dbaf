"""A coding agent in your terminal. Its commands run in a sandbox."""

from __future__ import annotations

import argparse
import contextlib
import json
import signal
import sys

from zsmith import (
    CONSOLE,
    PIPED_INPUT,
    Event,
    NoModelError,
    add_encoding_option,
    add_model_option,
    add_settings_option,
    given_prompt,
    is_terminal,
    report_result,
    settings_of,
    stated_encoding,
)

from ..agents.mcp_files import add_mcp_servers
from ..agents.options import MODES
from ..fleet.wire import own_session
from .approval import Gate, Proposal
from .coder import Coder
from .sessions import all_cards
from .slash.table import refuse_terminal_command
from .starting import choose_interactive_mode, picked_conversation, tell_of_landlocks_limits

PICK_ONE = "?"  # for --resume without an id
HANGUP_EXIT_CODE = 129  # 128 + SIGHUP, as shells report it


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", nargs="*", help="the first thing to ask")
    parser.add_argument("-p", "--print", action="store_true", help="print the answer and exit")
    parser.add_argument("--json", action="store_true", help="print each event as JSON, and exit")
    parser.add_argument("--mode", choices=MODES, help="who approves risky calls; default: manual")
    add_model_option(parser)
    add_encoding_option(parser)
    parser.add_argument("--fleet", action="store_true", help="give it the fleet's tools")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument(
        "-c",
        "--continue",
        dest="resume",
        action="store_const",
        const="",
        help="go on with this folder's last conversation",
    )
    earlier.add_argument(
        "--resume",
        metavar="ID",
        nargs="?",
        const=PICK_ONE,
        help="go on with that conversation, or with one that you pick",
    )
    earlier.add_argument("--list", action="store_true", help="list this folder's conversations")
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    settings = settings_of(options)
    if options.mode:
        settings["code.mode"] = options.mode
    with_fleet = {"fleet.tools": "on"} if options.fleet else {}
    with Coder({**with_fleet, **settings}) as coder:
        if options.list:
            return list_conversations(coder)
        coder.mcp_servers = add_mcp_servers(coder)
        tell_of_landlocks_limits(coder)
        if options.resume == PICK_ONE:
            options.resume = picked_conversation(coder)
        if options.resume is not None:
            coder.take_up(options.resume, keep_model="model" in settings)
        wants_one_answer = options.print or options.json
        if wants_one_answer or not is_terminal(sys.stdin):
            return run_headless(coder, options)
        run_chat(coder, " ".join(options.prompt).strip())
    return 0


def run_chat(coder: Coder, prompt: str) -> None:
    from .chat import Chat

    signal.signal(signal.SIGHUP, lambda *_: sys.exit(HANGUP_EXIT_CODE))
    session = own_session()
    if session:
        coder.take_session(session)
        coder.open_model()
    else:
        with contextlib.suppress(NoModelError):  # /configure gets one
            coder.open_model()
        choose_interactive_mode(coder)
    chat = Chat(coder)
    add_fleet_tools(coder, by_default=bool(session))
    if session:
        from ..fleet.link import FleetLink

        FleetLink(chat, session)
    chat.run(prompt)


def add_fleet_tools(coder: Coder, by_default: bool = False) -> None:
    """Give the coder the fleet's tools if `fleet.tools` is on, or is unset and `by_default`."""
    if coder.config.flag("fleet.tools", by_default):
        from ..fleet.tools import FleetTools

        coder.with_tools(FleetTools(coder, lambda: coder.mode).tools())


def list_conversations(coder: Coder) -> int:
    cards = [card for card in all_cards(coder.config) if card.folder in ("", coder.tree)]
    for card in cards:
        CONSOLE.answer(str(card))
    if not cards:
        CONSOLE.note(f"There are no conversations in {coder.tree}.")
    return 0


def run_headless(coder: Coder, options: argparse.Namespace) -> int:
    """Answer one prompt with nobody to approve calls, and return the exit code."""
    prompt = given_prompt(options, stated_encoding(coder.config, PIPED_INPUT))
    if options.json:
        coder.config.set_default("log.sink", "none")
        coder.with_listener(lambda event: CONSOLE.answer(event_json(event, coder.card.id)))
    typed = " ".join(options.prompt)
    refuse_terminal_command(typed, coder)
    gate = Gate(coder, nobody_there)
    add_fleet_tools(coder)
    result = coder.with_user(gate).work_on(prompt, typed, may_be_named=True)
    if options.json:
        result = result._replace(text="")  # the events have carried it
    return report_result(result)


def nobody_there(proposal: Proposal) -> None:
    """Leave an approval unanswered, and warn once why it was needed or how to avoid it."""
    if proposal.reason:
        CONSOLE.warn_once(proposal.reason)
    else:
        CONSOLE.warn_once("With --mode workspace or auto-review, such calls can run unasked.")


def event_json(event: Event, session: str) -> str:
    """Return an event as one line of JSON, in which records are objects."""
    return json.dumps({**event.to_dict(), "session": session})
