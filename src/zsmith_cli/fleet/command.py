"""Background sessions that you and other agents can steer. By itself, it shows them live."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any, NamedTuple

from zsmith import (
    CONSOLE,
    add_model_option,
    add_settings_option,
    help_formatter,
    is_terminal,
    settings_of,
)

from ..agents.options import MODES
from .table import table
from .wire import FleetError, ask, connected


class Action(NamedTuple):
    """What the command line allows for one action.

    Attributes:
        words: What follows its name, as the usage shows it.
        summary: What it does.
        options: Those that it takes and some other actions do not.
    """

    words: str
    summary: str
    options: tuple[str, ...] = ()


ACTIONS = {
    "new": Action(
        "[PROMPT]", "start a session, and print its id", ("harness", "worktree", "title", "mode")
    ),
    "ls": Action("", "list the sessions", ("json",)),
    "attach": Action("ID", "use its terminal; Ctrl-] detaches"),
    "send": Action("ID TEXT", "send it a prompt or a line"),
    "logs": Action("ID", "print what it has said", ("json",)),
    "diff": Action("ID", "print what it has changed"),
    "approve": Action("ID", "answer the approval that it waits for", ("deny",)),
    "merge": Action("ID", "commit its worktree, and merge that into your branch"),
    "stop": Action("ID", "end it"),
    "rm": Action("ID", "delete it, with its sub-agents and worktrees", ("force",)),
    "loop": Action("[ID [5m] [for 2h] PROMPT | stop LOOP]", "list, add or end repeated prompts"),
    "harnesses": Action("", "list the programs that a session can run"),
    "shutdown": Action("", "end the daemon and every session's process"),
}
BOARD = Action("", "show the sessions live")  # for the bare command, so it is not listed
ALL_EVENTS = 10**9


def configure(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = help_formatter(argparse.RawDescriptionHelpFormatter)
    parser.epilog = "\n".join(_help_line(name) for name in ACTIONS)
    options: list[argparse.Action] = []

    def add(*names: str, **details: Any) -> None:
        options.append(parser.add_argument(*names, **details))

    parser.set_defaults(narrow_help=lambda words: _narrow_help(parser, options, "".join(words)))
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


def _narrow_help(
    parser: argparse.ArgumentParser, options: list[argparse.Action], name: str
) -> None:
    """Make the help and the usage those of one action, if one is named."""
    if name not in ACTIONS:
        return
    action = ACTIONS[name]
    parser.usage = f"zsmith fleet {name} [options] {action.words}".rstrip()
    parser.description = f"{action.summary[0].upper()}{action.summary[1:]}."
    parser.epilog = None
    for option in options:
        if option.dest in action.options:
            _, _, option.help = str(option.help).partition(": ")  # drops the actions' names
        else:
            option.help = argparse.SUPPRESS


def _help_line(name: str) -> str:
    action = ACTIONS[name]
    usage = f"{name} {action.words}"
    return f"  {usage:<17} {action.summary}"


def main(options: argparse.Namespace) -> int:
    action = options.action
    if not action:
        is_watched = is_terminal(sys.stdin) and is_terminal(sys.stdout)
        action = "board" if is_watched else "ls"
    _check_words(action, options)
    _check_options(action, options)
    perform = getattr(Actions(options), action)
    text = perform(*options.words)
    if text:
        CONSOLE.answer(text.rstrip("\n"))
    return 0


def _check_words(action: str, options: argparse.Namespace) -> None:
    """Exit with the usage if an action has too few words, or too many."""
    needed = ACTIONS.get(action, BOARD).words.split()
    if needed and needed[0] != "ID":  # all of its words are optional
        return
    has_too_few = len(options.words) < len(needed)
    has_too_many = len(options.words) > len(needed) and "TEXT" not in needed
    if has_too_few or has_too_many:
        options.parser.error(f"write it as: zsmith fleet {action} {' '.join(needed)}")


def _check_options(action: str, options: argparse.Namespace) -> None:
    """Exit with the usage if an option of another action was given."""
    allowed = ACTIONS.get(action, BOARD).options
    for other in ACTIONS.values():
        for name in other.options:
            is_given = getattr(options, name) != options.parser.get_default(name)
            if is_given and name not in allowed:
                options.parser.error(
                    f"{action} has no --{name}. If it is part of a text, quote that."
                )


class Actions:
    """One method for each action, which returns what to print.

    `ls` must start quickly, so the others import what only they need.
    """

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options

    def board(self) -> None:
        from .board import show_board

        show_board(settings_of(self._options))

    def new(self, *words: str) -> str:
        import os

        from zsmith import Config, choose_model, counted, one_line, open_model

        from .harnesses import CODE, TITLE_LENGTH, session_order
        from .worktrees import uncommitted_files

        options = self._options
        prompt = " ".join(words)
        settings = settings_of(options)
        config = Config("code", settings)
        if options.harness == CODE:  # a missing model fails here, not in the background
            open_model(choose_model(config), config)
            settings["model"] = config.text("model")
        order = session_order(config, options.harness, prompt, is_headless=False, settings=settings)
        record = order["record"]
        record["cwd"] = os.path.realpath(".")
        record["title"] = options.title or one_line(prompt, TITLE_LENGTH)
        record["mode"] = options.mode or config.choice("code.mode", MODES)
        session = ask("create", **order, worktree=options.worktree)
        left_behind = uncommitted_files(record["cwd"]) if options.worktree else 0
        if left_behind:
            CONSOLE.warn(
                "The worktree starts from your last commit, without your uncommitted changes to "
                f"{counted(left_behind, 'file')}."
            )
        return str(session["id"])

    def ls(self) -> str:
        sessions = ask("sessions")
        for session in sessions:
            if session["worktree"]:
                from .worktrees import change_summary

                session["changes"] = change_summary(session["worktree"])
        if self._options.json:
            return json.dumps(sessions, indent=1)
        return "\n".join(table(sessions))

    def attach(self, name: str) -> None:
        from .attach import attach

        attach(name)

    def send(self, name: str, *words: str) -> None:
        ask("send", id=name, text=" ".join(words))

    def logs(self, name: str) -> str:
        if not self._options.json:
            return str(ask("output", id=name))
        events = ask("events", id=name, start=1, limit=ALL_EVENTS)
        return "\n".join(map(json.dumps, events))

    def diff(self, name: str) -> str:
        return str(ask("diff", id=name))

    def merge(self, name: str) -> str:
        from .worktrees import merge_worktree

        session = ask("session", id=name)
        if not session["worktree"]:
            raise FleetError(f"{name} has no worktree: it works in {session['cwd']} itself.")
        is_at_work = session["state"] in ("pending", "running") or session["approval"]
        if is_at_work:
            raise FleetError(f"{name} is still at work. Wait for it, or stop it first.")
        commit_message = session["title"] or f"The work of {name}"
        account = merge_worktree(session["worktree"], commit_message)
        return f"{account}`zsmith fleet rm {name}` now removes the session and its branch."

    def approve(self, name: str) -> str:
        from zsmith import CancelToken

        approval = ask("session", id=name)["approval"]
        if not approval:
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
        loops = ask("loops", id=name)
        return "\n".join(f"{loop['session']}  {described_loop(loop)}" for loop in loops)

    def harnesses(self) -> str:
        from zsmith import Config

        from .harnesses import described_harnesses

        config = Config("code", settings_of(self._options))
        lines = []
        for harness in described_harnesses(config):
            state = "ready" if harness["available"] else "not installed"
            lines.append(f"{harness['name']:<10} {state:<14} {harness['command']}")
        return "\n".join(lines)

    def shutdown(self) -> None:
        if line := connected():
            line.send({"operation": "shutdown"})
            list(line)  # the connection ends when the daemon does
            line.close()
