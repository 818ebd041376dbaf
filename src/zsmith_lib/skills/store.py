"""Skills: folders with a SKILL.md, in layers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from ..base.errors import ConfigError
from ..base.files import absolute_path, is_inside, names_in, read_config_file
from ..base.jsondata import Json
from ..base.records import Record
from ..config.config import Config
from ..config.folder import may_read_from
from ..config.home import home_path
from ..confine.repository import working_tree
from ..system.console import CONSOLE
from .frontmatter import split_frontmatter

_LONGEST_DESCRIPTION = 1024
_DEEPEST_SKILL_FOLDER = 5
_USABLE_SKILL_NAME = r"\w[\w .:-]{0,99}"


class Skill(Record):
    """One skill, as read from its SKILL.md.

    Args:
        listed: Whether models are told of it. If not, they get it only when it is asked for.
        is_command: Whether a user may ask for it.
    """

    name: str
    description: str
    body: str
    folder: str
    listed: bool = True
    is_command: bool = True


class SkillStore:
    """The skills in some directories. A later one replaces an earlier one of the same name.

    A broken skill is skipped with a warning.

    Args:
        directories: Each holds skill folders, or is one. All of them must exist.
    """

    def __init__(self, *directories: str | os.PathLike[str]) -> None:
        self.skills: dict[str, Skill] = {}
        self.loads: list[Json] = []  # what was read, for the `skill_load` events
        for directory in map(absolute_path, directories):
            if not os.path.isdir(directory):
                raise ConfigError(f"There is no skills directory {directory}. Correct its path.")
            for path in _skill_files(directory):
                self._load(path)

    def _load(self, path: str) -> None:
        folder_name = os.path.basename(os.path.dirname(path))
        try:
            skill = _read_skill(path)
        except (ConfigError, ValueError) as error:
            CONSOLE.warn_once(f"Skipping the skill {path}: {str(error).rstrip('.')}.")
            outcome = "parse_error" if isinstance(error, ValueError) else "io_error"
            self.loads.append({"skill": folder_name, "path": path, "size": 0, "outcome": outcome})
        else:
            self.skills[skill.name] = skill
            self.loads.append(
                {"skill": skill.name, "path": path, "size": len(skill.body), "outcome": "loaded"}
            )

    def named(self, names: Iterable[str]) -> list[Skill]:
        """Return the skills with these names. An unknown name gets a warning.

        Args:
            names: Names of skills or of their folders, in upper or lower case.
        """
        names = list(names)
        if not all(isinstance(name, str) for name in names):
            raise ConfigError("Give each skill's name as a text, or a folder as SkillStore(path).")
        by_name = {os.path.basename(skill.folder).lower(): skill for skill in self.skills.values()}
        for name, skill in self.skills.items():  # a skill's own name wins over a folder's
            by_name[name.lower()] = skill
        skills = []
        for name in names:
            if name.lower() in by_name:
                skills.append(by_name[name.lower()])
            else:
                known = ", ".join(sorted(self.skills)) or "none"
                CONSOLE.warn_once(f"There is no skill {name!r}. The skills are: {known}.")
        return skills


def default_skills(config: Config, *lowest: str) -> SkillStore:
    """Return the skills that an agent finds by itself.

    From the weakest layer to the strongest: `lowest`, `skills.directories`, the home folder, and
    the working folder. In the last two, the agent's own skills win over those for all agents.
    """
    extra = [absolute_path(path) for path in config.items("skills.directories")]
    for path in extra:
        if not os.path.isdir(path):
            CONSOLE.warn_once(f"skills.directories names {path}, which is not a directory.")
    own = [home_path("skills"), config.agent_path("skills")]
    local = [
        os.path.join(config.folder, "skills"),
        os.path.join(config.folder, config.agent, "skills"),
    ]
    store = SkillStore()
    root = working_tree(config.folder)
    for directory in map(absolute_path, [*lowest, *extra, *own, *local]):
        is_from_folder = directory not in (*extra, *own) and is_inside(directory, root)
        for path in _skill_files(directory):
            if not is_from_folder or may_read_from(root, path, config.trusts_folder):
                store._load(path)
    return store


def _skill_files(directory: str, depth: int = _DEEPEST_SKILL_FOLDER) -> list[str]:
    """Return the directory's own SKILL.md, or else those in the folders below it."""
    own_file = _skill_file_in(directory)
    if own_file:
        return [own_file]
    if not depth:
        return []
    paths = []
    for name in names_in(directory):
        # A hidden folder may be a skill, but those below it are a program's own.
        is_apart = name.startswith(".") or name == "node_modules"
        depth_below = 0 if is_apart else depth - 1
        paths += _skill_files(os.path.join(directory, name), depth_below)
    return paths


def _skill_file_in(folder: str) -> str | None:
    for name in names_in(folder):
        if name.lower() == "skill.md":
            return os.path.join(folder, name)
    return None


def _read_skill(path: str) -> Skill:
    if not os.path.realpath(path).lower().endswith(".md"):  # a cloned folder could link to a key
        raise ValueError("it is a link to a file that is not Markdown")
    fields, body = split_frontmatter(read_config_file(path) or "")
    if not body.strip():
        raise ValueError("it has no instructions")
    if fields is None:  # the Java version's short form
        first_line = body.partition("\n")[0]
        fields = {"description": first_line.lstrip("# ")}
    if not fields.get("description"):
        raise ValueError("its header has no `description:`, by which a model would choose it")
    folder = os.path.dirname(path)
    name = _skill_name(fields.get("name", ""), path)
    description = fields["description"]
    if len(description) > _LONGEST_DESCRIPTION:
        CONSOLE.warn_once(
            f"{path}: the description is longer than {_LONGEST_DESCRIPTION} characters."
        )
    listed = fields.get("disable-model-invocation", "").lower() not in ("true", "yes")
    is_command = fields.get("user-invocable", "").lower() not in ("false", "no")
    return Skill(name, description, body, folder, listed, is_command)


def _skill_name(given: str, path: str) -> str:
    """Return the header's name if it is usable, or else the folder's.

    A name is only ever a key, never a path. One that looks like a path is not used at all.
    """
    folder_name = os.path.basename(os.path.dirname(path))
    usable = re.fullmatch(_USABLE_SKILL_NAME, given)
    name = given if usable else folder_name
    if given and given != folder_name:
        CONSOLE.warn_once(f"{path}: the name {given!r:.80} is unlike its folder's; using {name!r}.")
    return name
