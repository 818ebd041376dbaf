"""The rules that judge a call before it runs. They read facts, and no list of words."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..base.text import one_line
from ..core.progress import EndedCall
from ..schema.free_values import ArgumentValue
from .facts import LIKELY, LONGEST_QUOTE, PROBABLE, RULED_OUT, SURE, UNLIKELY, Facts
from .objection import Objection
from .questions import CONDITION, COUNT, NUMBER, ORDER, TIMES
from .values import ADDRESS, EMAIL_ADDRESS, SeenValues

_MOST_RETRIES = 3
_MOST_POLLS = 30
_MOST_RESULTS_QUOTED = 3
_UNMET = "The request's condition does not seem to hold."
_ID_SHAPE = r"\d\d|(?=.*\d).{3,24}"  # a longer one is random, and so names nothing by chance
_COMPARISON = r" (-?\d+(?:\.\d+)?) ([<>]=?) (-?\d+(?:\.\d+)?) is "
_OPERATOR_OF_SIGN = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def _mandate(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to an action that the user's words do not ask for."""
    name = call["name"]
    wants_no_action = facts.wish("question", "general") > PROBABLE
    if not wants_no_action and _is_needed(facts, name):
        return None
    if not facts.writes(name) or facts.is_ordered_elsewhere(name):
        return None
    advice = f"Not run: the user has not asked for {name}. Do only what was asked."
    if facts.is_general(name):  # a question may well need a command, so the user decides
        return Objection(advice, f"The request does not seem to ask for this call to {name}.")
    if wants_no_action:
        doubt = f"The request does not ask for an action such as {name}."
        return Objection(advice, doubt, [name], is_firm=facts.wish("question", "general") > SURE)
    doubt = f"{name} does not seem to do what the request asks for."
    return Objection(advice, doubt, [name], is_firm=facts.need_of(name) < RULED_OUT)


def _is_needed(facts: Facts, name: str) -> bool:
    """Say whether a tool fits the request. A model is less sure of one that does only a part."""
    need = facts.need_of(name)
    if need > PROBABLE:
        return True
    return need >= UNLIKELY and facts.judge.chances(COUNT, facts.words).get("several", 1) > LIKELY


