"""The rule against making the same call again."""

from __future__ import annotations

import re

from ..base.jsondata import Json, dump_json
from ..base.text import one_line
from ..core.progress import EndedCall
from .facts import LONGEST_QUOTE, Facts
from .objection import Objection
from .questions import TIMES

_MOST_RETRIES = 3
_MOST_POLLS = 30
_LARGE_COUNT = r"\b\d{2,3}\b"  # as in "Ring the bell 12 times"


def repeat_rule(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to a call that has been made, unless it is a retry or a poll, or was asked for."""
    name = call["name"]
    tries = [ended for ended in facts.calls if ended.is_same_as(call)]
    made = times_made(facts, call, before)
    may_have_run = tries and is_unsettled(tries[-1])
    if may_have_run and facts.writes(name):
        advice = "Not run: the first try may have worked. Check that, or tell the user."
        doubt = f"{name} gave no answer, so it may have run already."
        return Objection(advice, doubt, barred=[name])
    if made and _is_particular_action(facts, call):
        return _objection_to_acting_again(facts, call, tries, made)
    if tries:
        return _objection_to_trying_again(facts, call, tries, made)
    if made:  # earlier in the same reply
        return Objection("Not run: you have just made this call.")
    return None


def _is_particular_action(facts: Facts, call: Json) -> bool:
    """Say whether a call changes something, with a tool that is made for just that job."""
    if facts.is_safe(call) or facts.is_general(call["name"]):
        return False
    return facts.writes(call["name"])


def _objection_to_acting_again(
    facts: Facts, call: Json, tries: list[EndedCall], made: int
) -> Objection | None:
    """Object to doing an action more often than the user has asked for."""
    name = call["name"]
    asked = _times_asked(facts, call)
    if made < asked:
        return None
    if not asked and not tries:  # unless we know better, the repeats in one reply are meant
        return None
    advice = "Not run: you have done this already."
    doubt = f"{name} has already run with these values."
    return Objection(advice, doubt, barred=[name], is_firm=asked > 0)


def _objection_to_trying_again(
    facts: Facts, call: Json, tries: list[EndedCall], made: int
) -> Objection | None:
    """Object to a call that would only give its last result once more."""
    last = tries[-1]
    calls_since = facts.calls[facts.calls.index(last) + 1 :]
    for ended in calls_since:
        if ended.may_have_acted and not facts.has_failed(ended):  # the result may have changed
            return None
    same_results = sum(ended.result == last.result for ended in tries)
    if same_results < _most_tries(facts, last):
        return None
    if made and same_results < _times_asked(facts, call):
        return None
    result = one_line(last.result, LONGEST_QUOTE)
    advice = f"Not run: you have made this call, and it gave: {result}"
    return Objection(advice, barred=[call["name"]])


def _most_tries(facts: Facts, call: EndedCall) -> int:
    """Return how often a call may give this very result."""
    state = facts.state_of(call)
    if call.outcome == "denied" or state == "ok":
        return 1
    if state != "failed":
        return _MOST_POLLS
    if call.error and issubclass(call.error, LookupError):  # what is missing stays so
        return 1
    return 1 + _MOST_RETRIES


def _times_asked(facts: Facts, call: Json) -> int:
    """Return how often the user wants a call to be made, or 0 if the model cannot tell."""
    arguments = one_line(dump_json(call["input"]), LONGEST_QUOTE)
    chances = facts.judge.chances(TIMES, facts.words, f"{call['name']} {arguments}")
    if not chances:
        return 0
    times = int(max(chances, key=lambda digit: chances[digit]))
    if times < len(TIMES.options):
        return times
    # The last option stands for any larger count, which the request may have in digits.
    counts = [int(count) for count in re.findall(_LARGE_COUNT, facts.words)]
    return max([times, *counts])


def times_made(facts: Facts, call: Json, before: list[Json]) -> int:
    """Count the equal calls that have worked, and those that stand before it in its reply."""
    count = sum(is_same_call(call, other) for other in before)
    for ended in facts.calls:
        if ended.is_same_as(call) and not facts.has_failed(ended):
            count += 1
    return count


def is_unsettled(call: EndedCall) -> bool:
    """Say whether an action has lost its answer, so that nobody knows whether it took place."""
    if not call.may_have_acted or not call.error:
        return False
    return issubclass(call.error, (TimeoutError, ConnectionResetError))


def is_same_call(call: Json, other: Json) -> bool:
    return (call["name"], call["input"]) == (other["name"], other["input"])
