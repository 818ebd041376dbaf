"""The rules that send a model back to its tools when it wants to answer too early."""

from __future__ import annotations

from collections.abc import Callable

from ..base.jsondata import dump_json
from .facts import LIKELY, Facts
from .objection import Objection
from .values import SeenValues, codes_in


def _retry_rule(facts: Facts) -> Objection | None:
    """Object to giving up on a look-up whose exception says that another try may work."""
    last = facts.calls[-1]
    if not last.error:
        return None
    has_happened_before = any(call.result == last.result for call in facts.calls[:-1])
    if has_happened_before:
        return None
    if issubclass(last.error, (TimeoutError, ConnectionError)):
        return Objection(f"That fault may have passed. Call {last.tool} again.", wanted=[last.tool])
    if issubclass(last.error, ValueError):
        advice = f"Call {last.tool} again, with its arguments corrected as the error says."
        return Objection(advice, wanted=[last.tool])
    return None


def _wrong_guess_rule(facts: Facts) -> Objection | None:
    """Object to reporting that a thing is missing, where the model has made its name up."""
    others = _other_look_ups(facts)
    if not others:
        return None
    guess = failed_guess(facts)
    if not guess:
        return None
    return Objection(f"{guess} was a guess. Find the right one with another tool.", wanted=others)


def _mix_up_rule(facts: Facts) -> Objection | None:
    """Object to giving up on the first look-up, since its value may be meant for another tool."""
    last = facts.calls[-1]
    if len(facts.calls) > 1 or last.outcome == "success":
        return None
    others = _other_look_ups(facts)
    if not others or not last.arguments:
        return None
    advice = f"{last.tool} may be the wrong tool for that value. Try it with another tool."
    return Objection(advice, wanted=others, only_with=list(last.arguments.values()))


def _overlooked_rule(facts: Facts) -> Objection | None:
    """Object to answering a question about a thing that no look-up was about."""
    code = overlooked_code(facts)
    if not code:
        return None
    advice = f"You have not looked {code} up yet. Do that now."
    return Objection(advice, wanted=facts.look_ups, only_with=[code], is_once=True)


# They are tried in this order when a model wants to answer right after a look-up, unless a call
# has been denied.
ANSWER_RULES: dict[str, Callable[[Facts], Objection | None]] = {
    "retry": _retry_rule,
    "wrong-guess": _wrong_guess_rule,
    "mix-up": _mix_up_rule,
    "overlooked": _overlooked_rule,
}


def _other_look_ups(facts: Facts) -> list[str]:
    """Name the safe tools, except the one that was called last."""
    return [name for name in facts.look_ups if name != facts.calls[-1].tool]


def failed_guess(facts: Facts) -> str:
    """Quote a made-up value on which the last call has failed, or return ""."""
    last = facts.calls[-1]
    guesses = facts.guesses_in(last.tool, last.arguments)
    return dump_json(guesses[0].value) if guesses else ""


def overlooked_code(facts: Facts) -> str:
    """Return the first id or address in a question if no call or result has had any, or else ""."""
    codes = codes_in(facts.words)
    if not codes:
        return ""
    seen = SeenValues(f"{dump_json(call.arguments)} {call.result}" for call in facts.calls)
    if any(map(seen.holds, codes)) or facts.wish("question") < LIKELY:
        return ""
    return codes[0]
