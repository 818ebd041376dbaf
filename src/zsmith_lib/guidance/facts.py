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
from .questions import COUNT, EFFECT, NEED, RECORD, STATE, VALUE, WISH
from .values import SeenValues, is_a_description, unnamed_pick

# Thresholds for the chance that the model gives to an answer, from 0 to 1.
RULED_OUT = 0.2
UNLIKELY = 0.3
LIKELY = 0.5
PROBABLE = 0.7
SURE = 0.8
_SURE_TO_HAVE_FAILED = 0.9  # an action that is wrongly taken to have failed may be repeated
# How many characters a question may quote. Each 200 take a second on two cores.
LONGEST_QUOTE = 400
_LONGEST_WORDS = 1200  # of the user's request
_MOST_NAME_WORDS = 3  # a longer value is a text that the model has written
_ID_PARAMETER = r"(^|_)ids?$|[a-z]I[dD]s?$"  # such as id, ticket_ids or userID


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
    """An action that was sent back to the model and not run, with the objection's doubt."""

    call: Json
    doubt: str
    is_firm: bool
    successes: int  # how many calls had succeeded by then


class SeenResult(Record):
    """The values in a tool's result.

    Args:
        text: What the result says.
        echoed: The call's own arguments, if it may have failed. An error often repeats them, which
            does not make them right.
    """

    text: SeenValues
    echoed: SeenValues


