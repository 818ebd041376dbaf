"""The kinds of command that the user has allowed for one project, inside the sandbox."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Sequence

from zsmith import MALFORMED, folder_lock, home_path, text_digest, write_atomically

from .routine import simple_commands

ALLOWED_FORMAT = {"format": "zsmith-commands", "version": 1}
SUBCOMMAND = r"[a-z][a-z-]*"
WITH_SUBCOMMANDS = "git npm pnpm yarn cargo go uv poetry make docker dotnet mvn gradle bundle"
# What these run is in their arguments, so their name says nothing of it.
RUN_ANYTHING = (
    r"(ba|z|da)?sh|env|xargs|sudo|eval|exec|command|source|time|timeout|nohup|nice|find|awk"
    r"|python[\d.]*|node|npx|perl|ruby|run|.*=.*"
    r"|if|then|elif|else|while|until|for|do|case|select|function|coproc|builtin|trap|[.!{]"
)


def kinds_of(line: str) -> list[str]:
    """Return the kind of each command in a line, such as "git commit", or none if one has none."""
    kinds = [_kind_of(words) for words in simple_commands(line) if words[0] != "cd"]
    return list(dict.fromkeys(kinds)) if all(kinds) else []


def _kind_of(words: list[str]) -> str:
    program, second, *_ = [*words, ""]
    if " " in program:
        return ""
    name = os.path.basename(program)
    if name.startswith("python") and second == "-m":
        return " ".join(words[:3])
    if name in WITH_SUBCOMMANDS.split() and second in ("run", "exec", "dlx", "tool"):
        inner = _kind_of(words[2:]) if words[2:] and not words[2].startswith("-") else ""
        return inner and f"{program} {second} {inner}"
    if name in WITH_SUBCOMMANDS.split():
        return f"{program} {second}".strip() if re.fullmatch(f"{SUBCOMMAND}|", second) else ""
    return "" if re.fullmatch(RUN_ANYTHING, name) else program


class AllowedCommands:
    """They are kept in the user's home, where no command can add to them."""

    def __init__(self, tree: str) -> None:
        self._tree = tree
        self.path = home_path("approvals", "commands", text_digest(ascii(tree))[:32] + ".json")

    def kinds(self) -> list[str]:
        with contextlib.suppress(OSError, *MALFORMED), open(self.path, "rb") as file:
            return list(json.load(file)["commands"])
        return []

    def cover(self, kinds: Sequence[str]) -> bool:
        return bool(kinds) and set(kinds) <= set(self.kinds())

    def add(self, added: Sequence[str]) -> None:
        with folder_lock(os.path.dirname(self.path)):
            kinds = sorted({*self.kinds(), *added})
            stored = {**ALLOWED_FORMAT, "folder": self._tree, "commands": kinds}
            write_atomically(self.path, json.dumps(stored, indent=1).encode())
