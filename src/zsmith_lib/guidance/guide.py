"""Asking a small model for one step, and asking again where that step would go wrong."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence

from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..base.text import one_line
from ..core.messages import Message, result_block, text_block, text_of
from ..core.model import Constraints, Reply, Request, ask_model
from ..core.scope import RunScope
from ..core.tool import Tool, ToolSpec
from .grounding import KnownValues, argument_values
from .markup import call_markup_start
from .repeats import calls_since_the_prompt, fruitless_repeats
from .shortlist import ToolShortlist

X = os.environ.get
_MOST_OBJECTIONS = 4  # in one step
_MOST_RETRIES = 3  # of a call with a passing fault
_MOST_POLLS = 30
_MOST_REPEATS = 3
_NO_PARAMETERS = {"type": "object", "properties": {}}
_ANSWER_PURPOSE = (
    "Write your reply to the user. Use it once every part of the request is done, "
    "or if no other tool is needed."
)


class Objection(Record):
    """Why a reply is not taken, and what the model is told instead."""

    rule: str
    advice: str
    ruled_out: str = ""  # a tool that the next try cannot call
    needs_call: bool = False


class Guide:
    """Stands between one run's loop and its model."""

    def __init__(self, tools: Mapping[str, Tool], specs: Sequence[ToolSpec], scope: RunScope) -> None:
        self._tools = tools
        self._scope = scope
        self._answer_name = _unused_name(X("ZN", "answer"), tools)
        self._search_name = _unused_name("find_tools", tools)
        self.shortlist = ToolShortlist(specs, self._search_name)
        self.offers_choice = scope.model._takes_constraints and X("ZC", "1") == "1"

    def ask(self, request: Request, barred: Collection[str] = ()) -> Reply:
        """Return the next reply. Its stop is "stuck" if the model found no way on."""
        if not request.tools:
            return ask_model(request, self._scope)
        review = StepReview(request, self._tools, self._answer_name)
        aside: list[Message] = []
        objection = None
        for _ in range(_MOST_OBJECTIONS + 1):
            reply = self._attempt(request, aside, review, objection, barred)
            objection = self._search(reply) or review.objection_to(reply)
            if not objection:
                kept = review.without_guesses(reply)
                if kept is not reply:
                    self._scope.emit("guidance", {"rule": "guess"}, {"text": dump_json(_gist(_calls_of(reply)[len(_calls_of(kept))]))})
                return kept
            self._scope.emit("guidance", {"rule": objection.rule}, {"text": objection.advice})
            aside += _exchange(reply, objection.advice, request)
        stop = Message("user", [text_block("Stop here. Say what you have done, and what you could not do.")])
        reply = self._answer(request._replace(output_schema=None), [stop])
        text = text_of(reply.content)
        return reply._replace(content=[text_block(text[: call_markup_start(text, request)])], stop="stuck")

    def _shown(self, request: Request, aside: list[Message]) -> Request:
        tools = self.shortlist.offered(request)
        if self.offers_choice:
            tools.append(ToolSpec(self._answer_name, _ANSWER_PURPOSE, _NO_PARAMETERS))
        system = "\n\n".join(filter(None, [request.system, X("ZS", "")]))
        return request._replace(system=system, messages=[*request.messages, *aside], tools=tools)

    def _attempt(self, request: Request, aside: list[Message], review: StepReview, objection: Objection | None, barred: Collection[str]) -> Reply:
        shown = self._shown(request, aside)
        if request.tool_choice == "none":
            return ask_model(shown, self._scope)
        needs_call = request.tool_choice == "any" or bool(objection and objection.needs_call)
        excluded = {*barred, objection.ruled_out if objection else ""}
        if needs_call:
            excluded.add(self._answer_name)
        names = [spec.name for spec in shown.tools if spec.name not in excluded]
        lead = ""
        if X("ZT") and not needs_call:
            lead = self._thought(shown, review)
            self._scope.emit("guidance", {"rule": "thought"}, {"text": lead})
        choice = "any" if needs_call or self.offers_choice else "auto"
        constraints = Constraints(names, lead, review.ends_reply)
        reply = ask_model(shown._replace(tool_choice=choice, constraints=constraints), self._scope)
        calls = _calls_of(reply)
        if calls and calls[0]["name"] == self._answer_name:
            return self._answer(request, [])
        return reply

    def _thought(self, shown: Request, review: StepReview) -> str:
        start = X("ZT", "")
        asked = shown._replace(tool_choice="none", output_schema=None, max_tokens=48, constraints=Constraints(lead=start, one_line=True))
        with self._scope.muted():
            return start + text_of(ask_model(asked, self._scope).content).rstrip() + "\n"

    def _answer(self, request: Request, aside: list[Message]) -> Reply:
        return ask_model(self._shown(request, aside)._replace(tool_choice="none"), self._scope)

    def _search(self, reply: Reply) -> Objection | None:
        for call in _calls_of(reply)[:1]:
            if call["name"] == self._search_name and self.shortlist.is_needed:
                found = self.shortlist.search(str(call["input"].get("query", "")))
                advice = f"You can now call: {', '.join(found)}." if found else "No tool fits that."
                return Objection("search", advice)
        return None


