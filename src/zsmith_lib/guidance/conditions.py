"""The rule for requests such as "If the tank is below 20%, order oil"."""

from __future__ import annotations

import operator
import re

from ..base.jsondata import Json, dump_json
from ..base.text import one_line
from .facts import LIKELY, LONGEST_QUOTE, Facts
from .objection import Objection
from .questions import CONDITION

_MOST_RESULTS_QUOTED = 3
_UNMET = "The request's condition does not seem to hold."
_COMPARISON = r" (-?\d+(?:\.\d+)?) ([<>]=?) (-?\d+(?:\.\d+)?) is "  # as in " 35 < 20 is false"
_OPERATOR_OF_SIGN = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def condition_rule(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to a first action whose condition has not been checked, or does not hold."""
    name = call["name"]
    if facts.wish("conditional") < LIKELY:
        return None
    if not facts.writes(name) or facts.has_acted():
        return None
    if not facts.successes and not facts.look_ups:  # there is no way to check it
        return None

    holds = _condition_holds(facts)
    if holds:
        return None
    if holds is None:
        advice = "Not run: first look up whether the user's condition holds."
        doubt = f"The request has a condition, which was not checked before {name}."
        return Objection(advice, doubt, wanted=facts.look_ups)
    advice = "Not run: the user's condition does not hold."
    return Objection(advice, _UNMET, barred=[name], is_firm=True)


def _condition_holds(facts: Facts) -> bool | None:
    """Say whether the latest results meet the request's condition. Return None if unknown."""
    # Once found false, it is judged again only after a poll. Each new try is a chance to err.
    was_found_false = any(held.doubt == _UNMET for held in facts.held_back)
    if was_found_false and not _has_polled(facts):
        return False
    if not facts.successes:
        return None
    latest = facts.successes[-_MOST_RESULTS_QUOTED:]
    results = " ".join(one_line(call.result, LONGEST_QUOTE) for call in latest)
    return _finding_in(facts.judge.line(CONDITION, facts.words, results))


def _has_polled(facts: Facts) -> bool:
    """Say whether the same call has succeeded more than once."""
    distinct = {(call.tool, dump_json(call.arguments)) for call in facts.successes}
    return len(distinct) < len(facts.successes)


def _finding_in(check: str) -> bool | None:
    """Read the model's written check of a condition. Return None if it says "unknown"."""
    comparison = re.search(_COMPARISON, check)
    if comparison:  # the model's own verdict on two numbers is not trusted
        left, sign, right = comparison.groups()
        compare = _OPERATOR_OF_SIGN[sign]
        return bool(compare(float(left), float(right)))
    first_line = check.partition("\n")[0]
    findings: list[str] = re.findall(r"\b(?:true|false|unknown)\b", first_line)
    if not findings:
        return False
    if findings[-1] == "unknown":
        return None
    return findings[-1] == "true"
