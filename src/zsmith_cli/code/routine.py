"""Which shell commands are so plainly routine that no reviewer need look at them.

Only a small, fully understood language passes. Whatever else bash could make of a line, fails.
"""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from zsmith import Json, is_inside

WORD_PIECE = (
    r"[\w@%+=:,./-]"  # a plain character
    r"|(?<=\w)[~^]"  # inside a word, as in HEAD~1
    r"|'[^'\n]*'"
    r'|"[^"$`\\!\n]*"'  # double quotes in which nothing is expanded
)
STDERR_REDIRECTION = r"2>(?:&1|/dev/null)(?![^ \t\n;|])"
SEPARATOR = r"&&|\|\||[;|\n]"
TOKEN = rf"[ \t]*(?:{STDERR_REDIRECTION}|(?P<separator>{SEPARATOR})|(?P<word>(?:{WORD_PIECE})+))"
QUOTATION = r"""'([^']*)'|"([^"]*)\""""
SED_PRINT_RANGE = r"\d+(,(\d+|\$))?p(; ?\d+(,\d+)?p)*"  # such as "10,20p" or "5,$p"
MOST_FOLDERS = 16
MOST_NAME_WORDS = 3  # as in "python -m pytest"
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
    "nl": Usage("-ba"),
    "cut": Usage(r"-[cdf][^/]*"),
    "tr": Usage("-[ds]"),
    "echo": Usage("-[ne]"),
    "true": Usage(),
    "which": Usage(),
    "stat": Usage(),
    "tree": Usage("-[adL]"),
    "du": Usage("-[sh]+"),
    "diff": Usage("-[uqr]+"),
    "git grep": Usage("-[nilcwEF]+"),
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
GO = Usage("-(v|run|race)")
# These run the project's own code, so they pass only inside the sandbox.
BUILDERS = {
    "pytest": PYTEST,
    "python -m pytest": PYTEST,
    "python3 -m pytest": PYTEST,
    "cargo build": CARGO,
    "cargo check": CARGO,
    "cargo test": CARGO,
    "cargo fmt": CARGO,
    "cargo clippy": CARGO,
    "cargo doc": CARGO,
    "go build": GO,
    "go test": GO,
    "go vet": GO,
    "npm test": Usage("", 0),
    "ruff check": Usage(),
    "mypy": Usage("--strict"),
}


def is_routine_call(arguments: Json, tree: str, is_confined: bool) -> bool:
    """Say whether a call of `shell` runs a routine line, and asks for nothing more."""
    if any(arguments.get(name) for name in ("interactive", "network", "unconfined")):
        return False
    folder = os.path.join(tree, os.path.expanduser(arguments.get("cwd", "")))
    return is_routine(arguments["command"], folder, tree, is_confined)


def is_routine(line: str, folder: str, tree: str, is_confined: bool) -> bool:
    """Say whether a line, run in `folder`, only reads in `tree`, or builds there in the sandbox."""
    usages = {**READERS, **BUILDERS} if is_confined else READERS
    if "\0" in line:
        return False
    commands = simple_commands(line)
    if not is_inside(os.path.realpath(folder), tree) or not commands:
        return False
    # A `cd` may fail, or stand in a pipe, so what follows is judged from each folder so far.
    folders = {folder}
    for words in commands:
        if _is_plain_cd(words):
            _, target = words
            if ".." in target or len(folders) > MOST_FOLDERS:  # bash's `..` ignores links
                return False
            folders |= {os.path.join(start, target) for start in folders}
            if not all(is_inside(os.path.realpath(each), tree) for each in folders):
                return False
        elif not all(_fits(words, usages, each, tree) for each in folders):
            return False
    return True


def simple_commands(line: str) -> list[list[str]]:
    """Return the words of each command, or nothing if the line is anything more than those."""
    line = line.strip(" \t\n")
    pattern = re.compile(TOKEN, re.ASCII)
    commands: list[list[str]] = [[]]
    position = 0
    while position < len(line):
        token = pattern.match(line, position)
        if not token:
            return []
        position = token.end()
        if token["separator"]:
            commands.append([])
        elif token["word"]:
            unquoted = re.sub(QUOTATION, r"\1\2", token["word"])
            commands[-1].append(unquoted)
    return commands if all(commands) else []


def _is_plain_cd(words: list[str]) -> bool:
    if len(words) != 2:
        return False
    program, target = words
    return program == "cd" and not target.startswith("-")


def _fits(words: list[str], usages: dict[str, Usage], folder: str, tree: str) -> bool:
    """Say whether a command is a known one, with allowed flags and harmless operands."""
    if _is_sed_print(words):
        words = ["cat", *words[3:]]
    name = _known_name(words, usages)
    if not name or any(" " in word for word in name):
        return False
    usage = usages[" ".join(name)]
    arguments = words[len(name) :]
    for word in arguments:
        is_flag = word.startswith("-") and word != "--"
        if is_flag and not re.fullmatch(usage.flags, word):
            return False
    operands = _operands(arguments)
    if len(operands) > usage.most_operands:
        return False
    return all(_is_harmless_path(operand, folder, tree) for operand in operands)


def _is_sed_print(words: list[str]) -> bool:
    """Say whether a command starts like `sed -n 10,20p`, and so only prints lines."""
    if len(words) < 3 or words[:2] != ["sed", "-n"]:
        return False
    return bool(re.fullmatch(SED_PRINT_RANGE, words[2]))


def _known_name(words: list[str], usages: dict[str, Usage]) -> list[str]:
    """Return the leading words that name one of the usages, if any do."""
    for length in range(1, MOST_NAME_WORDS + 1):
        if " ".join(words[:length]) in usages:
            return words[:length]
    return []


def _operands(arguments: list[str]) -> list[str]:
    """Return the arguments that may name a file. After `--`, that is all of them."""
    operands = [word for word in arguments if not word.startswith("-") or word == "-"]
    if "--" in arguments:
        after_dashes = arguments[arguments.index("--") + 1 :]
        operands += [word for word in after_dashes if word.startswith("-")]
    return operands


def _is_harmless_path(operand: str, folder: str, tree: str) -> bool:
    """Say whether an operand, taken as a path, stays in the tree and is not named like a secret."""
    path = os.path.realpath(os.path.join(folder, operand))
    return is_inside(path, tree) and not re.search(SECRET_NAME, path[len(tree) :])
