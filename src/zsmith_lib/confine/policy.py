"""What a confined command may reach, whichever mechanism enforces it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ..base.files import absolute_path, is_inside, names_in, upwards
from ..base.records import Record
from ..config.config import Config
from ..config.home import home_path
from ..system.console import CONSOLE
from .ports import OwnServers
from .repository import (
    git_folders,
    git_places,
    holds_home,
    protected_paths,
    settings_files,
    working_tree,
)
from .toolchains import toolchain_places

# At the top of the disk, these are the system's own. All others are hidden.
_SYSTEM_FOLDER = (
    r"s?bin|lib\w*|usr|etc|opt|var|run|dev|proc|sys|nix|gnu|snap"
    r"|System|Library|Applications|private"
)
# Where people's files lie, also if a link takes them into a folder of the system's.
_PEOPLES_FOLDERS = ("~", "/home", "/root", "/mnt", "/media", "/srv", "/tmp", "/var/tmp", "/var/www")
# Under the home folder. These stay hidden even if the user opens a folder that holds them.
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
OTHER_AGENTS_FOLDERS = (".codex", ".agents", ".claude")  # they keep skills there
_PLAIN_RELATIVE_PATH = r"[\w.*-][\w./*-]*"  # such as `.env` or `keys/*.pem`


class Policy(Record):
    """What a confined command may reach.

    Attributes:
        places: Maps real paths to "write", "read" or "hide". The deepest one that fits decides,
            and anything else can be read.
        network: Whether it has the machine's network. If not, it has a loopback of its own.
        display: Whether it can reach the sockets of a desktop session.
        network_entrance: The command line that leads to a shared loopback, in place of its own.
        links: The symbolic links on the ways to the places, with their targets.
        own_servers: Under Landlock it shares the machine's loopback, and reaches only these there.
        tmp: A folder that stands in for /tmp.
    """

    places: dict[str, str]
    network: bool = False
    display: bool = False
    network_entrance: tuple[str, ...] = ()
    links: Mapping[str, str] = {}
    own_servers: OwnServers | None = None
    tmp: str = ""

    def in_order(self) -> list[tuple[str, str]]:
        """Return the places with their access, each after those that hold it."""
        return sorted(self.places.items())

    def access_to(self, path: str) -> str:
        """Return "write", "read" or "hide" for a real path."""
        for place in upwards(path):
            if place in self.places:
                return self.places[place]
        return "read"

    def outside_path(self, path: str) -> str:
        """Return where a file that a command finds at a real path lies outside the sandbox."""
        if not self.tmp or not is_inside(path, "/tmp"):
            return path
        if self.access_to(path) != "hide":  # then the command sees the real one
            return path
        private = self.tmp + path.removeprefix("/tmp")
        return private if os.path.lexists(private) else path

    def writable(self) -> list[str]:
        return [path for path, access in self.in_order() if access == "write"]

    def folders_that_must_stay(self) -> list[str]:
        """List the writable folders above protected places, which a rename would set free."""
        above: set[str] = set()
        for path, access in self.places.items():
            if access != "write":
                above.update(upwards(os.path.dirname(path)))
        return sorted(folder for folder in above if self.access_to(folder) == "write")

    def plus(self, access: str, paths: Iterable[str]) -> Policy:
        """Return a copy that gives `access` to these paths."""
        places = dict(self.places)
        links = dict(self.links)
        for path in map(absolute_path, paths):
            places[os.path.realpath(path)] = access
            if access != "hide":
                links.update(_links_on_the_way(path))
        return self._replace(places=places, links=links)


def _links_on_the_way(path: str) -> dict[str, str]:
    """Return the links that are followed to reach a path, each in its real folder."""
    links: dict[str, str] = {}
    waiting = [path]
    while waiting:
        for step in filter(os.path.islink, upwards(waiting.pop())):
            folder, name = os.path.split(step)
            link = os.path.join(os.path.realpath(folder), name)
            if link not in links:
                links[link] = os.readlink(link)
                waiting.append(os.path.join(os.path.dirname(link), links[link]))
    return links


def reading_policy(config: Config, project: Sequence[str] = ()) -> Policy:
    """Return a policy that can write nothing, and can read only what is allowed.

    That is the system, the toolchains, the `project`'s paths, and what the user adds.
    """
    return _with_toolchains(_project_policy(config, project), config, project)


def working_policy(config: Config, tree: str, more: Iterable[str] = ()) -> Policy:
    """Return the policy for work in a folder, with `more` as further places to write.

    The folder's repository can be written, but not what that would run.
    """
    project = []
    own = []
    if not holds_home(tree):
        project = [working_tree(tree), *git_folders(tree)]
        own = [working_tree(tree), *git_places(tree)]
    writable = [*own, *more, *_named_places(config, "confine.writable")]
    policy = _project_policy(config, project, tree).plus("write", writable)
    # Git could not switch branches past a read-only file that it tracks, so those are only watched.
    fixed = [path for path in protected_paths(tree) if ".git" in path.split(os.sep)]
    # By their real paths, since a link must not open what is hidden.
    real = map(os.path.realpath, [*fixed, *settings_files(tree)])
    protected = [path for path in real if policy.access_to(path) == "write"]
    policy = _with_toolchains(policy, config, policy.writable())
    return policy.plus("read", protected)._replace(network=config.flag("confine.network"))


def looking_policy(config: Config, tree: str) -> Policy:
    """Return a policy with the places of `working_policy`, but only to read."""
    policy = working_policy(config, tree)
    return policy.plus("read", policy.writable())._replace(network=False)


def hidden_by_name(config: Config, tree: str = "") -> list[str]:
    """Return the real paths that stay hidden inside a folder that is allowed."""
    secrets = ["~/" + place for place in _CREDENTIAL_PLACES.split()]
    if sys.platform == "darwin":
        secrets += [f"~/Library/Application Support/{name}" for name in _BROWSER_PROFILES]
    there = filter(os.path.lexists, map(absolute_path, secrets))
    paths = [*there, home_path(), *_named_places(config, "confine.hidden", tree)]
    return [os.path.realpath(absolute_path(path)) for path in paths]


def _project_policy(config: Config, project: Sequence[str], tree: str = "") -> Policy:
    """Return a policy that hides people's files, except the project, skills and named places."""
    private = _private_folders()
    shared = [home_path("skills"), config.agent_path("skills"), config.agent_path("outputs")]
    shared += [f"~/{name}/skills" for name in OTHER_AGENTS_FOLDERS]
    for path in config.items("skills.directories"):
        if path.startswith(("~", os.sep)):
            shared.append(path)
    policy = Policy({}).plus("hide", private).plus("read", project)
    policy = policy.plus("hide", hidden_by_name(config, tree))
    return policy.plus("read", [*shared, *_named_places(config, "confine.readable")])


