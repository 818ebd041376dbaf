"""A model's chat format: its template, and what trying that out has shown."""

from __future__ import annotations

import contextlib
import re

from ....base.jsondata import Json
from ....base.records import Record
from ....core.messages import Message, call_block, result_block, text_block
from ....core.model import Request
from ....core.tool import ToolSpec
from .dialects import DIALECTS, GENERIC_DIALECT, HINTED_DIALECTS, Dialect
from .jinja.template import RENDERING_EFFORT, ChatTemplate
from .jinja.values import TemplateError
from .turns import (
    joined_turns,
    masked,
    native_messages,
    one_call_a_turn,
    template_tools,
    tool_guide,
    with_calls_as_text,
)

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n\n"
)
_THINKING_MARKS = (
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel>thought", "<channel|>"),
    ("<ifm|think>", "</ifm|think>"),
)
_PROBE_EFFORT = 20_000_000  # the fuel for a trial rendering
_SPELLED_OUT_MASK = r"(?<!\\)\\u(fdd[01])"  # \ufdd0, unless its backslash is escaped
_PROBE_SCHEMA = {"type": "object", "properties": {"a": {"type": "string", "description": "A."}}}


class Rendered(Record):
    """A prompt's text, with its content masked, and the dialect in which it asks for calls."""

    text: str
    dialect: Dialect


class ChatFormat:
    """Renders requests with a template, and makes up for what that cannot do.

    Making one raises TemplateError if the template cannot render even one question.
    """

    def __init__(
        self, source: str, variables: Json, origin: str = "", wraps_results: bool = False
    ) -> None:
        self.template = ChatTemplate(source)
        self._variables = variables
        self._origin = origin
        self._wraps_results = wraps_results
        self._wants_reasoning = False  # on each reply, even one that had no thought
        question = [{"role": "user", "content": "QUESTION"}]
        if "QUESTION" not in self._text(question, [], _PROBE_EFFORT):
            raise TemplateError("it leaves the user's message out")
        reply = {"role": "assistant", "content": "REPLY"}
        if not self._probed([*question, reply, *question]):
            thoughtful = {**reply, "reasoning_content": ""}
            self._wants_reasoning = bool(self._probed([*question, thoughtful, *question]))
        brief = {"role": "system", "content": "BRIEF"}
        self._takes_system = "BRIEF" in self._probed([brief, *question])
        self.dialect, self._renders_calls = self._found_dialect()
        used_marks = _thinking_marks_in(source)
        self.thinking = used_marks or _THINKING_MARKS[0]
        self.knows_thoughts = used_marks is not None

    def _probed(self, messages: list[Json], tools: list[Json] | None = None) -> str:
        """Return what the template makes of trial messages, or "" if it fails."""
        with contextlib.suppress(TemplateError):
            return self._text(messages, tools or [], _PROBE_EFFORT)
        return ""

    def _found_dialect(self) -> tuple[Dialect | None, bool]:
        """Return the template's dialect, and whether it can be trusted to write earlier calls.

        Both are read off a rendered call, since a model's name says little about its tuning.
        """
        call = call_block("1", "probe", {"a": "b"})
        history = [
            Message("user", [text_block("Hi")]),
            Message("assistant", [call]),
            Message("user", [result_block(call, "RESULT")]),
        ]
        tools = template_tools(Request("", [], [ToolSpec("probe", "PURPOSE", _PROBE_SCHEMA)]))
        text = self._probed(native_messages(history, "none"), tools)
        if "PURPOSE" not in text or "RESULT" not in text:
            return None, False
        for dialect in DIALECTS:
            if re.search(dialect.sample, text):
                return dialect, dialect.trusts_template
        for dialect in HINTED_DIALECTS:
            if re.search(dialect.hint, text):
                return dialect, False
        return None, False

    def render(self, request: Request, natively: bool = True) -> Rendered:
        """Render a request. Unless `natively`, tools and calls are written in the generic form."""
        native_dialect = self.dialect if natively else None
        dialect = native_dialect or GENERIC_DIALECT
        messages = native_messages(request.messages, self._origin)
        system = masked(request.system)
        tools = template_tools(request)
        _adapt_call_arguments(messages, dialect)
        if dialect.most_calls == 1:
            messages = one_call_a_turn(messages)
        if not (natively and self._renders_calls):
            # A template that has a known dialect was seen to render results, in its own way.
            template_writes_results = native_dialect is not None and not self._wraps_results
            keeps_role = dialect.has_tool_role or template_writes_results
            messages = with_calls_as_text(messages, dialect.written, keeps_role)
        if not native_dialect:
            system = "\n\n".join(filter(None, (system, tool_guide(tools))))
            tools = []
        if system:
            role = "system" if self._takes_system else "user"
            messages.insert(0, {"role": role, "content": system})
        return Rendered(self._text(joined_turns(messages), tools), dialect)

    def _text(self, messages: list[Json], tools: list[Json], effort: int = RENDERING_EFFORT) -> str:
        """Run the template on messages and tools that are already in its shape."""
        if self._wants_reasoning:
            messages = [{"reasoning_content": "", **message} for message in messages]
        variables = {
            **self._variables,
            "tools": None,
            "messages": messages,
            "add_generation_prompt": True,
        }
        if tools:
            variables["tools"] = [{"type": "function", "function": tool} for tool in tools]
            variables["xml_tools"] = tools
        text = self.template.render(variables, effort)
        # A template may write JSON in ASCII, and so spell a mask out.
        return re.sub(_SPELLED_OUT_MASK, lambda found: chr(int(found[1], 16)), text)


def _thinking_marks_in(source: str) -> tuple[str, str] | None:
    """Return the marks that a template puts around a thought, if it has any."""
    for opening, closing in _THINKING_MARKS:
        if opening in source or closing in source:
            return opening, closing
    return None


def _adapt_call_arguments(messages: list[Json], dialect: Dialect) -> None:
    """Change the arguments of earlier calls, in place, to what the dialect's template needs."""
    for message in messages:
        for call in message.get("tool_calls", ()):
            arguments = call["function"]["arguments"]
            for name, value in arguments.items():
                arguments[name] = dialect.for_template(value)
