"""What the rules know of a run: what was asked, what has happened, and where values were seen."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence

from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..base.text import elide, one_line
from ..config.settings import SETTINGS
from ..core.judging import Judge
from ..core.messages import Message, images_of, text_of, typed_prompt
from ..core.model import Request
from ..core.progress import EndedCall
from ..core.tool import Tool
from ..schema.free_values import ArgumentValue, argument_values
from .questions import EFFECT, NEED, RECORD, STATE, VALUE, WISH
from .values import SeenValues, is_a_description, unnamed_pick

# Chances.
RULED_OUT = 0.2
UNLIKELY = 0.3
LIKELY = 0.5
PROBABLE = 0.7
SURE = 0.8
_SURE_TO_HAVE_FAILED = 0.9  # an action that is wrongly taken to have failed may be repeated
# In characters, of what a question quotes. Each 200 take a second on two cores.
LONGEST_QUOTE = 400
_LONGEST_WORDS = 1200
_MOST_NAME_WORDS = 3  # a longer value is a text that the model has written
_ID_PARAMETER = r"(^|_)ids?$|[a-z]I[dD]s?$"


class Assignment(Record):
    """What a run has been given.

    Args:
        tools: The agent's tools.
        prompts: The run's prompts, to which steering may add.
        required: The tools that each run must call. The last is the final tool.
        is_driven: Whether the system prompt says what to do, and the prompt only starts that.
    """

    tools: Mapping[str, Tool]
    prompts: Sequence[Message]
    required: Sequence[str]
    is_driven: bool


class HeldBack(Record):
    """An action that has gone back to the model, and why."""

    call: Json
    doubt: str
    is_firm: bool
    successes: int  # how many calls had succeeded by then


class Facts:
    """The facts at one step. The model's judgement is asked for only when a rule needs it."""

    def __init__(
        self,
        request: Request,
        assignment: Assignment,
        calls: list[EndedCall],
        held_back: list[HeldBack],
        judge: Judge,
    ) -> None:
        self.request = request
        self.calls = calls
        self.successes = [call for call in calls if call.outcome == "success"]
        self.held_back = held_back
        self.judge = judge
        self.tools = assignment.tools
        self.required = assignment.required
        self.look_ups = [name for name, tool in self.tools.items() if tool.safe]
        self._prompts = assignment.prompts
        typed = [request.system] if assignment.is_driven else []
        self.words = _quotable(*typed, *map(typed_prompt, self._prompts))  # never a tool's result

    def wish(self, *kinds: str, words: str = "") -> float:
        """Return the chance that the user's words are of these kinds. It is 0 if unknown."""
        chances = self.judge.chances(WISH, words or self.words)
        return sum(chances.get(kind, 0) for kind in kinds)

    def need_of(self, name: str, words: str = "") -> float:
        """Return the chance that the user's words call for a tool. It is 1 if unknown."""
        return self.judge.chances(NEED, words or self.words, self._described(name)).get("A", 1)

    def is_ordered_elsewhere(self, name: str) -> bool:
        """Say whether the agent's author asks for a tool, or the user has agreed to it before."""
        if name in self.required:
            return True
        is_question = self.wish("question") > LIKELY
        sources = [] if is_question else [self._with_the_last_exchange()]
        if self.request.system != SETTINGS["agent.system.prompt"]:
            sources.append(_quotable(self.request.system))
        least = SURE if is_question else LIKELY
        for words in filter(None, sources):
            is_order = self.wish("action", "conditional", words=words) > least
            if is_order and self.need_of(name, words) > least:
                return True
        return False

    def _with_the_last_exchange(self) -> str:
        """Return the user's words after the prompt and the answer before, which "yes" needs.

        An exchange in which an action has run has used its mandate up.
        """
        exchange: list[Message] = []
        for message in self.request.messages:
            if any(message.content is prompt.content for prompt in self._prompts):
                break
            if message.role == "user" and message.text:
                exchange = []
            exchange.append(message)
        results = [result for message in exchange for result in message.blocks("tool_result")]
        has_acted = any(not (each["is_error"] or each["name"] in self.look_ups) for each in results)
        if has_acted or not exchange:
            return ""
        return _quotable(typed_prompt(exchange[0]), exchange[-1].text, self.words)

    def _described(self, name: str) -> str:
        return one_line(f"{name}: {self.tools[name]._spec.description}", LONGEST_QUOTE // 2)

    def is_safe(self, call: Json) -> bool:
        try:
            tool = self.tools[call["name"]]
            return tool.risk(tool._checked(call["input"])) == "safe"
        except Exception:  # wrong arguments, or a fault in the tool's own judgement
            return False

    def is_general(self, name: str) -> bool:
        """Say whether a tool rates each call by itself, as a shell does: one job may need many."""
        return getattr(self.tools[name].risk, "__func__", None) is not Tool.risk

    def writes(self, name: str) -> bool:
        """Say whether a tool changes anything. Its `safe` is often unset, so the model is asked."""
        chances = self.judge.chances(EFFECT, self._described(name))
        return chances["write"] > LIKELY if chances else not self.tools[name].safe

    def state_of(self, call: EndedCall) -> str:
        """Return "ok", "failed", "waiting", or "" if unknown. Many tools return their errors."""
        if call.outcome != "success":
            return "failed"
        if len(call.result) > LONGEST_QUOTE:
            return "ok"
        chances = self.judge.chances(STATE, call.tool, one_line(call.result, LONGEST_QUOTE))
        if chances.get("failed", 0) > _SURE_TO_HAVE_FAILED:
            return "failed"
        if not chances:
            return ""
        return "waiting" if chances["waiting"] > UNLIKELY else "ok"

    def has_acted(self) -> bool:
        """Say whether an action has run and worked."""
        if any(call.may_have_acted for call in self.successes):
            return bool(self.actions_done())
        return any(self.writes(call.tool) for call in self.successes)

    def actions_done(self) -> list[EndedCall]:
        """List the calls that have worked, of those tools that are not safe and may write."""
        done = []
        for call in self.successes:
            if call.may_have_acted and self.state_of(call) != "failed":
                chances = self.judge.chances(EFFECT, self._described(call.tool))
                if chances.get("write", 1) > RULED_OUT:
                    done.append(call)
        return done

    def values_of(self, name: str, arguments: Json) -> list[ArgumentValue]:
        """List the values that the model has filled in. A long text names no thing."""
        values = argument_values(arguments, self.tools[name]._spec.schema)
        return [each for each in values if len(str(each.value)) <= LONGEST_QUOTE]

    def unseen_in(self, name: str, arguments: Json) -> list[ArgumentValue]:
        """List the values of a call that come neither from the user nor from a good result."""
        if any(images_of(message.content) for message in self.request.messages):
            return []  # they may hold anything
        unseen = []
        for argument in self.values_of(name, arguments):
            if not (self.is_told(argument.value) or self._is_confirmed(argument.value)):
                unseen.append(argument)
        return unseen

    def guesses_in(self, name: str, arguments: Json) -> list[ArgumentValue]:
        """List the values that have no source, and descriptions that have failed as ids."""
        described = self.described_in(name, arguments)
        failed = [argument for argument in described if self._has_failed_on(argument.value)]
        return self.unseen_in(name, arguments) + failed

    def described_in(self, name: str, arguments: Json) -> list[ArgumentValue]:
        """List the values that stand where an id is wanted, but only describe the thing."""
        return [
            argument
            for argument in self.values_of(name, arguments)
            if re.search(_ID_PARAMETER, argument.parameter)
            and is_a_description(argument.value, self.words)
            and not self._is_in_a_result(argument.value)
        ]

    def kinds_of(self, name: str, argument: ArgumentValue) -> dict[str, float]:
        """Return how likely a value is an id, a text and so on. It is empty if unknown."""
        parameter, value = argument
        if len(str(value).split()) > _MOST_NAME_WORDS and not re.search(_ID_PARAMETER, parameter):
            return {"id": 0, "text": 1}
        return self.judge.chances(VALUE, name, f"{parameter}={dump_json(value)}")

    def _has_failed_on(self, value: str | float) -> bool:
        return any(self.state_of(call) == "failed" for call in self._calls_with(value))

    def _calls_with(self, value: str | float) -> Iterator[EndedCall]:
        for call in self.calls:
            if any(value == each.value for each in argument_values(call.arguments, {})):
                yield call

    def has_looked(self) -> bool:
        return any(call.tool in self.look_ups for call in self.calls)

    def _is_confirmed(self, value: str | float) -> bool:
        """Say whether a call with this value has worked."""
        return any(self.state_of(call) != "failed" for call in self._calls_with(value))

    def wrong_pick_in(self, name: str, arguments: Json) -> str:
        """Return a value that was picked from a list, where the user means another. Else ""."""
        for _, value in self.values_of(name, arguments):
            if SeenValues([self.words]).holds(value):
                continue
            sources = (call.result for call in self.successes if call.arguments != arguments)
            for record in filter(None, (unnamed_pick(value, each, self.words) for each in sources)):
                chances = self.judge.chances(RECORD, self.words, one_line(record, LONGEST_QUOTE))
                if chances.get("different", 0) > SURE:
                    return str(value)
        return ""

    def is_told(self, value: str | float) -> bool:
        """Say whether the user or a result has given a value. One that is only echoed is not."""
        return self.typed.holds(value) or self._is_in_a_result(value)

    def _is_in_a_result(self, value: str | float) -> bool:
        return any(text.holds(value) and not echo.holds(value) for text, echo in self.results)

    @functools.cached_property
    def typed(self) -> SeenValues:
        """The system prompt, and all that the user has written."""
        prompts = (message.text for message in self.request.messages if message.role == "user")
        return SeenValues([self.request.system, *prompts])

    @functools.cached_property
    def results(self) -> list[tuple[SeenValues, SeenValues]]:
        """Each result, with the arguments that it may quote from a failed guess."""
        results = []
        calls: dict[str, Json] = {}
        unjudged = {call.call_id for call in self.calls if len(call.result) <= LONGEST_QUOTE}
        for message in self.request.messages:
            calls.update((call["id"], call["input"]) for call in message.blocks("tool_use"))
            for result in message.blocks("tool_result"):
                may_have_failed = result["is_error"] or result["tool_use_id"] in unjudged
                passed = (
                    argument_values(calls[result["tool_use_id"]], {}) if may_have_failed else ()
                )
                echo = SeenValues(str(argument.value) for argument in passed)
                results.append((SeenValues([text_of(result["content"])]), echo))
        return results


def _quotable(*texts: str) -> str:
    """Keep the start and the end, since a request may stand before or after a pasted text."""
    return " ".join(elide(" ".join(texts), _LONGEST_WORDS, "").split())