def _private_folders() -> list[str]:
    """Return the folders that may hold people's files, and not the system's."""
    folders = []
    for name in names_in(os.sep):
        if re.fullmatch(_SYSTEM_FOLDER, name):
            continue
        path = os.sep + name
        if os.path.isdir(path) and not os.path.islink(path):
            folders.append(path)
    folders += [path for path in _PEOPLES_FOLDERS if absolute_path(path) != os.sep]
    return folders


def _with_toolchains(policy: Policy, config: Config, project: Sequence[str]) -> Policy:
    """Open the toolchains, except where the user hides them, or a command could lay a link."""
    hidden = hidden_by_name(config)

    def is_wanted(path: str) -> bool:
        """Say whether a path may be opened, and is not within reach already."""
        real = os.path.realpath(path)
        links = _links_on_the_way(path)
        for step in (real, *links):
            if any(is_inside(step, place) for place in project):
                return False
        if any(is_inside(real, place) for place in hidden):
            return False
        if policy.access_to(real) == "hide":
            return True
        return any(link not in policy.links for link in links)

    for path in toolchain_places(is_wanted):
        policy = policy.plus("read", [path])
    return policy


def _named_places(config: Config, key: str, tree: str = "") -> Iterator[str]:
    """Yield the paths that a key lists, with variables and patterns filled in as by a shell.

    An entry that names nothing gets a warning, except a plain name that only some trees have.
    A relative one starts at the working folder, and at `tree` too if that is given.
    """
    for entry in config.items(key):
        found = []
        for start in {"", tree}:
            found += _existing_paths(entry, start)
        if not found and not re.fullmatch(_PLAIN_RELATIVE_PATH, entry):
            CONSOLE.warn_once(
                f"{key} lists {entry}, which names no file or folder. Separate paths by commas, "
                "and put a comment on a line of its own."
            )
        yield from found or [entry]


def _existing_paths(entry: str, start: str) -> list[str]:
    """Return the path that an entry names as it stands, or else those that fit it as a pattern."""
    import glob

    literal = os.path.join(start, os.path.expanduser(entry))
    if os.path.lexists(literal):
        return [literal]
    pattern = os.path.expanduser(os.path.expandvars(entry.strip("\"'")))
    return glob.glob(os.path.join(glob.escape(start), pattern), recursive=True)
