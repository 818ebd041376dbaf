"""A wrapper around a small model, which asks again where a step would go wrong."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..base.jsondata import Json, dump_json
from ..config.config import Config
from ..core.judging import Judge
from ..core.messages import Message, has_attachments, result_block, text_block, text_of
from ..core.model import Model, Reply, Request, ask_of
from ..core.progress import hide_all
from ..core.scope import RunScope
from ..core.tool import ToolSpec
from .actions import CALL_RULES
from .answers import ANSWER_RULES
from .constraints import constrained_request, futile_tools
from .doubts import checked_answer, doubts_of_actions, lacks_an_action
from .facts import LIKELY, Assignment, Facts, HeldBack
from .markup import MarkupScreen, written_call
from .objection import Objection
from .repeats import is_same_call
from .shortlist import ToolShortlist

_MOST_OBJECTIONS = 4  # in one step
_MOST_URGINGS = 3  # how often in one run a model that would answer is told to go on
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
        self._opening_tools = [name for name, tool in tools.items() if tool._comes_first]
        self._shortlist = ToolShortlist(tools, _unused_name("find_tools", tools))
        self._shortlist.add([*assignment.required, *self._opening_tools])
        # Under a grammar, answering is one more tool to choose. But a model that thinks would
        # think once for the choice, and again for the answer.
        can_choose = model.takes_constraints and not scope.config.flag("local.thinking")
        may_answer = can_choose and not assignment.required
        self._answer_tool = _unused_name("answer", tools) if may_answer else ""
        self._held_back: list[HeldBack] = []
        self._urgings = 0
        self._spent_rules: set[str] = set()  # those that object only once, and have done so
        self._has_shown_text = False  # of the last reply

    def shown(self, request: Request, aside: Sequence[Message] = ()) -> Request:
        """Return a request as the model sees it, with the shortlist of tools and the aside."""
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
        calls = _calls_of(reply)
        if any(facts.is_final_tool(call["name"]) for call in calls):
            scope.doubts += doubts_of_actions(facts)  # the final tool stands for the answer
        if self._has_shown_text:
            return reply
        has_text_beside_calls = calls and text_of(reply.content)
        if has_text_beside_calls and lacks_an_action(facts):  # the text may claim too much
            reply = reply._replace(content=calls, origin="")
        scope.show("text", text_of(reply.content))
        return reply

    def _sound_reply(self, facts: Facts) -> Reply:
        """Ask until no rule objects. Each try must follow the objection to the one before."""
        barred: set[str] = set()
        aside: list[Message] = []
        objection = Objection("")
        if not facts.calls and not has_attachments(self._assignment.prompts):
            objection = Objection("", wanted=self._opening_tools)  # it has nothing to go on yet

        for _ in range(_MOST_OBJECTIONS + 1):
            barred.update(objection.barred, futile_tools(facts, self._shortlist))
            reply = self._next_try(facts, aside, barred, objection.wanted)
            verdict = self._verdict_on(facts, reply, objection, aside, barred)
            if isinstance(verdict, Reply):
                return verdict
            objection = verdict
            call = _first_call_of(reply)
            self._report(objection, call)
            if objection.is_once:
                self._spent_rules.add(objection.rule)
            aside += _advice_messages(call, objection.advice, len(aside))
        return self._give_up(facts)

    def _next_try(
        self, facts: Facts, aside: Sequence[Message], barred: Collection[str], wanted: Sequence[str]
    ) -> Reply:
        """Ask the model once, with the aside so far."""
        request = self.shown(facts.request, aside)
        if self._model.takes_constraints and request.tool_choice != "none":
            request = constrained_request(request, facts, barred, wanted, self._answer_tool)
        reply = self._ask(request, is_shown=self._would_take_prose(request, facts, aside))
        if aside:  # signed thinking holds only after the very messages that it was written for
            reply = reply._replace(origin="")
        return reply

    def _verdict_on(
        self,
        facts: Facts,
        reply: Reply,
        last_objection: Objection,
        aside: Sequence[Message],
        barred: Collection[str],
    ) -> Reply | Objection:
        """Return the reply that the run goes on with, or the objection that sends it back."""
        call = _first_call_of(reply)
        if not call:
            if reply.stop == "end_turn":
                return self._verdict_on_answering(facts, reply, aside, barred)
            if reply.stop == "max_tokens":
                return self._checked(facts, reply)
            return reply
        if reply.stop not in ("end_turn", "pause"):
            return reply
        if not last_objection.is_followed_by(call):
            return self._checked(facts, self._written_answer(facts))
        if call["name"] == self._answer_tool:
            return self._verdict_on_answering(facts, reply, aside, barred)
        return self._verdict_on_calls(facts, reply)

    def _verdict_on_calls(self, facts: Facts, reply: Reply) -> Reply | Objection:
        """Judge a reply by its first call. If the model insists on that, the user decides."""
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
        """Return the checked answer, or an objection to answering now."""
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
        doubts = [held.doubt for held in self._held_back if is_same_call(call, held.call)]
        return objection.doubt in doubts

    def _would_take_prose(self, asked: Request, facts: Facts, aside: Sequence[Message]) -> bool:
        """Say whether an answer would stand as it is written. If not, nobody should read it yet."""
        if asked.constraints and asked.tool_choice == "any":
            return False
        can_act = len(facts.look_ups) < len(facts.tools)
        if can_act and not any(call.may_have_acted for call in facts.successes):
            return False  # the text may report a call that follows it, and is then turned down
        if self._reason_to_go_on(facts, aside):
            return False
        return not lacks_an_action(facts)

    def _ask(self, request: Request, is_shown: bool) -> Reply:
        """Get a reply. If it `is_shown`, its text is streamed up to any call markup."""
        screen = MarkupScreen(request)
        text_filter = screen.passed if is_shown else hide_all
        with self._scope.reply.behind(text_filter):
            reply = ask_of(self._model, request, self._scope)
        self._scope.show("text", screen.held)
        self._has_shown_text = is_shown
        calls = _calls_of(reply)
        if reply.stop == "max_tokens" and len(calls) > 1:  # it went round in a circle
            return reply._replace(content=[calls[0]], stop="end_turn", origin="")
        return reply

    def _objection_to(self, facts: Facts, call: Json, before: list[Json]) -> Objection | None:
        """Return the first objection to a call. A search for tools is answered by one, too."""
        if self._shortlist.is_search(call):
            return Objection(self._shortlist.search(call), rule="search")
        if call["name"] not in facts.tools or "fault" in call:  # the loop reports these
            return None
        for name, rule in CALL_RULES.items():
            if name in self._spent_rules:
                continue
            if rule.is_for_actions and facts.is_safe(call):
                continue
            if objection := rule.judge(facts, call, before):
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
        """Return the first objection of the rules against answering now, if there is one."""
        if aside or not self._may_urge(facts):
            return None
        for name, rule in ANSWER_RULES.items():
            if name in self._spent_rules:
                continue
            if objection := rule(facts):
                return objection._replace(rule=name)
        return None

    def _may_urge(self, facts: Facts) -> bool:
        """Say whether a model that wants to answer may be sent back to its tools."""
        if self._urgings >= _MOST_URGINGS or facts.request.tool_choice == "none":
            return False
        if any(call.outcome == "denied" for call in facts.calls):
            return False
        return bool(facts.calls) and facts.calls[-1].tool in facts.look_ups

    def _objection_to_markup(
        self, facts: Facts, reply: Reply, barred: Collection[str]
    ) -> Objection | None:
        """Object to an answer that has a call written into its text."""
        found = written_call(text_of(reply.content), self.shown(facts.request))
        if not found or found.tool not in facts.tools:
            return None
        was_turned_down = barred or self._held_back
        if self._answer_tool and was_turned_down:  # it has since chosen to answer
            return None
        advice = "A call written into your text does not run. Make a tool call, or leave it out."
        return Objection(advice, wanted=[found.tool], rule="markup")

    def _answer(self, facts: Facts, choice: Reply) -> Reply:
        """Get the answer, once the model has chosen to give one in prose or by the answer tool."""
        call = _first_call_of(choice)
        if not call:
            return choice
        if not _output_fields(facts.request):
            return self._written_answer(facts)
        # A typed answer is the arguments of that call.
        text = "" if "fault" in call else dump_json(call["input"])
        return choice._replace(content=[text_block(text)])

    def _written_answer(self, facts: Facts) -> Reply:
        """Ask for the answer in prose, with no calls allowed."""
        request = facts.request
        is_shown = not lacks_an_action(facts)
        if len(request.messages) == 1 and facts.wish("general") > LIKELY:
            # Beside its tools, a small model declines what none of them is for.
            return self._ask(request._replace(tools=[], tool_choice="auto"), is_shown)
        aside = []
        if note := _note_before_answering(facts):
            aside.append(Message("user", [text_block(note)]))
        return self._ask(self.shown(request, aside)._replace(tool_choice="none"), is_shown)

    def _checked(self, facts: Facts, reply: Reply) -> Reply:
        """Cut an answer off before any call in its text, and add its doubts."""
        text = text_of(reply.content)
        if found := written_call(text, self.shown(facts.request)):
            reply = reply._replace(content=[text_block(text[: found.start])])
        return checked_answer(facts, reply)

    def _give_up(self, facts: Facts) -> Reply:
        """Have the model say how far it has got, and end the run as "stuck"."""
        shown = self.shown(facts.request, [Message("user", [text_block(_GIVE_UP)])])
        reply = self._ask(shown._replace(tool_choice="none", output_schema=None), is_shown=False)
        prose = reply._replace(content=[text_block(text_of(reply.content))])
        return self._checked(facts, prose)._replace(stop="stuck", origin="")

    def _report(self, objection: Objection, call: Json | None) -> None:
        content = {"text": objection.advice}
        if call:
            content["tool"] = call["name"]
            content["arguments"] = call["input"]
        self._scope.emit("guidance", {"rule": objection.rule}, content)


def _note_before_answering(facts: Facts) -> str:
    """Return what a model must be reminded of before it answers, or ""."""
    has_tried_an_action = any(call.may_have_acted for call in facts.calls)
    all_were_held_back = facts.held_back and not has_tried_an_action
    if all_were_held_back and facts.wish("question") < LIKELY:
        return _NOT_DONE.format(reason=facts.held_back[-1].doubt, request=facts.words)
    if len(facts.calls) > 1 and not facts.request.output_schema:
        # Some models get results as the user's turns, and forget which one was the request.
        return _REMINDER.format(request=facts.words)
    return ""


def _output_fields(request: Request) -> Json | None:
    """Return the output's schema if it is an object's, and so can be the answer tool's parameters.

    Asked for bare JSON instead, a model mixes that up with a call.
    """
    schema = request.output_schema
    if schema and schema.get("type") == "object":
        return schema
    return None


def _calls_of(reply: Reply) -> list[Json]:
    return [block for block in reply.content if block["type"] == "tool_use"]


def _first_call_of(reply: Reply) -> Json | None:
    calls = _calls_of(reply)
    return calls[0] if calls else None


def _advice_messages(call: Json | None, advice: str, number: int) -> list[Message]:
    """Make the messages that show a model its call, and the advice as the result."""
    if not call:
        return [Message("user", [text_block(advice)])]
    call = {**call, "id": f"aside{number:04}"}
    result = result_block(call, advice, is_error=True)
    return [Message("assistant", [call]), Message("user", [result])]


def _unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
