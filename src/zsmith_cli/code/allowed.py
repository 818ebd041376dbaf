"""The kinds of command that the user has allowed for one project, inside the sandbox.

A kind is as much of a command as says what it does, such as "pytest" or "git commit".
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Sequence

from zsmith import MALFORMED, folder_lock, home_path, split_url, text_digest, write_atomically

from .routine import simple_commands

ALLOWED_FORMAT = {"format": "zsmith-commands", "version": 1}
SUBCOMMAND = r"[a-z][a-z-]*"
WITH_SUBCOMMANDS = "git npm pnpm yarn cargo go uv poetry make docker dotnet mvn gradle bundle"
RUNNING_SUBCOMMANDS = ("run", "exec", "dlx", "tool")  # another command follows these
# With another option these destroy what they otherwise keep, so their options are part of the kind.
DISCARDING_PROGRAMS = "rm cp mv ln sed chmod rsync tar unzip"
HARMLESS_GIT_COMMANDS = "add blame diff grep log ls-files rev-parse show status"
GIT_COMMANDS_WITH_VERBS = "stash remote worktree submodule reflog notes bisect sparse-checkout lfs"
USUAL_COMMIT_OPTION = r"-[amqsF]+|--(all|message|quiet|signoff|file)"
# What these run is in their arguments, so their name says nothing of it.
RUN_ANYTHING = (
    r"(ba|z|da)?sh|env|xargs|sudo|eval|exec|command|source|time|timeout|nohup|nice|find|awk"
    r"|python[\d.]*|node|npx|perl|ruby|run"
    r"|.*=.*"  # a variable that is set for the command after it
    r"|if|then|elif|else|while|until|for|do|case|select|function|coproc|builtin|trap|[.!{]"
)
PACKAGE_MANAGER = (
    r"(\S*/)?(npm|pnpm|yarn|bun|pip[\d.]*|python[\d.]* -m pip|uv|poetry|cargo|go|bundle|composer"
    r"|mvn|gradle|dotnet)( |$)"
)
# They open no connection and start no program, so in a pipe they need no approval of their own.
FILTERS = ("head", "tail", "grep", "wc", "cat", "echo", "true")


def network_kinds_of(line: str) -> list[str]:
    """Return the kinds under which a line may have the network, or none if it is always asked.

    The kind of `curl` or `git push` would not say where it sends what.
    """
    kinds = [kind for kind in kinds_of(line) if kind not in FILTERS]
    if not all(re.match(PACKAGE_MANAGER, kind) for kind in kinds):
        return []
    return [f"{kind} with the network" for kind in kinds]


def kinds_of_url(url: str) -> list[str]:
    """Return the kind of a fetch, such as "pages of example.com", or none for a malformed URL."""
    try:
        address, _ = split_url(url.strip())
    except ValueError:
        return []
    return [f"pages of {address.host}"]


def kinds_of(line: str) -> list[str]:
    """Return the kind of each command in a line, such as "git commit", or none if one has none."""
    kinds = []
    for words in simple_commands(line):
        if words[0] == "cd":
            continue
        kind = _kind_of(words)
        if not kind:
            return []
        if kind not in kinds:
            kinds.append(kind)
    return kinds


def _kind_of(words: list[str]) -> str:
    """Return a command's kind, or "" if no kind would say what it does."""
    program, *arguments = words
    if " " in program:
        return ""
    name = os.path.basename(program)
    if name.startswith("python") and arguments[:1] == ["-m"]:
        return " ".join(words[:3])
    if name in WITH_SUBCOMMANDS.split():
        return _kind_with_subcommand(program, arguments)
    if name in DISCARDING_PROGRAMS.split():
        return " ".join([program, *_options_in(arguments)])
    if re.fullmatch(RUN_ANYTHING, name):
        return ""
    return program


def _kind_with_subcommand(program: str, arguments: list[str]) -> str:
    """Return a kind such as "cargo build", or "uv run pytest" where another command is run."""
    subcommand = arguments[0] if arguments else ""
    rest = arguments[1:]
    if subcommand in RUNNING_SUBCOMMANDS:
        if not rest or rest[0].startswith("-"):
            return ""
        inner = _kind_of(rest)
        return f"{program} {subcommand} {inner}" if inner else ""
    if subcommand and not re.fullmatch(SUBCOMMAND, subcommand):
        return ""
    if os.path.basename(program) == "git":
        return _kind_of_git(program, subcommand, rest)
    return f"{program} {subcommand}".strip()


def _kind_of_git(program: str, command: str, rest: list[str]) -> str:
    """Return a git command with all that decides whether it discards work: its verb and options."""
    if command in HARMLESS_GIT_COMMANDS.split():
        return f"{program} {command}"
    options = _options_in(rest)
    if command == "commit":
        options = [option for option in options if not re.fullmatch(USUAL_COMMIT_OPTION, option)]
    if command == "checkout" and options not in (["-b"], ["-b", "-q"], ["-qb"]):
        return ""  # only git can tell a branch from a file that would be overwritten
    parts = [program, command]
    operands = [word for word in rest if not word.startswith("-")]
    if operands and command in GIT_COMMANDS_WITH_VERBS.split():
        parts.append(operands[0])
    parts += options
    if command in ("push", "fetch"):
        for mark in ("+", ":"):  # a refspec that starts so forces an update, or deletes
            if any(word.startswith(mark) for word in operands):
                parts.append(mark)
    return " ".join(parts).strip()


def _options_in(words: list[str]) -> list[str]:
    """Return the options among some arguments, sorted, and without their values."""
    return sorted({word.partition("=")[0] for word in words if word.startswith("-")})


class AllowedCommands:
    """One project's allowed kinds. They are kept in the user's home, out of a command's reach."""

    def __init__(self, tree: str) -> None:
        self._tree = tree
        self.path = home_path("approvals", "commands", text_digest(ascii(tree))[:32] + ".json")

    def kinds(self) -> list[str]:
        with contextlib.suppress(OSError, *MALFORMED), open(self.path, "rb") as file:
            return list(json.load(file)["commands"])
        return []

    def cover(self, kinds: Sequence[str]) -> bool:
        """Say whether there are some kinds, and all of them are allowed."""
        return bool(kinds) and set(kinds) <= set(self.kinds())

    def add(self, added: Sequence[str]) -> None:
        with folder_lock(os.path.dirname(self.path)):
            kinds = sorted({*self.kinds(), *added})
            stored = {**ALLOWED_FORMAT, "folder": self._tree, "commands": kinds}
            write_atomically(self.path, json.dumps(stored, indent=1).encode())
