"""Background sessions that you and other agents can steer. By itself, it shows them live."""

from __future__ import annotations

import argparse
import json
import os
import sys

from zsmith import CONSOLE, CancelToken, Config, is_terminal, one_line

from ..options import MODES, add_model_option, add_settings_option, settings_of
from .table import table
from .wire import FleetError, ask, connected

ACTIONS = {
    "new": "[PROMPT]: start a session, and print its id",
    "ls": ": list the sessions",
    "attach": "ID: use its terminal; Ctrl-] detaches",
    "send": "ID TEXT: send it a prompt or a line",
    "logs": "ID: print what it has said",
    "diff": "ID: print what it has changed",
    "approve": "ID: answer the approval that it waits for",
    "stop": "ID: end it",
    "rm": "ID: delete it, with its sub-agents and worktrees",
    "loop": "[ID [5m] [for 2h] PROMPT | stop LOOP]: list, add or end repeated prompts",
    "harnesses": ": list the programs that a session can run",
    "shutdown": ": end the daemon and every session's process",
}

OWN_OPTIONS = {
    "new": ("harness", "worktree", "title", "mode"),
    **dict.fromkeys(("ls", "logs"), ("json",)),
    "approve": ("deny",),
    "rm": ("force",),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add, parser.formatter_class = parser.add_argument, argparse.RawDescriptionHelpFormatter
    rows = ((name, *about.split(": ", 1)) for name, about in ACTIONS.items())
    parser.epilog = "\n".join(f"  {f'{name} {words}':<17} {about}" for name, words, about in rows)
    add("action", nargs="?", choices=ACTIONS, metavar="ACTION", help="one of those below")
    add("words", nargs="*", metavar="...")
    add("--harness", metavar="H", default="code", help="new: what it runs; default: code")
    add("--worktree", action="store_true", help="new: give it a git worktree of its own")
    add("--title", help="new: default: the start of the prompt")
    add("--mode", choices=MODES, help="new: who approves")
    add("--json", action="store_true", help="ls, logs: print JSON")
    add("--deny", action="store_true", help="approve: decline instead")
    add("--force", action="store_true", help="rm: also discard unmerged work")
    add_model_option(parser)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    is_watched = is_terminal(sys.stdin) and is_terminal(sys.stdout)
    action = options.action or ("board" if is_watched else "ls")
    needed = ACTIONS.get(action, "").partition(":")[0].split()
    is_fixed = not needed or needed[0] == "ID"
    has_surplus = len(options.words) > len(needed) and "TEXT" not in needed
    if is_fixed and (has_surplus or len(options.words) < len(needed)):
        options.parser.error(f"write it as: zsmith fleet {action} {' '.join(needed)}")
    for name in (name for names in OWN_OPTIONS.values() for name in names):
        is_given = getattr(options, name) != options.parser.get_default(name)
        if is_given and name not in OWN_OPTIONS.get(action, ()):
            options.parser.error(f"{action} has no --{name}. If it is part of a text, quote that.")
    if text := getattr(Actions(options), action)(*options.words):
        CONSOLE.answer(text.rstrip("\n"))
    return 0


class Actions:
    """Each returns what to print. `ls` must be quick, so the rest import what they need."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options

    def board(self) -> None:
        from .board import show_board

        show_board(settings_of(self._options))

    def new(self, *words: str) -> str:
        from zsmith import choose_model, open_model

        from .harnesses import CODE, session_order

        options, prompt, settings = self._options, " ".join(words), settings_of(self._options)
        config = Config("code", settings)
        if options.harness == CODE:  # a missing model fails here, not in the background
            open_model(choose_model(config), config)
            settings["model"] = config.text("model")
        order = session_order(config, options.harness, prompt, False, settings)
        order["record"].update(
            cwd=os.path.realpath("."), title=options.title or one_line(prompt, 60)
        )
        order["record"]["mode"] = options.mode or config.choice("code.mode", MODES)
        return str(ask("create", **order, worktree=options.worktree)["id"])

    def ls(self) -> str:
        sessions = ask("sessions")
        return json.dumps(sessions, indent=1) if self._options.json else "\n".join(table(sessions))

    def attach(self, name: str) -> None:
        from .attach import attach

        attach(name)

    def send(self, name: str, *words: str) -> None:
        ask("send", id=name, text=" ".join(words))

    def logs(self, name: str) -> str:
        if not self._options.json:
            return str(ask("output", id=name))
        return "\n".join(map(json.dumps, ask("events", id=name, start=1, limit=10**9)))

    def diff(self, name: str) -> str:
        return str(ask("diff", id=name))

    def approve(self, name: str) -> str:
        if not (approval := ask("session", id=name)["approval"]):
            raise FleetError(f"{name} waits for no approval.")
        CONSOLE.note(approval["text"])
        is_approved = not self._options.deny
        if is_approved and is_terminal(sys.stdin):
            typed = CONSOLE.read_line("Allow? [y]es / [N]o: ", CancelToken())
            is_approved = (typed or "").lower() in ("y", "yes")
        ask("approve", id=name, number=approval["number"], is_approved=is_approved)
        return "Approved." if is_approved else "Declined."

    def stop(self, name: str) -> None:
        ask("stop", id=name)

    def rm(self, name: str) -> None:
        ask("delete", id=name, force=self._options.force)

    def loop(self, name: str = "", *words: str) -> str:
        from .loops import described_loop, loop_in

        if name == "stop":
            return str(ask("change_loop", loop=" ".join(words), changes=None) or "")
        if words:
            return str(ask("add_loop", id=name, **loop_in(" ".join(words)))["id"])
        return "\n".join(f"{x['session']}  {described_loop(x)}" for x in ask("loops", id=name))

    def harnesses(self) -> str:
        from .harnesses import described_harnesses

        found = described_harnesses(Config("code", settings_of(self._options)))
        states = {True: "ready", False: "not installed"}
        return "\n".join(
            f"{x['name']:<10} {states[x['available']]:<14} {x['command']}" for x in found
        )

    def shutdown(self) -> None:
        if line := connected():
            line.send({"operation": "shutdown"})
            list(line)
            line.close()
