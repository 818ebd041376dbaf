"""The rules that judge an answer: whether it comes too early, and whether it fits what happened."""

from __future__ import annotations

from collections.abc import Callable

from ..base.jsondata import dump_json
from ..base.text import listed, one_line
from ..core.messages import text_block, text_of
from ..core.model import Reply
from ..core.progress import EndedCall
from .actions import is_unsettled
from .facts import LIKELY, LONGEST_QUOTE, RULED_OUT, SURE, Facts
from .objection import Objection
from .questions import CLAIM, COUNT
from .values import SeenValues, codes_in, numbers_written_in


def _retry(facts: Facts) -> Objection | None:
    """Object to giving up on a look-up whose exception says that another try may work."""
    last = facts.calls[-1]
    if sum(each.result == last.result for each in facts.calls) > 1 or not last.error:
        return None
    if issubclass(last.error, (TimeoutError, ConnectionError)):
        return Objection(f"That fault may have passed. Call {last.tool} again.", wanted=[last.tool])
    if issubclass(last.error, ValueError):
        advice = f"Call {last.tool} again, with its arguments corrected as the error says."
        return Objection(advice, wanted=[last.tool])
    return None


def _wrong_guess(facts: Facts) -> Objection | None:
    """Object to reporting that a thing is missing, where the model has made its name up."""
    last = facts.calls[-1]
    others = [name for name in facts.look_ups if name != last.tool]
    guess = _failed_guess(facts) if others else ""
    if not guess:
        return None
    return Objection(f"{guess} was a guess. Find the right one with another tool.", wanted=others)


def _failed_guess(facts: Facts) -> str:
    """Quote a made-up value on which the last call has failed, or return ""."""
    last = facts.calls[-1]
    guesses = facts.guesses_in(last.tool, last.arguments)
    return dump_json(guesses[0].value) if guesses else ""


def _overlooked(facts: Facts) -> Objection | None:
    """Object to answering a question about a thing that no look-up was about."""
    code = _overlooked_code(facts)
    if not code:
        return None
    advice = f"You have not looked {code} up yet. Do that now."
    return Objection(advice, wanted=facts.look_ups, only_with=[code], is_once=True)


def _overlooked_code(facts: Facts) -> str:
    """Return an id or an address in a question, if no call and no result has had any of them."""
    codes = codes_in(facts.words)
    met = SeenValues(f"{dump_json(call.arguments)} {call.result}" for call in facts.calls)
    if not codes or any(map(met.holds, codes)) or facts.wish("question") < LIKELY:
        return ""
    return codes[0]


def _mix_up(facts: Facts) -> Objection | None:
    """Object to giving up on the first look-up, since its value may be meant for another tool."""
    last = facts.calls[-1]
    others = [name for name in facts.look_ups if name != last.tool]
    if len(facts.calls) > 1 or last.outcome == "success" or not (others and last.arguments):
        return None
    advice = f"{last.tool} may be the wrong tool for that value. Try it with another tool."
    return Objection(advice, wanted=others, only_with=list(last.arguments.values()))


# Each may send a model back that wants to answer after a look-up, unless a call has been denied.
ANSWER_RULES: dict[str, Callable[[Facts], Objection | None]] = {
    "retry": _retry,
    "wrong-guess": _wrong_guess,
    "mix-up": _mix_up,
    "overlooked": _overlooked,
}


def lacks_an_action(facts: Facts) -> bool:
    """Say whether an action was asked for or tried, and none has run."""
    has_tried = any(call.tool not in facts.look_ups for call in facts.calls)
    may_be_wanted = facts.wish("question", "general") < LIKELY
    is_wanted = facts.wish("action", "conditional") > LIKELY or (has_tried and may_be_wanted)
    return (is_wanted or bool(facts.held_back)) and not facts.has_acted()


