"""Which shell commands are so plainly routine that no reviewer need look at them.

Only a small, fully understood language passes. Whatever else bash could make of a line, fails.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from zsmith import is_inside

WORD_PIECE = r"""[\w@%+=:,./-]|(?<=\w)[~^]|'[^'\n]*'|"[^"$`\\!\n]*\""""
TOKEN = rf"[ \t]*(?:2>(?:&1|/dev/null)(?![^ \t\n;|])|(&&|\|\||[;|\n])|((?:{WORD_PIECE})+))"
SECRET_NAME = r"(?i)(^|[/:=])\.env|\.(pem|key|p12|properties)$|id_(rsa|ed25519)|secret|credential"


class Usage(NamedTuple):
    """The flags that a program may have, and how many operands."""

    flags: str = ""
    most_operands: int = 1000


GIT_VIEW = (
    r"-\d+|-[npsuwM]|-U\d+|--(oneline|stat|name-only|name-status|cached|staged|graph|all|decorate)"
)
READERS = {
    "ls": Usage("-[1aAdFhlRrSt]+"),
    "pwd": Usage(),
    "cat": Usage("-[nA]"),
    "head": Usage(r"-[nc]?\d*"),
    "tail": Usage(r"-[nc]?\d*"),
    "wc": Usage("-[lwcm]+"),
    "sort": Usage("-[nrufh]+"),
    "uniq": Usage("-[cdu]+", 1),  # a second operand is written to
    "grep": Usage(r"-[rnilLcvwEFHho]+|-[ABC]\d*|--(include|exclude|exclude-dir)=.*"),
    "rg": Usage(r"-[nilcvwFSgt]+|-[ABC]\d*|--files"),
    "find": Usage("-(i?name|path|type|maxdepth|mindepth|not|o|print)"),
    "git status": Usage("-[sb]+|--(short|branch|porcelain)"),
    "git log": Usage(GIT_VIEW),
    "git diff": Usage(GIT_VIEW),
    "git show": Usage(GIT_VIEW),
    "git blame": Usage("-L[0-9,]*"),
    "git branch": Usage("-[arv]+|--(list|show-current)", 0),
    "git remote": Usage("-v", 0),
    "git ls-files": Usage(),
    "git rev-parse": Usage("--(abbrev-ref|show-toplevel|short)"),
}
PYTEST = Usage(r"-[qvxsk]+|--(lf|tb=\w+|maxfail=\d+)")
CARGO = Usage("-[qp]|--(all|workspace|release|lib|tests|all-targets|all-features|check)")
# These run the project's own code, so they pass only inside the sandbox.
BUILDERS = {
    **dict.fromkeys(("pytest", "python -m pytest", "python3 -m pytest"), PYTEST),
    **{f"cargo {name}": CARGO for name in ("build", "check", "test", "fmt", "clippy", "doc")},
    **{f"go {name}": Usage("-(v|run|race)") for name in ("build", "test", "vet")},
    "npm test": Usage("", 0),
    "ruff check": Usage(),
    "mypy": Usage("--strict"),
}


def is_routine(line: str, folder: str, tree: str, is_confined: bool) -> bool:
    usages = {**READERS, **BUILDERS} if is_confined else READERS
    commands = simple_commands(line) if "\0" not in line else []
    inside = is_inside(os.path.realpath(folder), tree)
    return bool(inside and commands) and all(_fits(x, usages, folder, tree) for x in commands)


def simple_commands(line: str) -> list[list[str]]:
    """The words of each command. Empty if the line is anything more than those."""
    commands: list[list[str]] = [[]]
    place, line, pattern = 0, line.strip(" \t\n"), re.compile(TOKEN, re.ASCII)
    while place < len(line):
        if not (token := pattern.match(line, place)):
            return []
        place = token.end()
        if token[1]:
            commands.append([])
        elif token[2]:
            commands[-1].append(re.sub(r"""'([^']*)'|"([^"]*)\"""", r"\1\2", token[2]))
    return commands if all(commands) else []


def _fits(words: list[str], usages: dict[str, Usage], folder: str, tree: str) -> bool:
    if words[:2] == ["sed", "-n"] and re.fullmatch(r"\d+(,\d+)?p", "".join(words[2:3])):
        words = ["cat", *words[3:]]
    length = next((n for n in (1, 2, 3) if " ".join(words[:n]) in usages), 0)
    if not length or any(" " in word for word in words[:length]):
        return False
    usage, rest = usages[" ".join(words[:length])], words[length:]
    flags = [word for word in rest if word.startswith("-") and word != "--"]
    operands = [word for word in rest if not word.startswith("-") or word == "-"]
    if "--" in rest:
        operands += [word for word in rest[rest.index("--") + 1 :] if word.startswith("-")]
    paths = (os.path.realpath(os.path.join(folder, word)) for word in operands)
    return (
        all(re.fullmatch(usage.flags, flag) for flag in flags)
        and len(operands) <= usage.most_operands
        and all(is_inside(x, tree) and not re.search(SECRET_NAME, x[len(tree) :]) for x in paths)
    )
