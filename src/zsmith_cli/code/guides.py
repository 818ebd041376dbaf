"""The user's and the project's instructions: AGENTS.md, CLAUDE.md, and the files that they name."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from zsmith import (
    CONSOLE,
    Config,
    UndecodableText,
    decode_text,
    hidden_by_name,
    holds_home,
    home_path,
    is_inside,
    may_read_from,
    open_regular_file,
    reason_of,
    upwards,
    working_tree,
)

from .attachments import TRAILING_PUNCTUATION
from .routine import SECRET_NAME

GUIDE_BYTES = 32 * 1024
GUIDE_LEVELS = 7  # how many folders are searched for a guide, from the working one up
GUIDE_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")  # the first that is there counts
MOST_IMPORTS = 20  # for one guide, with those of its imports
CODE = (
    r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)"  # a fenced block, which may be left open
    r"|`[^`\n]+`"  # or inline code
)
MENTION = r"(?<![^\s(])@((?:\\ |[^\s`\0])+)"  # such as @docs/style.md, but no e-mail address


class Guide(NamedTuple):
    path: str
    text: str

    @property
    def section(self) -> str:
        owner = "user" if os.path.dirname(self.path) == home_path() else "project"
        return f"## The {owner}'s instructions, from {self.path}\n\n{self.text}"


def read_guides(tree: str, config: Config) -> list[Guide]:
    """Return the user's own guide, then each from the repository's root down to the folder."""
    folders = []
    for folder in itertools.islice(upwards(tree), GUIDE_LEVELS):
        folders.append(folder)
        if holds_home(folder) or os.path.exists(os.path.join(folder, ".git")):
            break
    guides = _with_imports(home_path(GUIDE_NAMES[0]), os.path.realpath(home_path()), config)
    for folder in reversed(folders):
        guides += guides_in(folder, config)
    by_real_path = {os.path.realpath(guide.path): guide for guide in guides}  # each file once
    return list(by_real_path.values())


def guides_in(folder: str, config: Config) -> list[Guide]:
    """Return a folder's own guide, if it has one, and what that imports."""
    for name in GUIDE_NAMES:
        path = os.path.join(folder, name)
        if os.path.isfile(path):
            break
    else:
        return []
    if holds_home(folder) and os.path.dirname(path) != folder:
        return []  # ~/.claude/CLAUDE.md is another program's guide for all projects
    if not may_read_from(folder, path):
        return []
    return _with_imports(path, working_tree(folder), config)


def _with_imports(path: str, root: str, config: Config) -> list[Guide]:
    """Return a guide, then the files within `root` that it names, then those that they name."""
    if not os.path.isfile(path):
        return []
    guides = [Guide(path, text_of_guide(path))]
    seen = {os.path.realpath(path)}
    for guide in guides:  # the list grows meanwhile
        for named in mentioned_files(guide.text, os.path.dirname(guide.path), root, config):
            if named in seen:
                continue
            if len(guides) > MOST_IMPORTS:
                CONSOLE.warn_once(
                    f"Only the first {MOST_IMPORTS} files that {path} names are read."
                )
                break
            seen.add(named)
            guides.append(Guide(named, text_of_guide(named)))
    return [guide for guide in guides if guide.text]


def mentioned_files(text: str, start: str, root: str, config: Config) -> Iterator[str]:
    """Yield the real path of each file that a text names as `@path`, outside of its code.

    A cloned folder may have written it, so only what lies in `root` and is no secret counts.
    """
    for mention in re.findall(MENTION, re.sub(CODE, "", text)):
        name = mention.replace("\\ ", " ").rstrip(TRAILING_PUNCTUATION)
        path = os.path.realpath(os.path.join(start, os.path.expanduser(name)))
        if not os.path.isfile(path):  # such as @types/node
            continue
        if not is_inside(path, root):
            CONSOLE.warn_once(f"Skipping @{name}: it lies outside {root}. Put a copy in there.")
        elif _may_be_secret(path, root, config):
            CONSOLE.warn_once(f"Skipping @{name}: it is hidden, or named like a secret.")
        else:
            yield path


def _may_be_secret(path: str, root: str, config: Config) -> bool:
    within = path.removeprefix(root).replace(os.sep, "/")
    for hidden in hidden_by_name(config, root):
        if is_inside(path, hidden) and not is_inside(root, hidden):
            return True
    if within.lower().endswith(".md"):
        return False
    return "/." in within or bool(re.search(SECRET_NAME, within))  # as .npmrc is, or .mcp.json


def text_of_guide(path: str) -> str:
    """Return a file's text, or warn and return "" if it cannot be read."""
    try:
        with open_regular_file(os.path.realpath(path)) as file:
            data = file.read(GUIDE_BYTES + 1)
        is_whole = len(data) <= GUIDE_BYTES
        text = decode_text(data[:GUIDE_BYTES], is_whole=is_whole)
    except OSError as error:
        CONSOLE.warn_once(f"Skipping {path}: {reason_of(error)}.")
        return ""
    except UndecodableText as error:
        CONSOLE.warn_once(f"Skipping {path}: {error}. Save it as UTF-8.")
        return ""
    if not is_whole:
        CONSOLE.warn_once(f"Only the first 32 KiB of {path} are used. Shorten it.")
    return text.strip()