def checked_answer(facts: Facts, reply: Reply) -> Reply:
    """Return an answer with its doubts. One that reports an action which never ran is replaced."""
    text = text_of(reply.content)
    if not lacks_an_action(facts):
        return reply._replace(doubts=[*doubts_of_actions(facts), *_doubts_of_sources(facts, text)])
    doubts = [] if facts.wish("action") > LIKELY else _doubts_of_sources(facts, text)
    claim = facts.judge.chances(CLAIM, one_line(text, 2 * LONGEST_QUOTE))
    if claim.get("done", 0) > RULED_OUT and not facts.request.output_schema:
        doubt = "The model reported an action that failed or never ran, so its answer is left out."
        return reply._replace(content=[text_block(_account(facts))], doubts=[doubt], origin="")
    doubts += [_may_have_run(call.tool) for call in facts.calls if is_unsettled(call)]
    if not claim or facts.wish("action") > LIKELY:
        doubts += [each.doubt for each in facts.held_back[-1:] if not each.is_firm]
        if claim.get("unable", 0) < LIKELY:
            doubts.append("The request seems to ask for an action, and none has succeeded.")
    return reply._replace(doubts=doubts)


def doubts_of_actions(facts: Facts) -> list[str]:
    """List the actions that a report of success would pass over."""
    done = facts.actions_done()
    tools_done = {call.tool for call in done}
    doubts = []
    for place, call in enumerate(facts.calls):
        done_since = {each.tool for each in facts.calls[place:] if each in done}
        if is_unsettled(call):
            doubts.append(_may_have_run(call.tool))
        elif call.tool not in done_since and (doubt := _why_not_done(facts, call)):
            doubts.append(doubt)
    for held in facts.held_back:
        if not held.is_firm and held.call["name"] not in tools_done:
            doubts.append(held.doubt)
    if len(done) == 1 and facts.judge.chances(COUNT, facts.words).get("several", 0) > SURE:
        doubts.append(f"The request seems to ask for several actions, and only {done[0].tool} ran.")
    return doubts


def _why_not_done(facts: Facts, call: EndedCall) -> str:
    """Say that an action was denied or has failed. Return "" for any other call."""
    if call.outcome == "denied":
        has_its_own_doubt = any(call.is_same_as(held.call) for held in facts.held_back)
        if has_its_own_doubt or call.tool in facts.look_ups:
            return ""
        return f"A call to {call.tool} was denied, and has not run."
    if call.may_have_acted and facts.state_of(call) == "failed" and facts.writes(call.tool):
        return f"{call.tool} has failed: {one_line(call.result, LONGEST_QUOTE)}"
    return ""


def _may_have_run(tool: str) -> str:
    return f"{tool} gave no answer, so it may or may not have run."


def _account(facts: Facts) -> str:
    """Say what has happened, from the calls alone."""
    tried = [call for call in facts.calls if call.may_have_acted]
    sentences = [] if tried else ["No action has run for this request."]
    for call in (tried or facts.calls)[-1:]:
        sentences.append(f"{call.tool} gave: {one_line(call.result, LONGEST_QUOTE)}")
    return " ".join(sentences)


def _doubts_of_sources(facts: Facts, text: str) -> list[str]:
    """List what an answer cannot have from the look-ups that were made."""
    if not facts.calls:
        is_from_memory = facts.look_ups and len(facts.request.messages) == 1
        is_doubted = is_from_memory and facts.wish("question") > SURE
        return ["The answer rests on no look-up."] if is_doubted else []
    doubts = []
    passed = SeenValues(dump_json(call.arguments) for call in facts.calls)
    known = [passed, facts.typed, *(result for result, _ in facts.results)]
    numbers = [
        number
        for number in numbers_written_in(text)
        if not any(source.holds_number(number) for source in known)
    ]
    if numbers:
        doubts.append(f"The answer has {listed(sorted(set(numbers)))}, which no tool has given.")
    last = facts.calls[-1]
    if last.tool not in facts.look_ups:
        return doubts
    if guess := _failed_guess(facts):
        doubts.append(f"The last look-up failed on {guess}, which was a guess.")
    if code := _overlooked_code(facts):
        doubts.append(f"No look-up was about {code}.")
    if value := facts.wrong_pick_in(last.tool, last.arguments):
        doubts.append(f"The answer rests on {value}, which may not be what the request means.")
    return doubts
