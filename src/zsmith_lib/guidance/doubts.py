"""Checking an answer against what has happened in its run, and wording the doubts."""

from __future__ import annotations

from ..base.jsondata import dump_json
from ..base.text import listed, one_line
from ..core.messages import text_block, text_of
from ..core.model import Reply
from ..core.progress import EndedCall
from .answers import failed_guess, overlooked_code
from .facts import LIKELY, LONGEST_QUOTE, RULED_OUT, SURE, Facts
from .questions import CLAIM
from .repeats import is_unsettled
from .values import SeenValues, numbers_written_in


def lacks_an_action(facts: Facts) -> bool:
    """Say whether an action was asked for or tried, and none has run."""
    return _expects_an_action(facts) and not facts.has_acted()


def _expects_an_action(facts: Facts) -> bool:
    """Say whether the user has asked for an action, or the model has set out to do one."""
    if facts.wish("action", "conditional") > LIKELY or facts.held_back:
        return True
    has_tried_one = any(call.tool not in facts.look_ups for call in facts.calls)
    return has_tried_one and facts.wish("question", "general") < LIKELY


def checked_answer(facts: Facts, reply: Reply) -> Reply:
    """Return an answer with its doubts. One that reports an action which never ran is replaced."""
    text = text_of(reply.content)
    if not lacks_an_action(facts):
        return reply._replace(doubts=doubts_of_actions(facts) + _doubts_of_sources(facts, text))

    is_order = facts.wish("action") > LIKELY
    doubts = [] if is_order else _doubts_of_sources(facts, text)
    claim = facts.judge.chances(CLAIM, one_line(text, 2 * LONGEST_QUOTE))
    if claim.get("done", 0) > RULED_OUT and not facts.request.output_schema:
        doubt = "The model reported an action that failed or never ran, so its answer is left out."
        account = text_block(_account_of_calls(facts))
        return reply._replace(content=[account], doubts=[doubt], origin="")

    doubts += [_may_have_run(call.tool) for call in facts.calls if is_unsettled(call)]
    if is_order or not claim:
        if facts.held_back and not facts.held_back[-1].is_firm:
            doubts.append(facts.held_back[-1].doubt)
        if claim.get("unable", 0) < LIKELY:  # the answer does not admit it
            doubts.append("The request seems to ask for an action, and none has succeeded.")
    return reply._replace(doubts=doubts)


def doubts_of_actions(facts: Facts) -> list[str]:
    """List a doubt for each action that a report of success would pass over."""
    done = facts.actions_done()
    doubts = []
    for place, call in enumerate(facts.calls):
        if is_unsettled(call):
            doubts.append(_may_have_run(call.tool))
            continue
        tools_done_since = {later.tool for later in facts.calls[place:] if later in done}
        if call.tool in tools_done_since:
            continue
        if doubt := _why_not_done(facts, call):
            doubts.append(doubt)

    tools_done = {call.tool for call in done}
    for held in facts.held_back:
        if not held.is_firm and held.call["name"] not in tools_done:
            doubts.append(held.doubt)
    if len(done) == 1 and facts.chance_of_several_actions(if_unknown=0) > SURE:
        doubts.append(f"The request seems to ask for several actions, and only {done[0].tool} ran.")
    return doubts


def _why_not_done(facts: Facts, call: EndedCall) -> str:
    """Return the doubt about an action that was denied or has failed, or "" for any other call."""
    if call.outcome == "denied":
        has_its_own_doubt = any(call.is_same_as(held.call) for held in facts.held_back)
        if has_its_own_doubt or call.tool in facts.look_ups:
            return ""
        return f"A call to {call.tool} was denied, and has not run."
    if not call.may_have_acted:
        return ""
    if facts.has_failed(call) and facts.writes(call.tool):
        return f"{call.tool} has failed: {one_line(call.result, LONGEST_QUOTE)}"
    return ""


def _may_have_run(tool: str) -> str:
    return f"{tool} gave no answer, so it may or may not have run."


def _account_of_calls(facts: Facts) -> str:
    """Say what has happened from the calls alone, to stand in for a false answer."""
    actions = [call for call in facts.calls if call.may_have_acted]
    if actions:
        return _what_it_gave(actions[-1])
    account = "No action has run for this request."
    if facts.calls:
        account += " " + _what_it_gave(facts.calls[-1])
    return account


def _what_it_gave(call: EndedCall) -> str:
    return f"{call.tool} gave: {one_line(call.result, LONGEST_QUOTE)}"


def _doubts_of_sources(facts: Facts, text: str) -> list[str]:
    """List the doubts about whether an answer follows from the look-ups that were made."""
    if not facts.calls:
        is_from_memory = facts.look_ups and len(facts.request.messages) == 1
        if is_from_memory and facts.wish("question") > SURE:
            return ["The answer rests on no look-up."]
        return []

    doubts = []
    if numbers := _numbers_without_source(facts, text):
        doubts.append(f"The answer has {listed(numbers)}, which no tool has given.")
    last = facts.calls[-1]
    if last.tool not in facts.look_ups:
        return doubts
    if guess := failed_guess(facts):
        doubts.append(f"The last look-up failed on {guess}, which was a guess.")
    if code := overlooked_code(facts):
        doubts.append(f"No look-up was about {code}.")
    if value := facts.wrong_pick_in(last.tool, last.arguments):
        doubts.append(f"The answer rests on {value}, which may not be what the request means.")
    return doubts


def _numbers_without_source(facts: Facts, text: str) -> list[str]:
    """List the numbers of a text that are in no call, no prompt and no result."""
    passed = SeenValues(dump_json(call.arguments) for call in facts.calls)
    sources = [passed, facts.typed] + [result.text for result in facts.results]
    numbers = set()
    for number in numbers_written_in(text):
        if not any(source.holds_number(number) for source in sources):
            numbers.add(number)
    return sorted(numbers)
