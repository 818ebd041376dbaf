"""The improvement log: an agent's reports on its own instructions, for a person to read."""

from __future__ import annotations

from typing import Literal

from ..base.errors import ToolError
from ..base.timestamps import now_iso
from ..core.scope import current_scope
from ..core.tool import Tool
from .recall import memory_access
from .table import Fields, TableKind, XhtmlTable


def _improvement_brief(fields: Fields) -> Fields:
    for name in ("observation", "trigger"):
        if not fields.get(name, "").strip():
            raise ValueError(f"its {name} is blank")
    artifact = fields.get("artifact", "").lower()
    if artifact not in ("prompt", "skill", "tool", ""):
        raise ValueError(f"its artifact is {artifact!r:.40}, not prompt, skill or tool")
    return {**fields, "artifact": artifact, "name": fields.get("name") or "system"}


def _improvement_entry(brief: Fields) -> tuple[str, str]:
    tag = f"{brief['artifact']} {brief['name']}".strip()
    return tag, brief["observation"]


IMPROVEMENTS = TableKind(
    "improvements",
    _improvement_brief,
    _improvement_entry,
    identity=("artifact", "name", "observation"),
)


class ImprovementTool(Tool):
    name = "report_improvement"
    safe = True

    def __init__(self, root: str) -> None:
        self._table = XhtmlTable(root, IMPROVEMENTS)
        self._table.refresh()

    def execute(
        self,
        artifact: Literal["prompt", "skill", "tool"],
        observation: str,
        trigger: str,
        name: str = "system",
        suggestion: str = "",
    ) -> str:
        """Report a case that your instructions did not cover. A person reads these later.

        Args:
            artifact: Which kind of instruction fell short.
            observation: What it failed to say.
            trigger: The input that showed the gap.
            name: The skill's or the tool's name.
        """
        fields = {
            "artifact": artifact,
            "observation": observation,
            "trigger": trigger,
            "name": name.strip() or "system",
            "timestamp": now_iso(),
        }
        if suggestion.strip():
            fields["suggestion"] = suggestion
        try:
            _improvement_brief(fields)
        except ValueError as error:
            raise ToolError(f"The report is refused: {error}.") from None
        with memory_access(current_scope(), "improvements", "save") as access:
            is_new = self._table.add(fields)
            access["count"] = 1 if is_new else 0
            access["size"] = sum(map(len, fields.values()))
        return "Recorded." if is_new else "That gap is already on record."
