"""A wrapper around a small model, which asks again where a step would go wrong."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from ..base.jsondata import Json, dump_json
from ..config.config import Config
from ..core.judging import Judge
from ..core.messages import Message, has_attachments, result_block, text_block, text_of
from ..core.model import Constraints, Model, Reply, Request, ask_of
from ..core.progress import hide_all
from ..core.scope import RunScope
from ..core.tool import ToolSpec
from .actions import CALL_RULES, is_same_call, surely_waits
from .answers import ANSWER_RULES, checked_answer, doubts_of_actions, lacks_an_action
from .facts import LIKELY, SURE, Assignment, Facts, HeldBack
from .markup import MarkupScreen, written_call
from .objection import Objection
from .shortlist import ToolShortlist

_MOST_OBJECTIONS = 4  # in one step
_MOST_URGINGS = 3  # to go on where the model would answer, in one run
_NO_PARAMETERS = {"type": "object", "properties": {}}
_WORKING_METHOD = (
    "Work step by step, with one tool after another. Use only ids and values that the user or a "
    "tool has given you: if you lack one, first call the tool that finds it. Never ask the user "
    "for what a tool can find. If no tool is needed, answer from your own knowledge. "
    "Keep your answer short."
)
_ANSWER_PURPOSE = (
    "Write your reply to the user. Use it once every part of the request is done, "
    "or if no other tool is needed."
)
_NOT_DONE = 'I asked: "{request}" {reason} So tell me briefly that you cannot do it, and why.'
_REMINDER = 'Now give me your short reply to my request: "{request}"'
_GIVE_UP = "Stop here. Say what you have done, and what you could not do."


def is_guided(model: Model, config: Config) -> bool:
    """Say whether a model is treated as small: as `agent.guidance` says, or if it runs here."""
    return config.flag("agent.guidance", default=model.takes_constraints)


class GuidedModel(Model):
    """Guides a model through one run.

    A reply that a rule objects to, and the advice, are an aside: the model sees them for the rest
    of that step, and the history never does.
    """

    reports_attempts = True

    def __init__(self, model: Model, assignment: Assignment, scope: RunScope) -> None:
        tools = assignment.tools
        self.name = model.name
        self._model = model
        self._assignment = assignment
        self._scope = scope
        self._judge = Judge(scope.model, scope)
        self._first = [name for name, tool in tools.items() if tool._comes_first]
        self._shortlist = ToolShortlist(tools, _unused_name("find_tools", tools))
        self._shortlist.add([*assignment.required, *self._first])
        # A model that thinks would think once for the choice, and again for the answer.
        can_choose = model.takes_constraints and not scope.config.flag("local.thinking")
        may_answer = can_choose and not assignment.required
        self._answer_tool = _unused_name("answer", tools) if may_answer else ""
        self._held_back: list[HeldBack] = []
        self._urgings = 0
        self._spent_rules: set[str] = set()
        self._has_shown_text = False  # of the last reply

    def shown(self, request: Request, aside: Sequence[Message] = ()) -> Request:
        """Make a request as the model sees it."""
        tools = self._shortlist.offered(request)
        if self._answer_tool:
            parameters = _output_fields(request) or _NO_PARAMETERS
            tools.append(ToolSpec(self._answer_tool, _ANSWER_PURPOSE, parameters))
        system = f"{request.system}\n\n{_WORKING_METHOD}".lstrip()
        return request._replace(system=system, messages=[*request.messages, *aside], tools=tools)

    def complete(self, request: Request, scope: RunScope) -> Reply:
        """Return the next reply. Its stop is "stuck" if the model has found no way on."""
        facts = Facts(request, self._assignment, scope.calls.so_far, self._held_back, self._judge)
        reply = self._sound_reply(facts)
        if any(call["name"] in facts.required[-1:] for call in _calls_of(reply)):
            scope.doubts += doubts_of_actions(facts)  # the final tool stands for the answer
        if self._has_shown_text:
            return reply
        if _calls_of(reply) and text_of(reply.content) and lacks_an_action(facts):
            reply = reply._replace(content=_calls_of(reply), origin="")  # it may claim too much
        scope.show("text", text_of(reply.content))
        return reply

    def _sound_reply(self, facts: Facts) -> Reply:
        """Ask until no rule objects. Each try must follow the objection to the one before."""
        barred: set[str] = set()
        aside: list[Message] = []
        has_material = facts.calls or has_attachments(self._assignment.prompts)
        objection = Objection("", wanted=() if has_material else self._first)
        for _ in range(_MOST_OBJECTIONS + 1):
            barred |= {*objection.barred, *self._futile_tools(facts)}
            shown = self.shown(facts.request, aside)
            asked = self._constrained(shown, facts, barred, objection.wanted)
            reply = self._ask(asked, is_shown=self._would_take_prose(asked, facts, aside))
            if aside:  # signed thinking holds only after the very messages that it was written for
                reply = reply._replace(origin="")
            call = next(iter(_calls_of(reply)), None)
            if reply.stop == "max_tokens" and not call:
                return self._checked(facts, reply)
            if reply.stop != "end_turn" and not (call and reply.stop == "pause"):
                return reply

            if call and not objection.is_followed_by(call):
                return self._checked(facts, self._written_answer(facts))
            if call and call["name"] != self._answer_tool:
                verdict = self._verdict_on_calls(facts, reply)
            else:
                verdict = self._verdict_on_answering(facts, reply, aside, barred)
            if isinstance(verdict, Reply):
                return verdict
            objection = verdict
            self._report(objection, call)
            if objection.is_once:
                self._spent_rules.add(objection.rule)
            aside += _exchange(call, objection.advice, len(aside))
        return self._give_up(facts)

    def _verdict_on_calls(self, facts: Facts, reply: Reply) -> Reply | Objection:
        call = _calls_of(reply)[0]
        objection = self._objection_to(facts, call, [])
        if not objection:
            return self._up_to_an_objection(reply, facts)
        if self._insists(call, objection):
            return Reply([call], usage=reply.usage, doubts=[objection.doubt])
        if objection.doubt:
            held = HeldBack(call, objection.doubt, objection.is_firm, len(facts.successes))
            self._held_back.append(held)
        return objection

    def _verdict_on_answering(
        self, facts: Facts, reply: Reply, aside: Sequence[Message], barred: Collection[str]
    ) -> Reply | Objection:
        objection = self._reason_to_go_on(facts, aside)
        if not objection:
            reply = self._answer(facts, reply)
            objection = self._objection_to_markup(facts, reply, barred)
        if not objection:
            return self._checked(facts, reply)
        self._urgings += 1
        return objection

    def _insists(self, call: Json, objection: Objection) -> bool:
        """Say whether an action has gone back to the model before, for this very reason."""
        if objection.is_firm and self._model.takes_constraints:
            return False
        same = (each for each in self._held_back if is_same_call(call, each.call))
        return any(each.doubt == objection.doubt for each in same)

    def _futile_tools(self, facts: Facts) -> set[str]:
        """Name the tools that a rule would turn down anyway, which saves writing their calls."""
        done = {call.tool for call in facts.successes}
        barred = set() if done.issuperset(facts.required[:-1]) else {facts.required[-1]}
        for held in self._held_back:
            if held.is_firm and held.successes == len(facts.successes):
                barred.add(held.call["name"])
        if self._held_back and facts.wish("question") > SURE:
            offered = {spec.name for spec in self._shortlist.offered(facts.request)}
            unsafe = offered & facts.tools.keys() - {*facts.look_ups, *facts.required}
            particular = (name for name in sorted(unsafe) if not facts.is_general(name))
            barred.update(filter(facts.writes, particular))
        return barred

    def _constrained(
        self, shown: Request, facts: Facts, barred: Collection[str], wanted: Sequence[str]
    ) -> Request:
        """Say which tools may be called, with answering as one of them."""
        if shown.tool_choice == "none" or not self._model.takes_constraints:
            return shown
        names = [spec.name for spec in shown.tools if spec.name not in barred]
        if not names:
            return shown._replace(tool_choice="none")
        if shown.tool_choice == "any" and not barred:
            names = [name for name in names if name != self._answer_tool]
        wanted = [name for name in names if name in wanted]
        must_call = wanted or self._answer_tool or facts.required
        return shown._replace(
            tool_choice="any" if must_call else shown.tool_choice,
            constraints=Constraints(wanted or names, functools.partial(_is_last_of_use, facts)),
        )

    def _would_take_prose(self, asked: Request, facts: Facts, aside: Sequence[Message]) -> bool:
        """Say whether an answer would stand as it is written. If not, nobody should read it yet."""
        if asked.constraints and asked.tool_choice == "any":
            return False
        can_act = len(facts.look_ups) < len(facts.tools)
        if can_act and not any(call.may_have_acted for call in facts.successes):
            return False  # the text may report a call that follows it, and is then turned down
        return not (self._reason_to_go_on(facts, aside) or lacks_an_action(facts))

    def _ask(self, request: Request, is_shown: bool) -> Reply:
        """Get a reply. If it `is_shown`, its text is streamed up to any call markup."""
        screen = MarkupScreen(request)
        with self._scope.reply.behind(screen.passed if is_shown else hide_all):
            reply = ask_of(self._model, request, self._scope)
        self._scope.show("text", screen.held)
        self._has_shown_text = is_shown
        if reply.stop == "max_tokens" and len(_calls_of(reply)) > 1:  # it went round in a circle
            return reply._replace(content=_calls_of(reply)[:1], stop="end_turn", origin="")
        return reply

    def _objection_to(self, facts: Facts, call: Json, before: list[Json]) -> Objection | None:
        if self._shortlist.is_search(call):
            return Objection(self._shortlist.search(call), rule="search")
        if call["name"] not in facts.tools or "fault" in call:  # the loop reports these
            return None
        for name, (rule, is_for_actions) in CALL_RULES.items():
            if name in self._spent_rules or (is_for_actions and facts.is_safe(call)):
                continue
            if objection := rule(facts, call, before):
                return objection._replace(rule=name)
        return None

    def _up_to_an_objection(self, reply: Reply, facts: Facts) -> Reply:
        """End a reply before the first of its later calls that cannot run yet."""
        calls = _calls_of(reply)
        for place, call in enumerate(calls[1:], 1):
            before = [each for each in calls[:place] if each["name"] in facts.tools]
            objection = self._objection_to(facts, call, before)
            if objection:
                self._report(objection, call)
            if objection or call["name"] not in facts.tools:
                end = next(index for index, block in enumerate(reply.content) if block is call)
                return reply._replace(content=reply.content[:end])
        return reply

    def _reason_to_go_on(self, facts: Facts, aside: Sequence[Message]) -> Objection | None:
        has_just_looked = facts.calls and facts.calls[-1].tool in facts.look_ups
        was_denied = any(call.outcome == "denied" for call in facts.calls)
        may_urge = self._urgings < _MOST_URGINGS and facts.request.tool_choice != "none"
        if has_just_looked and may_urge and not (was_denied or aside):
            for name, rule in ANSWER_RULES.items():
                if name not in self._spent_rules and (objection := rule(facts)):
                    return objection._replace(rule=name)
        return None

    def _objection_to_markup(
        self, facts: Facts, reply: Reply, barred: Collection[str]
    ) -> Objection | None:
        found = written_call(text_of(reply.content), self.shown(facts.request))
        is_settled = self._answer_tool and (barred or self._held_back)
        if not found or found.tool not in facts.tools or is_settled:
            return None
        advice = "A call written into your text does not run. Make a tool call, or leave it out."
        return Objection(advice, wanted=[found.tool], rule="markup")

    def _answer(self, facts: Facts, choice: Reply) -> Reply:
        """Get the answer that the model has chosen to give. A typed one is in its choice."""
        request = facts.request
        if not _calls_of(choice):
            return choice
        if _output_fields(request):
            call = _calls_of(choice)[0]
            text = "" if "fault" in call else dump_json(call["input"])
            return choice._replace(content=[text_block(text)])
        return self._written_answer(facts)

    def _written_answer(self, facts: Facts) -> Reply:
        request = facts.request
        lacks_action = lacks_an_action(facts)
        if len(request.messages) == 1 and facts.wish("general") > LIKELY:
            # Beside its tools, a small model declines what none of them is for.
            return self._ask(request._replace(tools=[], tool_choice="auto"), not lacks_action)
        aside = []
        has_tried = any(call.may_have_acted for call in facts.calls)
        if self._held_back and not has_tried and facts.wish("question") < LIKELY:
            note = _NOT_DONE.format(reason=self._held_back[-1].doubt, request=facts.words)
            aside.append(Message("user", [text_block(note)]))
        elif len(facts.calls) > 1 and not request.output_schema:
            # Some models get results as the user's turns, and forget which one was the request.
            aside.append(Message("user", [text_block(_REMINDER.format(request=facts.words))]))
        return self._ask(self.shown(request, aside)._replace(tool_choice="none"), not lacks_action)

    def _checked(self, facts: Facts, reply: Reply) -> Reply:
        text = text_of(reply.content)
        if found := written_call(text, self.shown(facts.request)):
            reply = reply._replace(content=[text_block(text[: found.start])])
        return checked_answer(facts, reply)

    def _give_up(self, facts: Facts) -> Reply:
        shown = self.shown(facts.request, [Message("user", [text_block(_GIVE_UP)])])
        reply = self._ask(shown._replace(tool_choice="none", output_schema=None), is_shown=False)
        prose = reply._replace(content=[text_block(text_of(reply.content))])
        return self._checked(facts, prose)._replace(stop="stuck", origin="")

    def _report(self, objection: Objection, call: Json | None) -> None:
        named = {"tool": call["name"], "arguments": call["input"]} if call else {}
        self._scope.emit("guidance", {"rule": objection.rule}, {"text": objection.advice, **named})


def _is_last_of_use(facts: Facts, calls: list[Json]) -> bool:
    """Say whether no later call of a reply could run. The model is busy, so it is not asked."""
    *before, call = calls
    if call["name"] not in facts.tools or any(is_same_call(call, other) for other in before):
        return True
    if facts.tools[call["name"]]._comes_first and not facts.calls:
        return True  # no other tool is allowed yet, so it would go on with this one at random
    return surely_waits(facts, call, before)


def _output_fields(request: Request) -> Json | None:
    """Return the output's schema, if a tool can have it. A model mixes bare JSON up with a call."""
    schema = request.output_schema
    return schema if schema and schema.get("type") == "object" else None


def _calls_of(reply: Reply) -> list[Json]:
    return [block for block in reply.content if block["type"] == "tool_use"]


def _exchange(call: Json | None, advice: str, number: int) -> list[Message]:
    """Make the messages that show a model its call, and the advice as the result."""
    if not call:
        return [Message("user", [text_block(advice)])]
    call = {**call, "id": f"aside{number:04}"}
    return [Message("assistant", [call]), Message("user", [result_block(call, advice, True)])]


def _unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
