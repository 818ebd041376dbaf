"""Asking a small model for one step, and asking again where that step would go wrong."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ..base.jsondata import Json, dump_json
from ..config.config import Config
from ..core.messages import Message, result_block, text_block, text_of, typed_text
from ..core.model import Constraints, Model, Reply, Request, ask_model
from ..core.scope import RunScope
from ..core.tool import Tool, ToolSpec
from .markup import MarkupScreen, call_markup_start, tool_in_markup
from .repeats import calls_since_the_prompt
from .review import Objection, StepReview, calls_of
from .shortlist import ToolShortlist, touches_a_tool

_MOST_OBJECTIONS = 4  # in one step
_NO_PARAMETERS = {"type": "object", "properties": {}}
_WORKING_METHOD = (
    "Work step by step, with one tool after another. Use only ids and values that the user or a "
    "tool has given you: if you lack one, first call the tool that finds it. Never ask the user "
    "for what a tool can find. If no tool is needed, answer from your own knowledge."
)
_ANSWER_PURPOSE = (
    "Write your reply to the user. Use it once every part of the request is done, "
    "or if no other tool is needed."
)
_GIVE_UP = "Stop here. Say what you have done, and what you could not do."


def is_guided(model: Model, config: Config) -> bool:
    """Say whether a model is treated as small: as `agent.guidance` says, or if it runs here."""
    return config.flag("agent.guidance", default=model._takes_constraints)


class Guide:
    """Stands between one run's loop and its model.

    A reply that it objects to, and its advice, are an aside: the model sees them for the rest of
    that step, and the history never does. `required` names the tools that the run must call.
    """

    def __init__(
        self,
        tools: Mapping[str, Tool],
        specs: Sequence[ToolSpec],
        required: Sequence[str],
        scope: RunScope,
    ) -> None:
        self._tools = tools
        self._scope = scope
        self._answer_name = _unused_name("answer", tools)
        self._search_name = _unused_name("find_tools", tools)
        self.shortlist = ToolShortlist(specs, self._search_name)
        self._first = [name for name, tool in tools.items() if tool._comes_first]
        self.shortlist.add([*required, *self._first])
        # A model that thinks would think once for the choice, and again for the answer.
        thinks = scope.config.flag("local.thinking")
        self._offers_answer = scope.model._takes_constraints and not (required or thinks)

    def ask(self, request: Request, barred: Collection[str] = ()) -> Reply:
        """Return the next reply. Its stop is "stuck" if the model has found no way on."""
        wanted: Sequence[str] = () if calls_since_the_prompt(request.messages) else self._first
        if self._offers_answer and not wanted and self._needs_no_tool(request):
            return self._answer_without_tools(request)
        review = StepReview(request, self._tools)
        aside: list[Message] = []
        excluded = set(barred)
        for _ in range(_MOST_OBJECTIONS + 1):
            shown = self._shown(request, aside)
            asked = self._constrained(shown, review, excluded, wanted)
            may_answer = not review.reason_to_go_on()
            reply = self._ask_model(asked, is_shown=may_answer)
            objection = self._search(reply)
            if self._chose_to_answer(reply):
                objection = review.objection_to_answering()
                if not objection:
                    reply = self._answer(request, reply)
            objection = objection or review.objection_to(reply)
            if not objection:
                kept = self._without_guesses(reply, review)
                if not may_answer:
                    self._scope.show("text", text_of(kept.content))
                # Signed thinking holds only after the very messages that it was written for.
                return kept._replace(origin="") if aside else kept
            self._scope.emit("guidance", {"rule": objection.rule}, {"text": objection.advice})
            aside += _exchange(reply, objection.advice, len(aside))
            excluded.add(objection.ruled_out)
            wanted = objection.wanted
            self.shortlist.add(wanted)
        return self._give_up(request)

    def _needs_no_tool(self, request: Request) -> bool:
        """Say whether a first prompt is far from every tool, and the model would call none."""
        if not _is_far_from_the_tools(request):
            return False
        with self._scope.muted():
            start = ask_model(self._shown(request)._replace(max_tokens=1), self._scope)
        return text_of(start.content).strip()[:1].isalpha()

    def _shown(self, request: Request, aside: Sequence[Message] = ()) -> Request:
        """Make the request as the model sees it."""
        tools = self.shortlist.offered(request)
        if self._offers_answer:
            parameters = _output_fields(request) or _NO_PARAMETERS
            tools.append(ToolSpec(self._answer_name, _ANSWER_PURPOSE, parameters))
        system = f"{request.system}\n\n{_WORKING_METHOD}".lstrip()
        return request._replace(system=system, messages=[*request.messages, *aside], tools=tools)

    def _constrained(
        self, shown: Request, review: StepReview, excluded: Collection[str], wanted: Sequence[str]
    ) -> Request:
        """Say which tools may be called, with answering as one of them."""
        if shown.tool_choice == "none" or not self._scope.model._takes_constraints:
            return shown
        names = [name for name in wanted or [x.name for x in shown.tools] if name not in excluded]
        if shown.tool_choice == "any" and names != [self._answer_name]:
            names = [name for name in names if name != self._answer_name]
        choice = "any" if wanted or self._offers_answer else shown.tool_choice
        constraints = Constraints(names, review.ends_reply)
        return shown._replace(tool_choice=choice, constraints=constraints)

    def _ask_model(self, request: Request, is_shown: bool = True) -> Reply:
        """Get a reply, and stream only the text that comes before any call markup."""
        scope = self._scope
        screen = MarkupScreen(request)
        screen.is_closed = not is_shown  # an answer would be sent back, so nobody should read it
        scope.progress.screen = screen.passed
        try:
            reply = ask_model(request, scope)
        finally:
            scope.progress.screen = None
        scope.show("text", screen.held)
        return reply

    def _chose_to_answer(self, reply: Reply) -> bool:
        return self._offers_answer and _first_tool(reply) == self._answer_name

    def _answer(self, request: Request, choice: Reply) -> Reply:
        """Get the answer that the model has chosen to give. A typed one is in its choice."""
        call = calls_of(choice)[0]
        if _output_fields(request):
            text = "" if "fault" in call else dump_json(call["input"])
            self._scope.show("text", text)
            return choice._replace(content=[text_block(text)])
        if _is_far_from_the_tools(request):
            return self._answer_without_tools(request)
        shown = self._shown(request)
        reply = self._ask_model(shown._replace(tool_choice="none"))
        text = text_of(reply.content)
        start = call_markup_start(text, shown)
        if start and tool_in_markup(text[start:], shown) not in self._tools:
            return reply._replace(content=[text_block(text[:start])])  # it only signs off
        return reply

    def _answer_without_tools(self, request: Request) -> Reply:
        """Leave the tools out. Beside them, a small model declines what none of them is for."""
        return self._prose(request._replace(tools=[]))

    def _search(self, reply: Reply) -> Objection | None:
        """Answer a call for more tools, which is no step of the run."""
        if not (self.shortlist.is_needed and _first_tool(reply) == self._search_name):
            return None
        found = self.shortlist.search(str(calls_of(reply)[0]["input"].get("query", "")))
        advice = f"You can now call: {', '.join(found)}." if found else "No tool fits that."
        return Objection("search", advice)

    def _without_guesses(self, reply: Reply, review: StepReview) -> Reply:
        guess = review.first_guess(reply)
        if not guess:
            return reply
        if guess["name"] in self._tools:
            text = f"Left for later: {guess['name']} {dump_json(guess['input'])}"
            self._scope.emit("guidance", {"rule": "guess"}, {"text": text})
        end = next(place for place, block in enumerate(reply.content) if block is guess)
        return reply._replace(content=reply.content[:end])

    def _give_up(self, request: Request) -> Reply:
        shown = self._shown(request, [Message("user", [text_block(_GIVE_UP)])])
        reply = self._prose(shown._replace(tool_choice="none", output_schema=None))
        return reply._replace(stop="stuck", origin="")

    def _prose(self, request: Request) -> Reply:
        """Get a reply's text, up to any call markup."""
        reply = self._ask_model(request)
        text = text_of(reply.content)
        return reply._replace(content=[text_block(text[: call_markup_start(text, request)])])


def _is_far_from_the_tools(request: Request) -> bool:
    is_free = len(request.messages) == 1 and request.tool_choice == "auto"
    return is_free and not touches_a_tool(typed_text(request.messages[0].content), request)


def _output_fields(request: Request) -> Json | None:
    """Return the output's schema, if a tool can have it. A model mixes bare JSON up with a call."""
    schema = request.output_schema
    return schema if schema and schema.get("type") == "object" else None


def _first_tool(reply: Reply) -> str:
    return next((call["name"] for call in calls_of(reply)), "")


def _exchange(reply: Reply, advice: str, number: int) -> list[Message]:
    """Make the messages that show a model its first call, and the objection as the result."""
    if not calls_of(reply):
        return [Message("user", [text_block(advice)])]
    call = {**calls_of(reply)[0], "id": f"aside{number:04}"}
    return [Message("assistant", [call]), Message("user", [result_block(call, advice, True)])]


def _unused_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