class StepReview:
    """Judges the replies to one request."""

    def __init__(self, request: Request, tools: Mapping[str, Tool], answer_name: str) -> None:
        self._request = request
        self._tools = tools
        self._known = KnownValues(request.system, request.messages)
        self._earlier = calls_since_the_prompt(request.messages)
        self._questioned: list[object] = []

    def objection_to(self, reply: Reply) -> Objection | None:
        calls = _calls_of(reply)
        if reply.stop != "end_turn":
            return None
        if not calls:
            return self._markup(reply) or self._gives_up()
        objection = self._call_objection(calls[0])
        if objection:
            self._questioned.append(_gist(calls[0]))
        return objection

    def _call_objection(self, call: Json) -> Objection | None:
        if call["name"] not in self._tools or "fault" in call:
            return None
        return self._repeat(call) or self._invention(call)

    def _markup(self, reply: Reply) -> Objection | None:
        if call_markup_start(text_of(reply.content), self._request) is None:
            return None
        return Objection("markup", "A call written into your text does not run. Make it as a tool call, or answer without it.")

    def _gives_up(self) -> Objection | None:
        if not self._earlier or "gives_up" in self._questioned or self._request.tool_choice == "none":
            return None
        last = self._earlier[-1]
        if last.has_passing_fault and self._earlier.count(last) == 1 and self._is_safe(last.name, last.arguments):
            self._questioned.append("gives_up")
            return Objection("retry", f"That fault may have passed. Call {last.name} again.", needs_call=True)
        return None

    def _repeat(self, call: Json) -> Objection | None:
        repeats = fruitless_repeats(call, self._earlier)
        if not repeats:
            return None
        last = repeats[-1]
        name = call["name"]
        if last.has_passing_fault and len(repeats) <= _MOST_RETRIES:
            return None
        if last.is_unfinished and len(repeats) < _MOST_POLLS:
            return None
        ruled_out = name if _gist(call) in self._questioned else ""
        if last.has_failed:
            advice = f"Not run: this same call has just failed with: {one_line(last.result, 200)}\nChange its arguments, use another tool, or tell the user."
            return Objection("repeat", advice, ruled_out)
        if ruled_out and len(repeats) < _MOST_REPEATS:
            return None
        advice = f"Not run: you have made this call already, and it gave: {one_line(last.result, 200)}\nGo on with the next step."
        return Objection("repeat", advice, ruled_out)

    def _invention(self, call: Json) -> Objection | None:
        name = call["name"]
        invented = self._known.invented(call["input"], self._tools[name]._spec.schema)
        if not invented:
            return None
        value = invented[0]
        times = self._questioned.count(_gist(call))
        has_id = any(each.kind == "id" for each in invented)
        if times >= (2 if has_id else 1):
            return None
        advice = f"Not run: the {value.parameter} {dump_json(value.value)} appears nowhere in this conversation. Do not guess: first get it with another tool."
        if not has_id:
            advice += " If you worked it out yourself, repeat the call."
        return Objection("invention", advice, name if has_id and self._questioned else "")

    def _is_safe(self, name: str, arguments: Json) -> bool:
        try:
            tool = self._tools[name]
            return tool.risk(tool._checked(arguments)) == "safe"
        except Exception:
            return False

    def _is_guess(self, call: Json, before: list[Json]) -> bool:
        """Say whether a call may depend on the results of those before it in its reply."""
        name = call["name"]
        if name not in self._tools or _gist(call) in map(_gist, before) or self._repeat(call):
            return True
        first = next((other for other in before if other["name"] == name), None)
        if any(other["name"] != name for other in before) and not self._is_safe(name, call["input"]):
            return True
        return not self._unknown_parameters(call) <= (self._unknown_parameters(first) if first else set())

    def _unknown_parameters(self, call: Json) -> set[str]:
        values = argument_values(call["input"], self._tools[call["name"]]._spec.schema)
        return {value.parameter for value in values if not self._known.holds(value)}

    def ends_reply(self, calls: list[Json]) -> bool:
        if len(calls) == 1:
            return calls[0]["name"] not in self._tools or bool(self._call_objection(calls[0]))
        return self._is_guess(calls[-1], calls[:-1])

    def without_guesses(self, reply: Reply) -> Reply:
        calls = _calls_of(reply)
        for index, call in enumerate(calls[1:], 1):
            if self._is_guess(call, calls[:index]):
                place = next(i for i, block in enumerate(reply.content) if block is call)
                return reply._replace(content=reply.content[:place])
        return reply


def _gist(call: Json) -> object:
    return call["name"], call["input"]


def _calls_of(reply: Reply) -> list[Json]:
    return [block for block in reply.content if block["type"] == "tool_use"]


def _exchange(reply: Reply, advice: str, request: Request) -> list[Message]:
    calls = _calls_of(reply)[:1]
    if not calls:
        return [Message("user", [text_block(advice)])]
    return [Message("assistant", calls), Message("user", [result_block(calls[0], advice, True)])]


def _unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
