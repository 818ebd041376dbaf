"""Git's hooks and config, which run outside any sandbox. A command's change to them is put back."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from ..base.text import shown_text
from .copies import Copies
from .repository import hook_names
from .restoring import TreeRestorer
from .states import Change, Entry, is_folder

# What `git init`, editors and everyday work on branches write. A setting is matched with its
# section's header before it, as in `[core]bare = false` or `[branch "main"]remote = origin`.
_HARMLESS_GIT_SETTING = (
    r"(?i)("
    r"\[core\](repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precompose\w+|autocrlf|eol|sparsecheckout\w*)"
    r"|\[user\](name|email)"
    r"|\[pull\](rebase|ff)"
    r"|\[extensions\](objectformat|refstorage|worktreeconfig)"
    r"|\[lfs\]repositoryformatversion"
    r'|\[branch "[^"]*"\](?!(push)?remote |mergeoptions )[\w-]+'
    r") = [^\\]*"  # any value without a backslash
    r'|\[branch "[^"]*"\]remote = ([\w-]+|\.)'  # a remote's name, and no address
)
# A new clone says where it came from. In the user's own, that would redirect a push.
_SETTING_OF_A_CLONE = (
    r'\[remote "[\w-]+"\](url|fetch|mirror|promisor|partialclonefilter) = '
    r"(?!-|\w+::)[\w@.:/~+*=-]+"  # no option, and no helper such as `ext::`
    r'|\[remote "[\w-]+"\]url = (file://)?/[^\\"]+'  # a folder, with any name
    r'|\[remote "[\w-]+"\]tagOpt = --no-tags'
    r"|\[submodule\]active = \."
    r"|\[core\]worktree = [\w./-]+"
)
_GIT_SECTION_HEADER = r'\[[\w.-]+( "[^"\\]*")?\]'  # `[core]` or `[remote "origin"]`
_CONTINUED_CONFIG_LINE = r"\\\s*\n"  # one that ends in a backslash
_GIT_CONFIG_FILES = ("config", "config.worktree")
_PLAIN_COMMON_FOLDER = "../.."  # as in a linked worktree's `commondir`


def control_entries(paths: Iterable[str], copies: Copies) -> dict[str, Entry]:
    """Return what is at some of git's paths, and the hooks in those that are folders."""
    restorer = TreeRestorer(copies)
    entries = {}
    for path in paths:
        entry = restorer.entry_now(path)
        if not entry:
            continue
        entries[path] = entry
        if not is_folder(entry):
            continue
        for name in hook_names(path):
            hook = os.path.join(path, name)
            hook_entry = restorer.entry_now(hook)
            if hook_entry:
                entries[hook] = hook_entry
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
        if old == new or _is_harmless_folder(old, new):
            continue
        if not new:
            planted[path] = None, old
            continue
        is_in_new_folder = folder in new_folders or os.path.dirname(folder) in new_folders
        if is_in_new_folder and _belongs_to_a_new_folder(name, new, known, copies):
            continue
        wanted = old
        if name in _GIT_CONFIG_FILES and new.kind == "file":
            wanted = _config_that_belongs(old, new, is_in_new_folder, copies)
        if wanted != new:
            planted[path] = new, wanted
    return planted


def _is_harmless_folder(old: Entry | None, new: Entry | None) -> bool:
    """Say whether a folder has only appeared or changed its mode. Each hook in it is judged."""
    if not is_folder(new):
        return False
    return not old or is_folder(old)


def _belongs_to_a_new_folder(name: str, entry: Entry, known: set[str], copies: Copies) -> bool:
    """Say whether a file has only been moved with its repository, or is a new worktree's own."""
    if entry.content in known:
        return True
    return name == "commondir" and _text_of_entry(entry, copies).strip() == _PLAIN_COMMON_FOLDER


def _config_that_belongs(
    old: Entry | None, new: Entry, is_clone: bool, copies: Copies
) -> Entry | None:
    """Return the config to keep: the new one, if it differs only in harmless settings.

    Otherwise it is the old one or, if there was none, the harmless part of the new one.
    """
    harmless = _HARMLESS_GIT_SETTING
    if is_clone:
        harmless += f"|{_SETTING_OF_A_CLONE}"
    new_text = _text_of_entry(new, copies)
    old_text = _text_of_entry(old, copies)
    if _commanding_lines(new_text, harmless) == _commanding_lines(old_text, harmless):
        return new
    if old:
        return old
    kept = []
    for section, line in _config_lines(new_text):
        if re.fullmatch(harmless, section + line):
            kept.append(f"{section}\n\t{line}\n")
    text = "".join(kept).encode()
    return new._replace(content=copies.keep(text), size=len(text))


def _text_of_entry(entry: Entry | None, copies: Copies) -> str:
    if not entry or entry.kind != "file":
        return ""
    return shown_text(copies.read(entry.content))


def _commanding_lines(config: str, harmless: str) -> list[tuple[str, str]]:
    """Return the lines of a git config that are not known to be harmless."""
    lines = _config_lines(config)
    if re.search(_CONTINUED_CONFIG_LINE, config):  # it could hide a section's header
        return lines
    return [line for line in lines if not re.fullmatch(harmless, "".join(line))]


def _config_lines(config: str) -> list[tuple[str, str]]:
    """Return a git config's lines, each with its section.

    A header that is spelt in any unusual way counts as a line. It and the lines below it get the
    section "?", in which no setting is harmless.
    """
    section = ""
    lines = []
    for line in map(str.strip, config.split("\n")):
        if not line:
            continue
        if re.fullmatch(_GIT_SECTION_HEADER, line):
            section = line
            continue
        if line.startswith("["):
            section = "?"
        lines.append((section, line))
    return lines
