"""Limiting which tools a model may call, where a grammar can hold it to that."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from ..base.jsondata import Json
from ..core.model import Constraints, Request
from .facts import SURE, Facts
from .ordering import surely_waits
from .repeats import is_same_call
from .shortlist import ToolShortlist


def futile_tools(facts: Facts, shortlist: ToolShortlist) -> set[str]:
    """Name the tools that a rule would turn down anyway, which saves writing their calls."""
    futile = set()
    if facts.required:
        *preceding, final = facts.required
        succeeded = {call.tool for call in facts.successes}
        if not succeeded.issuperset(preceding):
            futile.add(final)

    for held in facts.held_back:
        nothing_has_changed = held.successes == len(facts.successes)
        if held.is_firm and nothing_has_changed:
            futile.add(held.call["name"])

    # One action was turned down and the request is surely a question, so the others would be too.
    if facts.held_back and facts.wish("question") > SURE:
        offered = {spec.name for spec in shortlist.offered(facts.request)}
        actions = set(facts.tools) - set(facts.look_ups) - set(facts.required)
        for name in sorted(offered & actions):
            if not facts.is_general(name) and facts.writes(name):
                futile.add(name)
    return futile


def constrained_request(
    request: Request, facts: Facts, barred: Collection[str], wanted: Sequence[str], answer_tool: str
) -> Request:
    """Return a request that says which of its tools may be called.

    Args:
        barred: The tools that may not.
        wanted: If any of these is left, the model must call one of them.
        answer_tool: The name of the tool that stands for answering, or "".
    """
    allowed = [spec.name for spec in request.tools if spec.name not in barred]
    if not allowed:
        return request._replace(tool_choice="none")
    if request.tool_choice == "any" and not barred:  # a real call is asked for
        allowed = [name for name in allowed if name != answer_tool]

    tool_choice = request.tool_choice
    if answer_tool or facts.required:
        tool_choice = "any"
    allowed_and_wanted = [name for name in allowed if name in wanted]
    if allowed_and_wanted:
        allowed = allowed_and_wanted
        tool_choice = "any"
    constraints = Constraints(allowed, functools.partial(_is_last_useful_call, facts))
    return request._replace(tool_choice=tool_choice, constraints=constraints)


def _is_last_useful_call(facts: Facts, calls: list[Json]) -> bool:
    """Say whether a reply can end after these calls, since no later one could run.

    The model is still writing that reply, so no question can be put to it.
    """
    *before, call = calls
    if call["name"] not in facts.tools or any(is_same_call(call, other) for other in before):
        return True
    if facts.tools[call["name"]]._comes_first and not facts.calls:
        return True  # no other tool is allowed yet, so it would go on with this one at random
    return surely_waits(facts, call, before)
