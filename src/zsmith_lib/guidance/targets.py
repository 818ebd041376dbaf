"""The rules against acting on the wrong thing: a substitute, a guess or a mere description."""

from __future__ import annotations

import re

from ..base.jsondata import Json, dump_json
from ..schema.free_values import ArgumentValue
from .facts import SURE, UNLIKELY, Facts
from .objection import Objection
from .questions import NUMBER
from .values import ADDRESS, EMAIL_ADDRESS, SeenValues

# Two digits, or 3 to 24 characters with a digit among them. A longer value is random, and so
# names nothing by chance.
_ID_SHAPE = r"\d\d|(?=.*\d).{3,24}"


def substitute_rule(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to acting on another thing than the one that the user means."""
    name = call["name"]
    value = _replacement_in(facts, call)
    if not value:
        value = _other_address_in(facts, call)
    if not value:
        value = facts.wrong_pick_in(name, call["input"])
    if not value or not facts.writes(name):
        return None
    advice = f"Not run: {value} is not what the user means. If that does not exist, tell them."
    return Objection(advice, f"{value} does not seem to be what the request means.")


def _replacement_in(facts: Facts, call: Json) -> str:
    """Return an unrelated value that a call passes after the user's own has failed, or ""."""
    typed = SeenValues([facts.words])
    values = dict(facts.values_of(call["name"], call["input"]))
    for earlier in facts.calls:
        if earlier.tool not in facts.tools:
            continue
        for parameter, named in facts.values_of(earlier.tool, earlier.arguments):
            value = values.get(parameter, named)
            is_replaced = typed.holds(named) and not typed.holds(value)
            if not is_replaced or _follows_from(facts, value, named):
                continue
            if facts.has_failed(earlier):
                return str(value)
    return ""


def _follows_from(facts: Facts, value: str | float, named: str | float) -> bool:
    """Say whether a value is the full form of one that the user has named, or was found by it."""
    if SeenValues([str(value)]).holds(named):
        return True
    for call in facts.successes:
        was_looked_up = SeenValues([dump_json(call.arguments)]).holds(named)
        if was_looked_up and SeenValues([call.result]).holds(value):
            return True
    return False


def _other_address_in(facts: Facts, call: Json) -> str:
    """Return an e-mail address that a call passes in place of the user's, or "".

    It counts only if one result lists both, so that the model has picked the wrong one.
    """
    arguments = [call["input"]] + [earlier.arguments for earlier in facts.calls]
    passed = SeenValues(map(dump_json, arguments))
    named = re.findall(EMAIL_ADDRESS, facts.words, re.ASCII)
    if any(map(passed.holds, named)):
        return ""
    listings = []
    for earlier in facts.successes:
        result = SeenValues([earlier.result])
        if any(map(result.holds, named)):
            listings.append(result)
    for _, value in facts.values_of(call["name"], call["input"]):
        is_address = re.fullmatch(EMAIL_ADDRESS, str(value))
        if is_address and any(listing.holds(value) for listing in listings):
            return str(value)
    return ""


def invention_rule(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to acting on a thing that neither the user nor a good result has named."""
    name = call["name"]
    for argument in facts.guesses_in(name, call["input"]):
        if _is_a_guessed_id(facts, name, argument) and facts.writes(name):
            quoted = f"{argument.parameter} {dump_json(argument.value)}"
            advice = f"Not run: the {quoted} is a guess. Look the right one up with another tool."
            doubt = f"For {name}, {quoted} comes neither from the request nor from a result."
            wanted = () if facts.has_looked() else facts.look_ups
            return Objection(advice, doubt, wanted=wanted)
    return None


def _is_a_guessed_id(facts: Facts, name: str, argument: ArgumentValue) -> bool:
    """Say whether a value that has no source is meant to name an existing thing."""
    text = str(argument.value)
    if re.match(ADDRESS, text) and " " not in text:
        return True
    kinds = facts.kinds_of(name, argument)
    if not kinds:  # the model cannot tell, so the value's shape decides
        return bool(re.fullmatch(_ID_SHAPE, text)) and not facts.is_final_tool(name)
    if kinds["id"] < UNLIKELY:
        return False
    if not text.isdigit():
        return True
    chance_it_was_spelt_out = facts.judge.chances(NUMBER, facts.words, text).get("yes", 0)
    return chance_it_was_spelt_out < SURE


def description_rule(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to passing the user's words for a thing, where a look-up could give its id."""
    name = call["name"]
    can_look_it_up = facts.look_ups and not facts.has_looked()
    if not can_look_it_up or facts.is_general(name):
        return None
    described = facts.described_in(name, call["input"])
    if not described or not facts.writes(name):
        return None
    parameter, value = described[0]
    advice = f"Not run: {dump_json(value)} is no {parameter}. Look it up with another tool."
    return Objection(advice, wanted=facts.look_ups, is_once=True)
