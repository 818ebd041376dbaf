"""Judging a small model's reply before anything in it is run or shown as the answer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..base.text import one_line
from ..core.messages import images_of, text_of
from ..core.model import Reply, Request
from ..core.tool import Tool
from .grounding import ID_PARAMETER, ArgumentValue, KnownValues, argument_values
from .leads import Lead, Leads, latest_prompt
from .markup import call_markup_start, tool_in_markup
from .repeats import EarlierCall, calls_since_the_prompt, fruitless_repeats

_MOST_RETRIES = 3  # of a call with a passing fault
_MOST_POLLS = 30
_MOST_NEEDLESS_CALLS = 2  # in one run, where the model insists
_MOST_MISSES = 3  # in a row, with one tool
_MOST_SECOND_TRIES = 4  # in one run, after the model has given up
_MOST_LEADS_NAMED = 3
_LONGEST_QUOTE = 200
_WISH_TO_WAIT = r"(?i)\b(wait|until|poll)\b"
_SEQUENCE = r"(?i)\b(then|afterwards|after that|result)\b"
_PROHIBITION = r"(?i)\b(do not|don.t|never|without)\b"
_CREATING_VERBS = "create new add register save store put set write make "
_CHANGING_VERBS = (
    "cancel delete remove drop clear reset update edit change move rename close stop start run "
    "send post submit publish pay refund buy book"
)


class Objection(Record):
    """Why a reply is not taken, and what the model is told instead."""

    rule: str
    advice: str
    ruled_out: str = ""  # a tool that cannot be called again in this step
    wanted: Sequence[str] = ()  # the next try must call one of these tools


class StepReview:
    """Judges the replies to one request, and remembers what it has objected to."""

    def __init__(self, request: Request, tools: Mapping[str, Tool]) -> None:
        self._request = request
        self._tools = tools
        described = dump_json([spec.description for spec in request.tools])
        self._known = KnownValues(f"{request.system}\n{described}", request.messages)
        self._earlier = calls_since_the_prompt(request.messages)
        self._leads = Leads(request)
        self._prompt = latest_prompt(request.messages)
        may_urge = not re.search(_PROHIBITION, self._prompt)
        self._look_ups = [
            lead
            for lead in self._leads.untried()
            if may_urge and self._only_looks(lead.tool, {lead.parameter: lead.value.text})
        ]
        self._missing = list(filter(self._leads.is_asked_for, self._look_ups))
        self._questioned: list[object] = []
        self._has_asked_to_go_on = False

    def objection_to(self, reply: Reply) -> Objection | None:
        """Judge a reply by its first call, or by its prose if it has none."""
        if reply.stop != "end_turn":
            return None
        calls = calls_of(reply)
        if not calls:
            return self._markup(reply) or self.objection_to_answering()
        objection = self._call_objection(calls[0])
        if objection:
            self._questioned.append(_gist(calls[0]))
        return objection

    def _call_objection(self, call: Json) -> Objection | None:
        if call["name"] not in self._tools or "fault" in call:  # the loop reports these
            return None
        return self._repeat(call) or self._dead_end(call) or self._invention(call)

    def _markup(self, reply: Reply) -> Objection | None:
        text = text_of(reply.content)
        start = call_markup_start(text, self._request)
        if start is None:
            return None
        meant = tool_in_markup(text[start:], self._request)
        advice = "A call written into your text does not run. Make a tool call, or leave it out."
        return Objection("markup", advice, wanted=[meant] if meant else [])

    def objection_to_answering(self) -> Objection | None:
        """Ask for one more call, if the model ends too early. It is asked once in a step."""
        objection = self.reason_to_go_on()
        self._has_asked_to_go_on = True
        return objection

    def reason_to_go_on(self) -> Objection | None:
        """Return the objection that an answer would get now, without using it up."""
        failures = sum(call.has_failed for call in self._earlier)
        was_refused = any(call.was_refused for call in self._earlier)
        may_call = self._request.tool_choice != "none" and failures <= _MOST_SECOND_TRIES
        if self._has_asked_to_go_on or was_refused or not may_call:
            return None
        if not self._earlier:
            return self._missing_look_up()
        last = self._earlier[-1]
        if last.has_failed:
            return self._second_try(last)
        return self._next_poll(last) or self._missing_look_up()

    def _next_poll(self, last: EarlierCall) -> Objection | None:
        """Object to a promise to wait, which an answer cannot keep."""
        is_to_wait = re.search(_WISH_TO_WAIT, self._prompt)
        has_polls_left = self._earlier.count(last) < _MOST_POLLS
        may_poll = has_polls_left and self._only_looks(last.name, last.arguments)
        if not (is_to_wait and last.is_unfinished and may_poll):
            return None
        advice = f"It has not finished. Call {last.name} again."
        return Objection("poll", advice, wanted=[last.name])

    def _second_try(self, failed: EarlierCall) -> Objection | None:
        """Object to giving up on an error that has a way round it."""
        name = failed.name
        is_first = [call.result for call in self._earlier].count(failed.result) == 1
        may_call_again = is_first and self._only_looks(name, failed.arguments)
        if failed.has_passing_fault:
            advice = f"That fault may have passed. Call {name} again."
            return Objection("retry", advice, wanted=[name]) if may_call_again else None
        if self._look_ups and not self._leads.had_fitting_value(name, failed.arguments):
            advice = f"That may have been the wrong tool for this value.{_untried(self._look_ups)}"
            return Objection("mix_up", advice, wanted=[lead.tool for lead in self._look_ups])
        if may_call_again and failed.arguments and not failed.found_nothing:
            advice = f"Call {name} again, with its arguments corrected as the error says."
            return Objection("correction", advice, wanted=[name])
        return None

    def _missing_look_up(self) -> Objection | None:
        if not self._missing:
            return None
        advice = f"Do not answer from a guess.{_untried(self._missing)}"
        return Objection("look_up", advice, wanted=[lead.tool for lead in self._missing])

    def _repeat(self, call: Json) -> Objection | None:
        repeats = fruitless_repeats(call, self._earlier, self._is_safe)
        if not repeats:
            return None
        last = repeats[-1]
        if last.has_passing_fault and len(repeats) <= _MOST_RETRIES:
            return None
        if last.is_unfinished and len(repeats) < _MOST_POLLS:
            return None
        insists = _gist(call) in self._questioned
        ruled_out = call["name"] if insists else ""
        result = one_line(last.result, _LONGEST_QUOTE)
        if last.has_failed:
            way_on = _untried(self._look_ups) or " Try another way, or tell the user."
            advice = f"Not run: this same call has failed with: {result}\n{way_on.strip()}"
            return Objection("repeat", advice, ruled_out)
        if insists and self._needless_calls() < self._most_needless_calls():
            return None  # a die or a sensor may give something new
        way_on = _untried(self._missing) or " If you have all that was asked for, answer now."
        advice = f"Not run: you have made this call, and it gave: {result}\n{way_on.strip()}"
        return Objection("repeat", advice, ruled_out)

    def _dead_end(self, call: Json) -> Objection | None:
        """Object to yet another variation of a look-up that keeps finding nothing."""
        name = call["name"]
        misses = [x for x in self._earlier[-_MOST_MISSES:] if x.name == name and x.found_nothing]
        if len(misses) < _MOST_MISSES or not self._unknown_parameters(call):
            return None
        way_on = _untried(self._look_ups) or " Try another way, or tell the user."
        return Objection("dead_end", f"Not run: {name} keeps finding nothing.{way_on}", name)

    def _most_needless_calls(self) -> int:
        """Allow more where the prompt has a count, as in "go five steps"."""
        told = KnownValues(self._prompt, [])
        counts = (n for n in range(_MOST_POLLS) if told.holds(ArgumentValue("", n, "number", True)))
        return max([_MOST_NEEDLESS_CALLS, *counts])

    def _needless_calls(self) -> int:
        """Count the calls that only gave the same again, other than polls and retries."""
        settled = [call for call in self._earlier if not (call.is_unfinished or call.has_failed)]
        return sum(call in settled[:index] for index, call in enumerate(settled))

    def _invention(self, call: Json) -> Objection | None:
        name = call["name"]
        invented = self._known.invented(call["input"], self._tools[name]._spec.schema)
        insists = _gist(call) in self._questioned
        value = next((x for x in invented if not self._gets_through(x, call, insists)), None)
        if not value:
            return None
        advice = (
            f"Not run: the {value.parameter} {dump_json(value.value)} appears nowhere in this "
            f"conversation. Do not guess: first get it with another tool.{_untried(self._look_ups)}"
        )
        if value.kind != "id":
            return Objection("invention", f"{advice} If you worked it out, repeat the call.")
        return Objection("invention", advice, name if self._questioned else "")

    def _gets_through(self, value: ArgumentValue, call: Json, insists: bool) -> bool:
        """Say whether a value that appears nowhere may be used. A made-up id is never acted on."""
        creates = _has_verb(call["name"], _CREATING_VERBS)
        if value.kind == "number":
            return insists or self._known.can_derive(value)
        if value.kind == "path":  # a new file's name is the model's to choose
            return insists or creates
        is_harmless = creates or self._is_safe(call["name"], call["input"])
        # A word such as "primary", or a year as an answer, is no record's id.
        has_digit_or_at = re.search(r"[\d@]", str(value.value))
        is_record_id = has_digit_or_at and re.search(ID_PARAMETER, value.parameter)
        has_seen_images = any(images_of(message.content) for message in self._request.messages)
        has_source = has_seen_images or self._known.can_derive(value)
        return insists and (is_harmless or has_source or not is_record_id)

    def _only_looks(self, name: str, arguments: Json) -> bool:
        """Say whether a call may be urged on the model. A safe tool can still be one that acts."""
        acts = _has_verb(name, _CREATING_VERBS + _CHANGING_VERBS)
        return not acts and self._is_safe(name, arguments)

    def _is_safe(self, name: str, arguments: Json) -> bool:
        try:
            tool = self._tools[name]
            return tool.risk(tool._checked(arguments)) == "safe"
        except Exception:  # wrong arguments, or a fault in the tool's own judgement
            return False

    def ends_reply(self, calls: list[Json]) -> bool:
        """Say whether it is no use to write more calls after these."""
        if len(calls) == 1:
            return calls[0]["name"] not in self._tools or bool(self._call_objection(calls[0]))
        return self._is_guess(calls[-1], calls[:-1])

    def first_guess(self, reply: Reply) -> Json | None:
        """Return the first call that may depend on the results of those before it."""
        calls = calls_of(reply)
        later = range(1, len(calls))
        return next((calls[n] for n in later if self._is_guess(calls[n], calls[:n])), None)

    def _is_guess(self, call: Json, before: list[Json]) -> bool:
        name = call["name"]
        if name not in self._tools or _gist(call) in map(_gist, before) or self._repeat(call):
            return True
        follows_another_tool = any(other["name"] != name for other in before)
        if follows_another_tool and not self._is_safe(name, call["input"]):
            return True
        # In "do this, then that", a number used again mostly stands in for a result.
        is_sequence = re.search(_SEQUENCE, self._prompt)
        if is_sequence and any(_numbers_of(call) & _numbers_of(other) for other in before):
            return True
        # Where the first call to this tool has chosen a value freely, its like may do so too.
        first = next((other for other in before if other["name"] == name), None)
        free = self._unknown_parameters(first) if first else set()
        return not self._unknown_parameters(call) <= free

    def _unknown_parameters(self, call: Json) -> set[str]:
        values = argument_values(call["input"], self._tools[call["name"]]._spec.schema)
        return {value.parameter for value in values if not self._known.holds(value)}


def calls_of(reply: Reply) -> list[Json]:
    return [block for block in reply.content if block["type"] == "tool_use"]


def _untried(leads: list[Lead]) -> str:
    named = [f"{x.tool} with {x.parameter} {x.value.text}" for x in leads[:_MOST_LEADS_NAMED]]
    return f" Not tried yet: {'; '.join(named)}." if named else ""


def _has_verb(tool: str, verbs: str) -> bool:
    """Say whether a tool is named after one of these verbs, perhaps behind its server's name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", tool).lower().replace("-", "_").split("_")
    return not set(verbs.split()).isdisjoint(words[:-1] or words)


def _numbers_of(call: Json) -> set[object]:
    return {value.value for value in argument_values(call["input"], {}) if value.kind == "number"}


def _gist(call: Json) -> object:
    return call["name"], call["input"]
