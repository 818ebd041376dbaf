"""A coding agent in your terminal. Its commands run in a sandbox."""

from __future__ import annotations

import argparse
import json
import signal
import sys

from zsmith import CONSOLE, Approval, Event, is_terminal

from ..options import add_model_option, add_settings_option, settings_of
from ..run import given_prompt, report_result
from .approval import MODES, Gate
from .coder import Coder
from .sessions import all_cards


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", nargs="*", help="the first thing to ask")
    parser.add_argument("-p", "--print", action="store_true", help="print the answer and exit")
    parser.add_argument("--json", action="store_true", help="print each event as JSON, and exit")
    parser.add_argument("--mode", choices=MODES, help="who approves risky calls; default: manual")
    add_model_option(parser)
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument(
        "-c",
        "--continue",
        dest="resume",
        action="store_const",
        const="",
        help="go on with this folder's last conversation",
    )
    earlier.add_argument("--resume", metavar="ID", help="go on with that conversation")
    earlier.add_argument("--list", action="store_true", help="list this folder's conversations")
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    settings = settings_of(options)
    settings.update({"code.mode": options.mode} if options.mode else {})
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that commands end with us
    with Coder(settings) as coder:
        if options.list:
            return list_conversations(coder)
        if options.resume is not None:
            coder.resume(options.resume, keep_model="model" in settings)
        if options.print or options.json or not is_terminal(sys.stdin):
            return run_headless(coder, given_prompt(options), options.json)
        from .chat import Chat

        signal.signal(signal.SIGHUP, lambda *_: sys.exit(129))
        coder.open_model()
        Chat(coder).run(" ".join(options.prompt).strip())
    return 0


def list_conversations(coder: Coder) -> int:
    cards = [card for card in all_cards(coder.config) if card.folder in ("", coder.tree)]
    for card in cards:
        CONSOLE.answer(str(card))
    if not cards:
        CONSOLE.note(f"There are no conversations in {coder.tree}.")
    return 0


def run_headless(coder: Coder, prompt: str, as_json: bool) -> int:
    if as_json:
        coder.config.set_default("log.sink", "none")
        coder.with_listener(lambda event: CONSOLE.answer(event_json(event, coder.card.id)))
    result = coder.with_user(Gate(coder, nobody_there)).work_on(prompt)
    return report_result(result._replace(text="") if as_json else result)


def nobody_there(request: Approval, reason: str) -> None:
    advice = "With --mode auto-review or always-approve, such calls can run unasked."
    CONSOLE.warn_once(reason if reason or request.explicit else advice)


def event_json(event: Event, session: str) -> str:
    meta = {k: v._asdict() if hasattr(v, "_asdict") else v for k, v in event.meta.items()}
    return json.dumps({**event._asdict(), "meta": meta, "session": session})
