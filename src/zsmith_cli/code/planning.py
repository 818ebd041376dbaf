"""The mode `plan`, in which the agent can only read."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from zsmith import MALFORMED, Denied, Json, Tool

from .choices import Choice
from .routine import is_routine_call
from .tools import edit_in

if TYPE_CHECKING:
    from .coder import Coder

PLAN_ACCEPTED = "Carry out the plan."


def plan_offer(coder: Coder, send_prompt: Callable[[str], None]) -> Choice:
    """Return the question whether to carry out the plan with which a turn has ended."""
    mode = coder.mode_after_planning

    def accept() -> str:
        if coder.mode == "plan":  # else the user has chosen another meanwhile
            coder.mode = mode
        send_prompt(PLAN_ACCEPTED)
        return ""

    def decline() -> str:
        return "Nothing was done. Say what to change, or leave the mode with Shift-Tab."

    question = f"Carry out this plan, in the mode {mode}? [y]es / [n]o, or say what to change."
    return Choice(question, {"y": accept, "yes": accept, "n": decline, "no": decline})


def refuse_changes(tool: Tool, arguments: Json, tree: str) -> None:
    """Raise Denied unless a call only reads. No permission and no allowed kind counts here."""
    with contextlib.suppress(*MALFORMED):  # the arguments may not fit the tool
        if _only_reads(tool, arguments, tree):
            return
    raise Denied("Not run: in the mode plan you can only read. Put this step into your plan.")


def _only_reads(tool: Tool, arguments: Json, tree: str) -> bool:
    if edit_in(tool.name, arguments):
        return False
    if tool.name == "write_stdin":
        return not any(arguments.get(name) for name in ("data", "eof", "stop"))
    if tool.name == "shell" and tool.risk(arguments) == "risky":  # as without a sandbox
        return is_routine_call(arguments, tree, is_confined=False)
    return tool.name in ("fetch_url", "read_file", "view_image") or tool.risk(arguments) == "safe"
