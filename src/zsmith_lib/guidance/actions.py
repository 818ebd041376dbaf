"""The table of rules that judge a call before it runs.

A rule reads the facts of the run. It never matches a list of words, so it works in any language.
"""

from __future__ import annotations

from collections.abc import Callable

from ..base.jsondata import Json
from ..base.records import Record
from .conditions import condition_rule
from .facts import Facts
from .mandate import extra_action_rule, mandate_rule, relevance_rule
from .objection import Objection
from .ordering import order_rule
from .repeats import repeat_rule
from .targets import description_rule, invention_rule, substitute_rule


class CallRule(Record):
    """One rule about calls.

    Args:
        judge: Gets the facts, a call, and the calls that stand before it in the same reply.
            Returns an objection, or None if the call may run.
        is_for_actions: Whether the rule is skipped for a call that is safe.
    """

    judge: Callable[[Facts, Json, list[Json]], Objection | None]
    is_for_actions: bool = True


# The rules are tried in this order, and the first objection counts.
CALL_RULES = {
    "order": CallRule(order_rule, is_for_actions=False),
    "extra": CallRule(extra_action_rule),
    "mandate": CallRule(mandate_rule),
    "relevance": CallRule(relevance_rule, is_for_actions=False),
    "repeat": CallRule(repeat_rule, is_for_actions=False),
    "condition": CallRule(condition_rule),
    "invention": CallRule(invention_rule),
    "description": CallRule(description_rule),
    "substitute": CallRule(substitute_rule),
}
