"""Git's hooks and config, which run outside any sandbox. A command's change to them is put back."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from ..base.text import shown_text
from .copies import Copies
from .repository import hook_names
from .restoring import entry_now, is_folder
from .states import Change, Entry

# What `git init`, editors and everyday work on branches write, each after its section.
_HARMLESS_GIT_SETTING = (
    r"(?i)(\[core\](repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precompose\w+|autocrlf|eol|sparsecheckout\w*)|\[user\](name|email)|\[pull\](rebase|ff)"
    r"|\[extensions\](objectformat|refstorage)|\[lfs\]repositoryformatversion"
    r'|\[branch "[^"]*"\](?!(push)?remote |mergeoptions )[\w-]+) = [^\\]*'
    r'|\[branch "[^"]*"\]remote = ([\w-]+|\.)'
)
# A new clone says where it came from. In the user's own, that would redirect a push.
_SETTING_OF_A_CLONE = (
    r'\[remote "[\w-]+"\](url|fetch|promisor|partialclonefilter) = (?!-|\w+::)[\w@.:/~+*=-]+'
    r"|\[core\]worktree = [\w./-]+"
)
_GIT_SECTION_HEADER = r'\[[\w.-]+( "[^"\\]*")?\]'
_PLAIN_COMMON_FOLDER = "../.."  # as in a linked worktree's `commondir`


def control_entries(paths: Iterable[str], copies: Copies) -> dict[str, Entry]:
    """Return what is at some of git's paths, and the hooks in those that are folders."""
    entries = {}
    for path in paths:
        entry = entry_now(path, copies)
        if not entry:
            continue
        entries[path] = entry
        for name in hook_names(path) if is_folder(entry) else ():
            hook = os.path.join(path, name)
            if found := entry_now(hook, copies):
                entries[hook] = found
    return entries


def planted_changes(
    before: Mapping[str, Entry], now: Mapping[str, Entry], new_folders: set[str], copies: Copies
) -> dict[str, Change]:
    """Return each path that would make git do something new, with what is there and what belongs.

    `new_folders` are the git folders that have appeared. One may have been moved or cloned there.
    """
    known = {entry.content for entry in before.values()}
    planted: dict[str, Change] = {}
    for path in before.keys() | now.keys():
        old = before.get(path)
        new = now.get(path)
        folder, name = os.path.split(path)
        if name == "gitdir":  # it only says where a worktree lies
            continue
        if old == new or (is_folder(new) and (not old or is_folder(old))):
            continue
        is_in_new_folder = not new_folders.isdisjoint([folder, os.path.dirname(folder)])
        if new and is_in_new_folder and _belongs_to_a_new_folder(name, new, known, copies):
            continue
        if name in ("config", "config.worktree") and new and new.kind == "file":
            old = _config_that_belongs(old, new, is_in_new_folder, copies)
        if old != new:
            planted[path] = new, old
    return planted


def _belongs_to_a_new_folder(name: str, entry: Entry, known: set[str], copies: Copies) -> bool:
    if entry.content in known:
        return True
    return name == "commondir" and _text_of_entry(entry, copies).strip() == _PLAIN_COMMON_FOLDER


def _config_that_belongs(
    old: Entry | None, new: Entry, is_clone: bool, copies: Copies
) -> Entry | None:
    """Return the new config if it commands nothing new. Else the old one, or its harmless part."""
    harmless = _HARMLESS_GIT_SETTING + (f"|{_SETTING_OF_A_CLONE}" if is_clone else "")
    new_text = _text_of_entry(new, copies)
    commanding = _commanding_lines(new_text, harmless)
    if commanding == _commanding_lines(_text_of_entry(old, copies), harmless):
        return new
    if old:
        return old
    lines = [line for line in _config_lines(new_text) if re.fullmatch(harmless, "".join(line))]
    text = "".join(f"{section}\n\t{line}\n" for section, line in lines).encode()
    return new._replace(content=copies.keep(text), size=len(text))


def _text_of_entry(entry: Entry | None, copies: Copies) -> str:
    return shown_text(copies.read(entry.content)) if entry and entry.kind == "file" else ""


def _commanding_lines(config: str, harmless: str) -> list[tuple[str, str]]:
    lines = _config_lines(config)
    if re.search(r"\\\s*\n", config):  # a continued line could hide a section's header
        return lines
    return [line for line in lines if not re.fullmatch(harmless, "".join(line))]


def _config_lines(config: str) -> list[tuple[str, str]]:
    """Return a git config's lines, each with its section.

    A header that is spelt in any unusual way counts as a line, and makes the next ones no setting.
    """
    section = ""
    lines = []
    for line in filter(None, map(str.strip, config.split("\n"))):
        if re.fullmatch(_GIT_SECTION_HEADER, line):
            section = line
            continue
        if line.startswith("["):
            section = "?"
        lines.append((section, line))
    return lines