class Facts:
    """The facts at one step of a run.

    Many methods put a question to the model, which takes time. So a rule calls them only once it
    needs the answer.

    Attributes:
        calls: The calls that have ended in this run.
        successes: Those of them whose tool has returned, although maybe with an error in words.
        look_ups: The names of the tools that are safe.
        words: The user's request, short enough to quote. It never holds a tool's result.
    """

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
        typed = [typed_prompt(prompt) for prompt in self._prompts]
        if assignment.is_driven:
            typed.insert(0, request.system)
        self.words = _quotable(*typed)

    def wish(self, *kinds: str, words: str = "") -> float:
        """Return the chance that the user's words have one of these labels, or 0 if unknown."""
        chances = self.judge.chances(WISH, words or self.words)
        return sum(chances.get(kind, 0) for kind in kinds)

    def need_of(self, name: str, words: str = "") -> float:
        """Return the chance that the user's words call for a tool. It is 1 if unknown."""
        chances = self.judge.chances(NEED, words or self.words, self._described(name))
        return chances.get("A", 1)

    def chance_of_several_actions(self, if_unknown: float) -> float:
        """Return the chance that the user asks for more than one action."""
        return self.judge.chances(COUNT, self.words).get("several", if_unknown)

    def is_ordered_elsewhere(self, name: str) -> bool:
        """Say whether the agent's author asks for a tool, or the user has agreed to it before."""
        if name in self.required:
            return True
        if self.wish("question") > LIKELY:
            threshold = SURE
        else:
            threshold = LIKELY
            exchange = self._with_the_last_exchange()
            if self._asks_for(name, exchange, threshold):
                return True
        if self.request.system == SETTINGS["agent.system.prompt"]:
            return False
        return self._asks_for(name, _quotable(self.request.system), threshold)

    def _asks_for(self, name: str, words: str, threshold: float) -> bool:
        """Say whether some words order an action, and call for this tool."""
        if not words:
            return False
        is_order = self.wish("action", "conditional", words=words) > threshold
        return is_order and self.need_of(name, words) > threshold

    def _with_the_last_exchange(self) -> str:
        """Return the previous prompt, its answer and the user's words, since those may be "yes".

        Return "" if there is no such exchange, or if an action has run in it: that has used up
        what the user asked for.
        """
        exchange: list[Message] = []
        for message in self.request.messages:
            if any(message.content is prompt.content for prompt in self._prompts):
                break
            if message.role == "user" and message.text:
                exchange = []
            exchange.append(message)
        if not exchange:
            return ""
        for message in exchange:
            for result in message.blocks("tool_result"):
                if not result["is_error"] and result["name"] not in self.look_ups:
                    return ""
        return _quotable(typed_prompt(exchange[0]), exchange[-1].text, self.words)

    def _described(self, name: str) -> str:
        return one_line(f"{name}: {self.tools[name]._spec.description}", LONGEST_QUOTE // 2)

    def is_final_tool(self, name: str) -> bool:
        return bool(self.required) and name == self.required[-1]

    def is_safe(self, call: Json) -> bool:
        """Say whether a call's tool rates it as safe, with these arguments."""
        try:
            tool = self.tools[call["name"]]
            return tool.risk(tool._checked(call["input"])) == "safe"
        except Exception:  # wrong arguments, or a fault in the tool's own judgement
            return False

    def is_general(self, name: str) -> bool:
        """Say whether a tool rates each call by itself, as a shell does: one job may need many."""
        risk_method = getattr(self.tools[name].risk, "__func__", None)
        return risk_method is not Tool.risk

    def writes(self, name: str) -> bool:
        """Say whether a tool changes anything. Its `safe` is often unset, so the model is asked."""
        chances = self.judge.chances(EFFECT, self._described(name))
        if not chances:
            return not self.tools[name].safe
        return chances["write"] > LIKELY

    def state_of(self, call: EndedCall) -> str:
        """Return how a call went: "ok", "failed", "waiting", or "" if unknown.

        Many tools return their errors and raise none, so the model reads each short result.
        """
        if call.outcome != "success":
            return "failed"
        if len(call.result) > LONGEST_QUOTE:
            return "ok"
        chances = self.judge.chances(STATE, call.tool, one_line(call.result, LONGEST_QUOTE))
        if not chances:
            return ""
        if chances["failed"] > _SURE_TO_HAVE_FAILED:
            return "failed"
        if chances["waiting"] > UNLIKELY:
            return "waiting"
        return "ok"

    def has_failed(self, call: EndedCall) -> bool:
        return self.state_of(call) == "failed"

    def has_looked(self) -> bool:
        """Say whether a look-up has been tried in this run."""
        return any(call.tool in self.look_ups for call in self.calls)

    def has_acted(self) -> bool:
        """Say whether an action has run and worked."""
        if any(call.may_have_acted for call in self.successes):
            return bool(self.actions_done())
        return any(self.writes(call.tool) for call in self.successes)

    def actions_done(self) -> list[EndedCall]:
        """List the calls that have worked, of those tools that are not safe and may write."""
        done = []
        for call in self.successes:
            if call.may_have_acted and not self.has_failed(call):
                chances = self.judge.chances(EFFECT, self._described(call.tool))
                if chances.get("write", 1) > RULED_OUT:
                    done.append(call)
        return done

    def values_of(self, name: str, arguments: Json) -> list[ArgumentValue]:
        """List the values that the model has filled in, except long texts, which are no ids."""
        values = argument_values(arguments, self.tools[name]._spec.schema)
        return [each for each in values if len(str(each.value)) <= LONGEST_QUOTE]

    def unseen_in(self, name: str, arguments: Json) -> list[ArgumentValue]:
        """List the values of a call that come neither from the user nor from a good result."""
        if any(images_of(message.content) for message in self.request.messages):
            return []  # an image may hold any value
        unseen = []
        for argument in self.values_of(name, arguments):
            if not self.is_told(argument.value) and not self._has_worked_with(argument.value):
                unseen.append(argument)
        return unseen

    def guesses_in(self, name: str, arguments: Json) -> list[ArgumentValue]:
        """List the values that have no source, and descriptions that have failed as ids."""
        described = self.described_in(name, arguments)
        failed = [argument for argument in described if self._has_failed_with(argument.value)]
        return self.unseen_in(name, arguments) + failed

    def described_in(self, name: str, arguments: Json) -> list[ArgumentValue]:
        """List the values that stand where an id is wanted, but only describe the thing."""
        described = []
        for argument in self.values_of(name, arguments):
            parameter, value = argument
            if not re.search(_ID_PARAMETER, parameter):
                continue
            if is_a_description(value, self.words) and not self._is_in_a_result(value):
                described.append(argument)
        return described

    def kinds_of(self, name: str, argument: ArgumentValue) -> dict[str, float]:
        """Return the chances that a value is an id, a text and so on, or {} if unknown."""
        parameter, value = argument
        is_long = len(str(value).split()) > _MOST_NAME_WORDS
        if is_long and not re.search(_ID_PARAMETER, parameter):
            return {"id": 0, "text": 1}
        return self.judge.chances(VALUE, name, f"{parameter}={dump_json(value)}")

    def _has_failed_with(self, value: str | float) -> bool:
        """Say whether a call with this value has failed."""
        return any(self.has_failed(call) for call in self._calls_with(value))

    def _has_worked_with(self, value: str | float) -> bool:
        """Say whether a call with this value has worked."""
        return any(not self.has_failed(call) for call in self._calls_with(value))

    def _calls_with(self, value: str | float) -> Iterator[EndedCall]:
        for call in self.calls:
            if any(value == each.value for each in argument_values(call.arguments, {})):
                yield call

    def wrong_pick_in(self, name: str, arguments: Json) -> str:
        """Return a value that was picked from a list where the user means another, or ""."""
        for _, value in self.values_of(name, arguments):
            if SeenValues([self.words]).holds(value):
                continue
            for call in self.successes:
                if call.arguments == arguments:
                    continue
                record = unnamed_pick(value, call.result, self.words)
                if record and self._is_another_record(record):
                    return str(value)
        return ""

    def _is_another_record(self, record: str) -> bool:
        """Say whether the model is sure that the user does not mean this record."""
        chances = self.judge.chances(RECORD, self.words, one_line(record, LONGEST_QUOTE))
        return chances.get("different", 0) > SURE

    def is_told(self, value: str | float) -> bool:
        """Say whether the user or a result has given a value. A mere echo does not count."""
        return self.typed.holds(value) or self._is_in_a_result(value)

    def _is_in_a_result(self, value: str | float) -> bool:
        for result in self.results:
            if result.text.holds(value) and not result.echoed.holds(value):
                return True
        return False

    @functools.cached_property
    def typed(self) -> SeenValues:
        """The system prompt, and all that the user has written."""
        prompts = (message.text for message in self.request.messages if message.role == "user")
        return SeenValues([self.request.system, *prompts])

    @functools.cached_property
    def results(self) -> list[SeenResult]:
        """Each tool result in the conversation, also those of earlier runs."""
        # A short result may be an error in words, and the model is not asked about it here.
        short_results = {call.call_id for call in self.calls if len(call.result) <= LONGEST_QUOTE}
        arguments_by_id: dict[str, Json] = {}
        results = []
        for message in self.request.messages:
            for call in message.blocks("tool_use"):
                arguments_by_id[call["id"]] = call["input"]
            for result in message.blocks("tool_result"):
                call_id = result["tool_use_id"]
                echoed = []
                if result["is_error"] or call_id in short_results:
                    passed = argument_values(arguments_by_id[call_id], {})
                    echoed = [str(argument.value) for argument in passed]
                text = text_of(result["content"])
                results.append(SeenResult(SeenValues([text]), SeenValues(echoed)))
        return results


def _quotable(*texts: str) -> str:
    """Join texts into one line that is short enough for a question to the model.

    Both the start and the end are kept, since a request may stand before or after a pasted text.
    """
    shortened = elide(" ".join(texts), _LONGEST_WORDS, "")
    return " ".join(shortened.split())
