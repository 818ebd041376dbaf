"""A history that stays valid, however a run ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..core.jsondata import Json
from ..core.messages import CALL_WAS_CUT, Message, new_call_id, result_block, text_of
from ..core.model import Reply
from ..core.scope import RunScope

# Gives a part of the system prompt, such as the catalogue of skills.
PromptSection = Callable[[RunScope], str]

_NOT_RUN = "Not run: the run ended before this call."
_INTERRUPTED = "Interrupted before it finished. It may have had effects."
_TOO_LARGE = "The call ran, but its result did not fit the context window and was dropped."


class Conversation:
    """Each call gets exactly one result, in the very next message."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._sections: dict[PromptSection, str] = {}
        self._prefix: object = None
        self._call_ids: set[str] = set()
        self._open_calls: list[Json] = []
        self._results: dict[str, Json] = {}

    def system_prompt(self, base: str, sections: Sequence[PromptSection], scope: RunScope) -> str:
        """Each section is written once a conversation: a changed prefix would void the cache."""
        for section in sections:
            if section not in self._sections:
                self._sections[section] = section(scope)
        return "\n\n".join(filter(None, [base, *(self._sections[x] for x in sections)]))

    def continue_under(self, prefix: object) -> None:
        """Newer Claude models bind their thinking to the system prompt and the tools before it.

        When those change, the history goes on as another model's would: without private state.
        """
        if prefix != self._prefix:
            self.messages = [Message(message.role, message.content) for message in self.messages]
        self._prefix = prefix

    def add_prompt(self, content: list[Json]) -> None:
        self.close_calls()
        self.messages.append(Message("user", content))

    def add_reply(self, reply: Reply) -> Message:
        """Keep what can be sent again, and return it. Its calls are then open."""
        content = [self._admitted(block, reply.stop) for block in reply.content]
        message = Message("assistant", [block for block in content if block], reply.origin)
        calls = message.blocks("tool_use")
        if calls or message.text or reply.stop == "pause":
            self._open_calls, self._results = calls, {}
            self.messages.append(message)
        return message

    def _admitted(self, block: Json, stop: str) -> Json | None:
        if block["type"] == "text":
            return block if block["text"].strip() or block.get("vendor") else None
        if block["type"] != "tool_use":
            return block
        if stop == "refusal":
            return None
        if block["id"] in self._call_ids:  # some servers number their calls anew each turn
            block = {**block, "id": new_call_id()}
        self._call_ids.add(block["id"])
        return {**block, "fault": CALL_WAS_CUT} if stop == "max_tokens" else block

    def begin_call(self, call: Json) -> None:
        self.answer_call(result_block(call, _INTERRUPTED, is_error=True))

    def answer_call(self, result: Json) -> None:
        self._results[result["tool_use_id"]] = result

    def close_calls(self) -> None:
        """Append the results in call order: real, interrupted, or not run."""
        if self._open_calls and self.messages[-1].role == "assistant":
            results = [
                self._results.get(call["id"]) or result_block(call, _NOT_RUN, is_error=True)
                for call in self._open_calls
            ]
            self.messages.append(Message("user", results, self.messages[-1].origin))
        self._open_calls = []

    def withdraw_unanswered(self, start: int) -> None:
        """Take back a prompt that came to nothing: it may be what the model cannot accept."""
        if len(self.messages) == start + 1:
            self.messages.pop()

    def drop_newest_results(self) -> None:
        """After an overflow, so that the next prompt does not overflow in turn."""
        last = self.messages[-1] if self.messages else None
        if last and last.blocks("tool_result"):
            shrunk = [_shrunk_result(block) for block in last.content]
            self.messages[-1] = Message("user", shrunk, last.origin)


def _shrunk_result(block: Json) -> Json:
    is_small = isinstance(block["content"], str) and len(text_of(block["content"])) < 200
    return block if is_small else {**block, "content": _TOO_LARGE, "is_error": True}
