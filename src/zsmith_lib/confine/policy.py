"""What a confined command may reach, whichever mechanism enforces it."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..core.config import Config
from ..core.files import absolute_path, home_path, is_inside, open_regular_file

# Under the home folder.
_CREDENTIAL_PLACES = """
.ssh .gnupg .aws .azure .kube .docker .oci .password-store .netrc .git-credentials .npmrc .pypirc
.pgpass .vault-token .bash_history .zsh_history .config/gcloud .config/gh .config/glab-cli
.config/op .config/rclone .config/git/credentials .terraform.d/credentials.tfrc.json
.cargo/credentials.toml .gem/credentials .cache/huggingface/token .local/share/keyrings
.claude.json .claude/.credentials.json .codex/auth.json .gemini .grok .kimi-code .zsmith .lightmetal
.mozilla .config/google-chrome .config/chromium Library/Keychains Library/Cookies
"""
# In a git folder, these name commands, or another place to read such files from.
_GIT_CONTROLS = ("config", "config.worktree", "hooks", "commondir", "gitdir")
FOLDER_SETTINGS = ("app.properties", ".mcp.json")


class Policy(NamedTuple):
    """`places` maps real paths to "write", "read" or "hide". The deepest one that fits decides.

    Anything else can be read. `display` opens the sockets of a desktop session.
    """

    places: dict[str, str]
    network: bool = False
    display: bool = False

    def in_order(self) -> list[tuple[str, str]]:
        """Each place after those that hold it."""
        return sorted(self.places.items())

    def access_to(self, path: str) -> str:
        fitting = [access for place, access in self.in_order() if is_inside(path, place)]
        return fitting[-1] if fitting else "read"

    def plus(self, access: str, paths: Iterable[str]) -> Policy:
        added = {os.path.realpath(absolute_path(path)): access for path in paths}
        return self._replace(places={**self.places, **added})


def reading_policy(config: Config) -> Policy:
    """Nothing can be written, and credentials cannot be read."""
    secrets = [*("~/" + place for place in _CREDENTIAL_PLACES.split()), home_path()]
    shared = [home_path("skills"), config.agent_path("skills"), config.agent_path("outputs")]
    policy = Policy({}).plus("hide", [*secrets, *config.items("confine.hidden")])
    return policy.plus("read", [*shared, *config.items("confine.readable")])


def working_policy(config: Config, tree: str, more: Iterable[str] = ()) -> Policy:
    """For work in a folder: its repository can be written, but not what that would run."""
    own = [] if holds_home(tree) else [working_tree(tree), *_git_folders(tree)]
    policy = reading_policy(config).plus("write", [*own, *more, *config.items("confine.writable")])
    # Git could not switch branches past a read-only file that it tracks, so those are only watched.
    fixed = [
        x for x in protected_paths(tree) if ".git" in x.split(os.sep) or x in _settings_of(tree)
    ]
    real = map(os.path.realpath, fixed)  # a link must not open what is hidden
    protected = [path for path in real if policy.access_to(path) == "write"]
    return policy.plus("read", protected)._replace(network=config.flag("confine.network"))


def looking_policy(config: Config, tree: str) -> Policy:
    """The same places, but only to read."""
    written = (x for x, access in working_policy(config, tree).in_order() if access == "write")
    return reading_policy(config).plus("read", written)


def working_tree(folder: str) -> str:
    """All of its repository: within a part of one, git would switch only that part."""
    return _repository_root(folder) if _git_folders(folder) else folder


def holds_home(folder: str) -> bool:
    """Such a folder is no working tree: its start-up files run outside any sandbox."""
    return is_inside(os.path.realpath(absolute_path("~")), folder)


def protected_paths(tree: str) -> list[str]:
    """What git or zsmith would later obey, outside the sandbox. Some may not exist yet."""
    import glob

    paths = _settings_of(tree)
    paths += glob.glob(os.path.join(glob.escape(tree), "*", "app.properties"))
    links = (os.path.join(folder, ".git") for folder in (tree, working_tree(tree)))
    paths += [link for link in links if not os.path.isdir(link)]
    for folder in _git_folders(tree):
        nested = ("worktrees/*", "modules/*", "modules/*/*", "modules/*/modules/*")
        heads = [x for part in nested for x in glob.glob(f"{glob.escape(folder)}/{part}/HEAD")]
        others = [os.path.dirname(head) for head in heads]
        paths += [os.path.join(x, name) for x in (folder, *others) for name in _GIT_CONTROLS]
        paths += _named_in_config(folder, _repository_root(tree))
    return sorted({*map(os.path.normpath, paths), *map(os.path.realpath, paths)})


def _settings_of(tree: str) -> list[str]:
    return [os.path.join(x, name) for x in {tree, working_tree(tree)} for name in FOLDER_SETTINGS]


def _named_in_config(git_folder: str, root: str) -> Iterator[str]:
    """Included files, and the hooks' folder. Husky's `_` passes each hook on to the one above."""
    setting = r'(?im)^\s*(hooks)?path\s*=\s*"?([^"\n]*[^"\s])'
    for is_hooks, value in re.findall(setting, small_text(git_folder, "config")):
        path = os.path.join(root if is_hooks else git_folder, os.path.expanduser(value))
        yield from {os.path.normpath(path), os.path.normpath(path).removesuffix("/_")}


def _repository_root(tree: str) -> str:
    roots = (folder for folder in upwards(tree) if os.path.lexists(os.path.join(folder, ".git")))
    return next(roots, "")


def _git_folders(tree: str) -> list[str]:
    """Where a commit writes. A `.git` file could name any folder, so git's layout must agree."""
    root = _repository_root(tree)
    entry = os.path.join(root, ".git")
    if not root or holds_home(root) or os.path.islink(entry):
        return []
    if os.path.isdir(entry):
        return [entry]
    own = os.path.realpath(os.path.join(root, small_text(entry).removeprefix("gitdir:").strip()))
    if os.path.realpath(os.path.join(own, small_text(own, "gitdir"))) == entry:  # a linked worktree
        holder, kind = os.path.split(os.path.dirname(own))
        return [holder] if kind == "worktrees" and small_text(holder, "HEAD") else []
    modules = (os.path.join(folder, ".git", "modules") for folder in upwards(root))
    return [own] if any(is_inside(own, folder) for folder in modules) else []


def upwards(folder: str) -> Iterator[str]:
    """A folder, then each one above it."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def small_text(*parts: str) -> str:
    with contextlib.suppress(OSError), open_regular_file(os.path.join(*parts)) as file:
        return os.fsdecode(file.read(100_000).replace(b"\0", b"")).strip()
    return ""
