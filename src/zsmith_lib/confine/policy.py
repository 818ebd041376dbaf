"""What a confined command may reach, whichever mechanism enforces it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator

from ..base.files import absolute_path, is_inside
from ..base.records import Record
from ..config.config import Config
from ..config.home import home_path
from ..system.console import CONSOLE
from .repository import git_folders, holds_home, protected_paths, settings_files, working_tree

# Under the home folder.
_CREDENTIAL_PLACES = """
.ssh .gnupg .aws .azure .kube .docker .oci .password-store .netrc .git-credentials .npmrc .pypirc
.pgpass .vault-token .bash_history .zsh_history .config/gcloud .config/gh .config/glab-cli
.config/op .config/rclone .config/git/credentials .terraform.d/credentials.tfrc.json
.cargo/credentials.toml .gem/credentials .cache/huggingface/token .local/share/keyrings
.claude.json .claude/.credentials.json .codex/auth.json .gemini .grok .kimi-code .zsmith .lightmetal
.mozilla .config/google-chrome .config/chromium Library/Keychains Library/Cookies
Library/Safari Library/Mail Library/Messages Library/Containers/com.apple.Safari
"""
# In macOS's ~/Library/Application Support.
_BROWSER_PROFILES = ("Google", "Chromium", "Firefox", "BraveSoftware", "Microsoft Edge", "Arc")
_PLAIN_RELATIVE_PATH = r"[\w.*-][\w./*-]*"


class Policy(Record):
    """What a confined command may reach.

    `places` maps real paths to "write", "read" or "hide". The deepest one that fits decides, and
    anything else can be read. `display` opens the sockets of a desktop session. Without a
    `network`, a command has a loopback of its own, or the one that `network_entrance` leads to.
    """

    places: dict[str, str]
    network: bool = False
    display: bool = False
    network_entrance: tuple[str, ...] = ()

    def in_order(self) -> list[tuple[str, str]]:
        """Return the places with their access, each after those that hold it."""
        return sorted(self.places.items())

    def access_to(self, path: str) -> str:
        """Return "write", "read" or "hide" for a real path."""
        fitting = [access for place, access in self.in_order() if is_inside(path, place)]
        return fitting[-1] if fitting else "read"

    def writable(self) -> list[str]:
        return [path for path, access in self.in_order() if access == "write"]

    def plus(self, access: str, paths: Iterable[str]) -> Policy:
        """Return a copy that gives `access` to these paths."""
        added = {os.path.realpath(absolute_path(path)): access for path in paths}
        return self._replace(places={**self.places, **added})


def reading_policy(config: Config, tree: str = "") -> Policy:
    """Return a policy under which nothing can be written, and credentials cannot be read."""
    secrets = ["~/" + place for place in _CREDENTIAL_PLACES.split()]
    secrets.append(home_path())
    if sys.platform == "darwin":
        secrets += [f"~/Library/Application Support/{name}" for name in _BROWSER_PROFILES]
    shared = [home_path("skills"), config.agent_path("skills"), config.agent_path("outputs")]
    policy = Policy({}).plus("hide", [*secrets, *_named_places(config, "confine.hidden", tree)])
    return policy.plus("read", [*shared, *_named_places(config, "confine.readable")])


def working_policy(config: Config, tree: str, more: Iterable[str] = ()) -> Policy:
    """Return the policy for work in a folder, with `more` as further places to write.

    The folder's repository can be written, but not what that would run.
    """
    own = [] if holds_home(tree) else [working_tree(tree), *git_folders(tree)]
    named = _named_places(config, "confine.writable")
    policy = reading_policy(config, tree).plus("write", [*own, *more, *named])
    # Git could not switch branches past a read-only file that it tracks, so those are only watched.
    fixed = [path for path in protected_paths(tree) if ".git" in path.split(os.sep)]
    # By their real paths, since a link must not open what is hidden.
    real = map(os.path.realpath, [*fixed, *settings_files(tree)])
    protected = [path for path in real if policy.access_to(path) == "write"]
    return policy.plus("read", protected)._replace(network=config.flag("confine.network"))


def looking_policy(config: Config, tree: str) -> Policy:
    """Return a policy with the places of `working_policy`, but only to read."""
    return reading_policy(config, tree).plus("read", working_policy(config, tree).writable())


def _named_places(config: Config, key: str, tree: str = "") -> Iterator[str]:
    """Yield the paths that a key lists, with variables and patterns filled in as by a shell.

    An entry that names nothing gets a warning, except a plain name that only some trees have.
    A relative one starts at the working folder, and at `tree` too if that is given.
    """
    for entry in config.items(key):
        found = [path for start in {"", tree} for path in _existing_paths(entry, start)]
        if not found and not re.fullmatch(_PLAIN_RELATIVE_PATH, entry):
            CONSOLE.warn_once(
                f"{key} lists {entry}, which names no file or folder. Separate paths by commas, "
                "and put a comment on a line of its own."
            )
        yield from found or [entry]


def _existing_paths(entry: str, start: str) -> list[str]:
    import glob

    literal = os.path.join(start, os.path.expanduser(entry))
    if os.path.lexists(literal):
        return [literal]
    pattern = os.path.expanduser(os.path.expandvars(entry.strip("\"'")))
    return glob.glob(os.path.join(glob.escape(start), pattern), recursive=True)