def _condition(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to a first action whose condition has not been checked, or does not hold."""
    name = call["name"]
    if facts.wish("conditional") < LIKELY or not facts.writes(name) or facts.has_acted():
        return None
    results = [one_line(each.result, LONGEST_QUOTE) for each in facts.successes]
    quoted = " ".join(results[-_MOST_RESULTS_QUOTED:])
    # Once found false, it is judged again only after a poll. Each new try is a chance to err.
    has_polled = len({(x.tool, dump_json(x.arguments)) for x in facts.successes}) < len(results)
    if not has_polled and any(held.doubt == _UNMET for held in facts.held_back):
        holds: bool | None = False
    else:
        holds = _finding_in(facts.judge.line(CONDITION, facts.words, quoted)) if results else None
    if holds or not (results or facts.look_ups):
        return None
    if holds is None:
        advice = "Not run: first look up whether the user's condition holds."
        doubt = f"The request has a condition, which was not checked before {name}."
        return Objection(advice, doubt, wanted=facts.look_ups)
    advice = "Not run: the user's condition does not hold."
    return Objection(advice, _UNMET, [name], is_firm=True)


def _finding_in(line: str) -> bool | None:
    """Read the model's check of a condition, or None if unknown. We compare numbers ourselves."""
    if comparison := re.search(_COMPARISON, line):
        left, sign, right = comparison.groups()
        return bool(_OPERATOR_OF_SIGN[sign](float(left), float(right)))
    findings = re.findall(r"\b(?:true|false|unknown)\b", line.partition("\n")[0])[-1:]
    return None if findings == ["unknown"] else findings == ["true"]


def _extra(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to a further action, where the user has asked for one."""
    name = call["name"]
    planned = [each for each in before if not _is_sibling(facts, call, each)]
    others = [each["name"] for each in planned if not facts.is_safe(each)]
    for each in facts.calls:
        if each.may_have_acted and not (each.tool == name and facts.state_of(each) == "failed"):
            others.append(each.tool)
    if not others or facts.is_general(name) or _times_made(facts, call, before):
        return None
    several = facts.judge.chances(COUNT, facts.words).get("several", 1)
    is_among_several = several * facts.need_of(name)  # both must hold
    if is_among_several > UNLIKELY or facts.is_ordered_elsewhere(name):
        return None
    if not (facts.writes(name) and any(map(facts.writes, others))):
        return None
    advice = "Not run: the user has asked for only one action. Tell them how it went."
    doubt = f"The request does not seem to ask for {name} as well."
    return Objection(advice, doubt, [name], is_firm=several < RULED_OUT)


def _substitute(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to acting on another thing than the one that the user means."""
    name = call["name"]
    value = _replacement_in(facts, call) or _other_address_in(facts, call)
    value = value or facts.wrong_pick_in(name, call["input"])
    if not (value and facts.writes(name)):
        return None
    advice = f"Not run: {value} is not what the user means. If that does not exist, tell them."
    return Objection(advice, f"{value} does not seem to be what the request means.")


def _replacement_in(facts: Facts, call: Json) -> str:
    """Return a value that stands where the user's own has failed, and does not follow from it."""
    typed = SeenValues([facts.words])
    values = dict(facts.values_of(call["name"], call["input"]))
    for earlier in facts.calls:
        if earlier.tool not in facts.tools:
            continue
        for parameter, named in facts.values_of(earlier.tool, earlier.arguments):
            value = values.get(parameter, named)
            if typed.holds(value) or not typed.holds(named):
                continue
            if not _follows_from(facts, value, named) and facts.state_of(earlier) == "failed":
                return str(value)
    return ""


def _other_address_in(facts: Facts, call: Json) -> str:
    """Return an address that was picked from a result, where that lists the user's one too."""
    passed = SeenValues(map(dump_json, [call["input"], *(each.arguments for each in facts.calls)]))
    named = re.findall(EMAIL_ADDRESS, facts.words, re.ASCII)
    if any(map(passed.holds, named)):
        return ""
    results = (SeenValues([each.result]) for each in facts.successes)
    lists = [result for result in results if any(map(result.holds, named))]
    for _, value in facts.values_of(call["name"], call["input"]):
        if re.fullmatch(EMAIL_ADDRESS, str(value)) and any(each.holds(value) for each in lists):
            return str(value)
    return ""


def _follows_from(facts: Facts, value: str | float, named: str | float) -> bool:
    """Say whether a value is the full form of one that the user has named, or was found by it."""
    if SeenValues([str(value)]).holds(named):
        return True
    for call in facts.calls:
        was_asked_for = SeenValues([dump_json(call.arguments)]).holds(named)
        if was_asked_for and call.outcome == "success" and SeenValues([call.result]).holds(value):
            return True
    return False


def _invention(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to acting on a thing that neither the user nor a good result has named."""
    name = call["name"]
    for argument in facts.guesses_in(name, call["input"]):
        if _is_a_guess(facts, name, argument) and facts.writes(name):
            quoted = f"{argument.parameter} {dump_json(argument.value)}"
            return Objection(
                f"Not run: the {quoted} is a guess. Look the right one up with another tool.",
                f"For {name}, {quoted} comes neither from the request nor from a result.",
                wanted=() if facts.has_looked() else facts.look_ups,
            )
    return None


def _description(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to passing the user's words for a thing, where a look-up could give its id."""
    name = call["name"]
    if not facts.look_ups or facts.has_looked() or facts.is_general(name):
        return None
    described = facts.described_in(name, call["input"])
    if not (described and facts.writes(name)):
        return None
    parameter, value = described[0]
    advice = f"Not run: {dump_json(value)} is no {parameter}. Look it up with another tool."
    return Objection(advice, wanted=facts.look_ups, is_once=True)


def _is_a_guess(facts: Facts, name: str, argument: ArgumentValue) -> bool:
    """Say whether a value that has no source names an existing thing."""
    text = str(argument.value)
    if re.match(ADDRESS, text) and " " not in text:
        return True
    kinds = facts.kinds_of(name, argument)
    if not kinds:
        return bool(re.fullmatch(_ID_SHAPE, text)) and name not in facts.required[-1:]
    if kinds["id"] < UNLIKELY:
        return False
    return not text.isdigit() or facts.judge.chances(NUMBER, facts.words, text).get("yes", 0) < SURE


def _repeat(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to a call that has been made, unless it is a retry or a poll, or was asked for."""
    name = call["name"]
    same = [each for each in facts.calls if each.is_same_as(call)]
    made = _times_made(facts, call, before)
    if same and is_unsettled(same[-1]) and facts.writes(name):
        advice = "Not run: the first try may have worked. Check that, or tell the user."
        return Objection(advice, f"{name} gave no answer, so it may have run already.", [name])
    if made and not (facts.is_safe(call) or facts.is_general(name)) and facts.writes(name):
        asked = _times_asked(facts, call)
        if made < asked or not (asked or same):  # unless we know better, one reply is one plan
            return None
        doubt = f"{name} has already run with these values."
        return Objection("Not run: you have done this already.", doubt, [name], is_firm=asked > 0)
    if not same:
        return Objection("Not run: you have just made this call.") if made else None
    last = same[-1]
    since = facts.calls[facts.calls.index(last) + 1 :]
    if any(each.may_have_acted and facts.state_of(each) != "failed" for each in since):
        return None
    tries = sum(each.result == last.result for each in same)
    if tries < _most_tries(facts, last) or (made and tries < _times_asked(facts, call)):
        return None
    result = one_line(last.result, LONGEST_QUOTE)
    return Objection(f"Not run: you have made this call, and it gave: {result}", barred=[name])


def is_unsettled(call: EndedCall) -> bool:
    """Say whether an action has lost its answer, so that nobody knows whether it took place."""
    has_lost_it = call.error and issubclass(call.error, (TimeoutError, ConnectionResetError))
    return call.may_have_acted and bool(has_lost_it)


def _most_tries(facts: Facts, call: EndedCall) -> int:
    """Say how often a call may give this very result."""
    state = facts.state_of(call)
    if call.outcome == "denied" or state == "ok":
        return 1
    if state != "failed":
        return _MOST_POLLS
    if call.error and issubclass(call.error, LookupError):  # what is missing stays so
        return 1
    return 1 + _MOST_RETRIES


def _times_made(facts: Facts, call: Json, before: list[Json]) -> int:
    """Count the equal calls that have worked, and those that stand before it in its reply."""
    worked = [each for each in facts.calls if each.is_same_as(call)]
    worked = [each for each in worked if facts.state_of(each) != "failed"]
    return len(worked) + sum(is_same_call(call, other) for other in before)


def _times_asked(facts: Facts, call: Json) -> int:
    """Return how often the user wants a call to be made, or 0 if the model cannot tell."""
    chances = facts.judge.chances(TIMES, facts.words, call_text(call))
    times = int(max(chances, key=chances.__getitem__, default=0))
    if times < len(TIMES.options):
        return times
    return max([times, *map(int, re.findall(r"\b\d{2,3}\b", facts.words))])


def _relevance(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to opening a run with a tool that has nothing to do with the request."""
    name = call["name"]
    is_expected = facts.tools[name].safe and facts.wish("general") < LIKELY
    if facts.calls or before or is_expected or facts.tools[name]._comes_first:
        return None
    if facts.need_of(name) > RULED_OUT or facts.is_ordered_elsewhere(name):
        return None
    return Objection(f"Not run: {name} is not for this request.", barred=[name])


def _order(facts: Facts, call: Json, before: list[Json]) -> Objection | None:
    """Object to a later call of a reply that may need the results of those before it."""
    if not before or any(is_same_call(call, other) for other in before):
        return None
    later = Objection("Left for later, since it may need a result.")
    if surely_waits(facts, call, before):
        return later
    if facts.is_safe(call) and all(other["name"] != call["name"] for other in before):
        return None
    if any(_is_sibling(facts, call, other) for other in before):
        return None
    if chances := facts.judge.chances(ORDER, facts.words):
        return later if chances["chained"] > SURE else None
    return later if facts.unseen_in(call["name"], call["input"]) else None


def _is_sibling(facts: Facts, call: Json, other: Json) -> bool:
    """Say whether a call does the same as another, for other things that the user has named."""
    name = call["name"]
    if other["name"] != name:
        return False
    values = facts.values_of(name, call["input"])
    theirs = facts.values_of(name, other["input"])
    free = {each.parameter for each in values}
    choices = {key: value for key, value in call["input"].items() if key not in free}
    if any(other["input"].get(key, value) != value for key, value in choices.items()):
        return False
    typed = SeenValues([facts.words])
    # Where the other call has had to reword a value, such as "5%" as 0.05, so may this one.
    reworded = {each.parameter for each in theirs if not typed.holds(each.value)}
    own = [each for each in values if each not in theirs]
    is_named = [typed.holds(each.value) for each in own if each.parameter not in reworded]
    return any(is_named) and all(is_named)


def surely_waits(facts: Facts, call: Json, before: list[Json]) -> bool:
    """Say whether a call needs the results of other tools in its reply. This asks no model."""
    others = [other for other in before if other["name"] != call["name"]]
    if not facts.is_safe(call) and any(map(facts.is_safe, others)):
        return True
    values = facts.values_of(call["name"], call["input"]) if others else []
    return not all(facts.is_told(each.value) for each in values)


def is_same_call(call: Json, other: Json) -> bool:
    return (call["name"], call["input"]) == (other["name"], other["input"])


def call_text(call: Json) -> str:
    return f"{call['name']} {one_line(dump_json(call['input']), LONGEST_QUOTE)}"


class CallRule(Record):
    """`judge` gets a call, and those before it in its reply."""

    judge: Callable[[Facts, Json, list[Json]], Objection | None]
    is_for_actions: bool = True  # a call that is safe passes it


# The first objection counts.
CALL_RULES = {
    "order": CallRule(_order, is_for_actions=False),
    "extra": CallRule(_extra),
    "mandate": CallRule(_mandate),
    "relevance": CallRule(_relevance, is_for_actions=False),
    "repeat": CallRule(_repeat, is_for_actions=False),
    "condition": CallRule(_condition),
    "invention": CallRule(_invention),
    "description": CallRule(_description),
    "substitute": CallRule(_substitute),
}
