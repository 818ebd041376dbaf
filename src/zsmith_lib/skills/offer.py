"""Skills as a model meets them: a catalogue and `load_skill`, or their whole text."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Annotated

from ..base.errors import ToolError
from ..base.jsondata import Json
from ..core.file_tools import Encoding, file_errors
from ..core.scope import RunScope
from ..core.tool import Tool
from ..tools.textfiles import read_for_model
from ..tools.tree import files_under, path_inside
from .store import Skill

_MOST_LISTED_FILES = 100


class SkillOffer(Tool):
    """Load a skill's instructions, or one of the files that come with it."""

    name = "load_skill"
    safe = True

    def __init__(
        self,
        on_demand: Sequence[Skill] = (),
        inlined: Sequence[Skill] = (),
        loads: Sequence[Json] = (),
    ) -> None:
        self.inlined = {skill.name: skill for skill in inlined}
        self.on_demand = {
            skill.name: skill for skill in on_demand if skill.name not in self.inlined
        }
        self._loads = {load["path"]: load for load in loads}

    def plus(self, other: SkillOffer) -> SkillOffer:
        """Return an offer of the skills of both. For a name that both have, `other` wins."""
        on_demand = [*self.on_demand.values(), *other.on_demand.values()]
        inlined = [*self.inlined.values(), *other.inlined.values()]
        loads = [*self._loads.values(), *other._loads.values()]
        return SkillOffer(on_demand, inlined, loads)

    @property
    def needs_tool(self) -> bool:
        """Whether there is anything to load: a skill, or a file of an inlined one."""
        return bool(self.on_demand) or any(map(_bundled_files, self.inlined.values()))

    def prompt_section(self, scope: RunScope) -> str:
        """Return the inlined skills and a catalogue of the rest, and report what was read."""
        for load in self._loads.values():
            scope.emit("skill_load", load)
        sections = []
        for name, skill in self.inlined.items():
            sections.append(f"## Skill: {name}\n\n{skill_instructions(skill)}")
        if self.on_demand:
            sections.append(self._catalogue())
        return "\n\n".join(sections)

    def _catalogue(self) -> str:
        entries = []
        for name, skill in sorted(self.on_demand.items()):
            description = " ".join(skill.description.split())
            entries.append(f"- {name}: {description}")
        hint = "When one of them fits the task, call load_skill with its name first."
        return "\n".join(["## Available Skills", "", *entries, "", hint])

    def _skill_named(self, name: str) -> Skill:
        """Return the skill of exactly this name, or else one whose name differs only in case."""
        skills = {**self.on_demand, **self.inlined}
        if name in skills:
            return skills[name]
        for known_name, skill in skills.items():
            if known_name.lower() == name.lower():
                return skill
        known = ", ".join(sorted(skills))
        raise ToolError(f"There is no skill {name!r:.80}. The skills are: {known}.")

    def execute(
        self,
        name: str,
        file: Annotated[str, "A path from the skill's list of files."] = "",
        offset: Annotated[int, "The file's first line.", {"minimum": 1}] = 1,
        column: Annotated[int, "Where to start in that line.", {"minimum": 1}] = 1,
        encoding: Encoding = "",
    ) -> str | bytes:
        skill = self._skill_named(name)
        if not file:
            return skill_instructions(skill)
        with file_errors("read", file):
            path = path_inside(skill.folder, file)
            return read_for_model(path, offset, column=column, encoding=encoding)


def _bundled_files(skill: Skill) -> list[str]:
    """List the files that come with a skill, except hidden ones and SKILL.md itself."""
    files = []
    for path in files_under(skill.folder, (".git", "__pycache__", "node_modules")):
        is_hidden = os.path.basename(path).startswith(".")
        if not is_hidden and path.lower() != "skill.md":
            files.append(path)
    return files


def skill_instructions(skill: Skill) -> str:
    """Return the body, and the place and names of any other files, but not their content."""
    body = skill.body.replace("${CLAUDE_SKILL_DIR}", skill.folder)
    files = _bundled_files(skill)
    if not files:
        return body
    listing = ", ".join(files[:_MOST_LISTED_FILES])
    if len(files) > _MOST_LISTED_FILES:
        listing += f", and {len(files) - _MOST_LISTED_FILES} more"
    return (
        f"{body}\n\nThis skill's directory is {skill.folder}. Read its files with load_skill's "
        f"`file`: {listing}"
    )
