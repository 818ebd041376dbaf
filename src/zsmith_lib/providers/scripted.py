"""A model that follows a script, for testing agents offline."""

from __future__ import annotations

import binascii
import collections
import re
from collections.abc import Callable, Iterable
from typing import Any

from ..base.errors import ContextOverflowError, ModelError
from ..base.jsondata import Json, dump_json
from ..core.history_rules import history_problem
from ..core.messages import Usage, call_block, text_block
from ..core.model import Model, Reply, Request
from ..core.plain import plain_value
from ..core.scope import RunScope
from ..core.tool import TOOL_NAME

_SCRIPTED_CHARACTERS_PER_TOKEN = 4
_SCRIPTED_CALL_FIELDS = {"id", "name", "arguments", "input", "type"}


class ScriptedModel(Model):
    """Gives its replies in order, and rejects a request that a real service would reject.

    A reply is a text, a `ScriptedModel.call(...)`, a list of those, an exception to raise, or a
    function that takes the request and returns a reply. Any other dict, a dataclass or a list of
    them is sent as JSON, for `output_type`. `requests` keeps what was asked.

    Args:
        replies: What it answers, one for each request.
        context_window: If set, it rejects a larger request, at four characters a token.
        thinks: Whether it binds each reply to all that came before, as newer Claude models do.
        judge: Answers the questions of guidance, which use up no reply. It gets the request, and
            returns a text, which is one of its `options` if it has any; or None if it cannot tell.
    """

    name = "scripted"
    provider = "scripted"
    takes_images = True

    def __init__(
        self,
        replies: Iterable[Any],
        *,
        context_window: int = 0,
        thinks: bool = False,
        judge: Callable[[Request], str | None] | None = None,
    ) -> None:
        self._judge = judge
        self._window = context_window
        self._thinks = thinks
        self._replies = collections.deque([replies] if isinstance(replies, str) else replies)
        self.requests: list[Request] = []

    @staticmethod
    def call(tool: str, /, **arguments: Any) -> Json:
        """Make a reply that calls a tool.

        Args:
            tool: The tool's name.
            arguments: The call's arguments.
        """
        return {"name": tool, "arguments": arguments}

    def complete(self, request: Request, scope: RunScope) -> Reply:
        """Check a request, keep it in `requests`, and return the script's next reply.

        Args:
            request: The system prompt, the conversation and the tools.
            scope: The run, which is shown the reply's text.
        """
        if scope.is_muted and (request.fixed_messages or request.options):  # beside the run
            return self._judgement(request)
        request = request._replace(messages=list(request.messages))
        self.requests.append(request)
        if problem := _request_problem(request):
            raise ModelError(f"A real service would reject this request: {problem}.", status=400)
        if 0 < self._window < _scripted_tokens(request):
            overflow = ContextOverflowError(f"The prompt is longer than {self._window} tokens.")
            overflow.limit = self._window
            raise overflow
        reply = self._next_reply(request)
        if self._thinks:
            state = {"signature": self._checked_signature(request)}
            thought = {"type": "thinking", "thinking": "", "vendor": state}
            reply = reply._replace(content=[thought, *reply.content])
        for block in reply.content:
            if block["type"] == "text":
                scope.show("text", block["text"])
        return reply._replace(origin=self.name)

    def _judgement(self, request: Request) -> Reply:
        word = self._judge(request) if self._judge else None
        if word is None:
            return Reply([], origin=self.name)
        if not request.options:
            return Reply([text_block(word)])
        if word not in request.options:
            raise ModelError(f"The judge gave {word!r:.40}. Give None or one of {request.options}.")
        return Reply([], probabilities=[float(word == each) for each in request.options])

    def _checked_signature(self, request: Request) -> int:
        """Return a checksum of the conversation, having checked those of the earlier thoughts."""
        signature = binascii.crc32(dump_json([request.system, request.tools]).encode())
        for message in request.messages:
            thoughts = message.blocks("thinking") if message.origin == self.name else []
            if any(thought["vendor"]["signature"] != signature for thought in thoughts):
                raise ModelError(
                    "A thinking block is bound to a different conversation.", status=400
                )
            signature = binascii.crc32(dump_json(message.content).encode(), signature)
        return signature

    def _next_reply(self, request: Request) -> Reply:
        try:
            step = self._replies.popleft()
        except IndexError:
            number = len(self.requests)
            raise ModelError(f"The script has no reply for request {number}. Add one.") from None
        if callable(step) and not isinstance(step, type):
            step = step(request)
        if isinstance(step, type):  # an error's class
            raise step()
        if isinstance(step, BaseException):
            raise step
        if isinstance(step, Reply):
            return step
        parts = step if isinstance(step, (list, tuple)) else [step]
        has_text_or_call = any(isinstance(part, str) or _is_call(part, request) for part in parts)
        if hasattr(step, "_fields") or not has_text_or_call:
            parts = [dump_json(plain_value(step))] if parts else []
        content = [_scripted_block(part) for part in parts]
        output_tokens = len(dump_json(content)) // _SCRIPTED_CHARACTERS_PER_TOKEN
        return Reply(content, usage=Usage(_scripted_tokens(request), output_tokens))


def _scripted_tokens(request: Request) -> int:
    history = [message.content for message in request.messages]
    prompt = dump_json([request.system, request.tools, history])
    return len(prompt) // _SCRIPTED_CHARACTERS_PER_TOKEN + 1


def _is_call(part: Any, request: Request) -> bool:
    """Say whether a part is a tool call. One with only a name may be an answer instead."""
    if not isinstance(part, dict) or "name" not in part:
        return False
    if len(part) == 1:
        return any(spec.name == part["name"] for spec in request.tools)
    return part.keys() <= _SCRIPTED_CALL_FIELDS


def _scripted_block(part: Any) -> Json:
    if isinstance(part, str):
        return text_block(part)
    if isinstance(part, dict) and "name" in part:
        return call_block(part.get("id"), part["name"], part.get("arguments", part.get("input")))
    raise ModelError(f"{part!r:.60} is no scripted reply. Use a text or ScriptedModel.call(...).")


def _request_problem(request: Request) -> str | None:
    """Return why a real service would reject the request, or None."""
    names = [spec.name for spec in request.tools]
    if len(set(names)) < len(names) or not all(re.fullmatch(TOOL_NAME, name) for name in names):
        return "tool names must be valid and unique"
    if request.tool_choice == "any" and not names:
        return "a tool call is forced, but there are no tools"
    if not request.messages or request.messages[0].role != "user":
        return "the conversation must start with the user"
    return history_problem(request.messages)
