"""The mode `plan`, in which the agent can only read."""

from __future__ import annotations

import contextlib

from zsmith import MALFORMED, Denied, Json, Tool

from .routine import is_routine_call
from .tools import edit_in

PLAN_ACCEPTED = "Carry out the plan."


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
        return not any(map(arguments.get, ("data", "eof", "stop")))
    if tool.name == "shell" and tool.risk(arguments) == "risky":  # as without a sandbox
        return is_routine_call(arguments, tree, is_confined=False)
    return tool.name in ("fetch_url", "read_file", "view_image") or tool.risk(arguments) == "safe"
