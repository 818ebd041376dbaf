"""A history that stays valid, however a run ends."""

from __future__ import annotations

import binascii
import collections
from collections.abc import Callable, Iterable, Mapping

from ..base.jsondata import Json, dump_json
from ..core.messages import (
    CALL_WAS_CUT,
    Message,
    checked_block,
    new_call_id,
    result_block,
    text_block,
)
from ..core.model import Reply
from ..core.scope import RunScope
from .meter import TokenMeter
from .session import SessionFile

# Gives a part of the system prompt, such as the catalogue of skills.
PromptSection = Callable[[RunScope], str]

NOT_RUN = "Not run: the run ended before this call."
INTERRUPTED = "Interrupted before it finished. It may have had effects."


class History:
    """A conversation's messages, in which each call has exactly one result in the next message.

    Every change is a step, which `_apply` makes. With a session, the step is stored first, and
    applying the stored steps again gives the same history.

    A call that is held stays open, also in the stored log, so that another process can answer it.
    The results of its reply are appended once none is held, or when another message comes first.
    """

    def __init__(self, session_path: str = "") -> None:
        self.messages: list[Message] = []
        self.meter = TokenMeter()
        self.steering: collections.deque[str] = collections.deque()  # waits for the next step
        self._sections: dict[PromptSection, str] = {}
        self._prefix: object = None  # the checksum of the system prompt and the tools
        self._call_ids: set[str] = set()
        self._open_calls: list[Json] = []  # of the last reply, until their results are appended
        self._results: dict[str, Json] = {}  # of those calls, by id
        self._held: dict[str, Json] = {}  # those of them that are held, by id
        self._session = SessionFile(session_path, self._replay) if session_path else None
        self.close_calls()

    def close(self) -> None:
        if self._session:
            self._session.close()

    def system_prompt(
        self, base: str, sections: Mapping[str, PromptSection], scope: RunScope
    ) -> str:
        """Join the system prompt. A section is written once, as a change would void the cache."""
        parts = [base]
        for section in sections.values():
            if section not in self._sections:
                self._sections[section] = section(scope)
            parts.append(self._sections[section])
        return "\n\n".join(part for part in parts if part)

    def continue_under(self, prefix: object) -> None:
        """Note the system prompt and the tools that the next replies will follow."""
        checksum = binascii.crc32(dump_json(prefix).encode())
        if checksum != self._prefix:
            self._step({"step": "prefix", "checksum": checksum})

    def add_prompt(self, content: list[Json]) -> Message:
        self._step({"step": "message", "role": "user", "content": content})
        return self.messages[-1]

    def add_reply(self, reply: Reply) -> Message:
        """Add the parts of a reply that can be sent again, and return them. Its calls are open."""
        content = []
        for block in reply.content:
            if kept := self._block_to_keep(block, reply.stop):
                content.append(kept)
        message = Message("assistant", content, reply.origin)
        says_something = message.blocks("tool_use") or message.text
        is_first_part = content and reply.stop == "pause"
        if says_something or is_first_part:
            self._step({"step": "message", **_stored(message)})
        return message

    def _block_to_keep(self, block: Json, stop: str) -> Json | None:
        """Return a reply's block as the history keeps it, or None if it is left out."""
        if block["type"] != "tool_use":
            return None if _is_blank(block) else block
        if stop == "refusal":
            return None
        if block["id"] in self._call_ids:  # some servers number their calls anew each turn
            block = {**block, "id": new_call_id()}
        self._call_ids.add(block["id"])
        if stop == "max_tokens":
            return {**block, "fault": CALL_WAS_CUT}
        return block

    def hold_call(self, call: Json) -> None:
        """Keep a call of the last reply open, with these very arguments, until it is answered."""
        self._step({"step": "hold", "call": call})

    @property
    def held_calls(self) -> list[Json]:
        """The calls of the last reply that are held, in the reply's order."""
        return [self._held[call["id"]] for call in self._open_calls if call["id"] in self._held]

    @property
    def results_so_far(self) -> list[Json]:
        """The results of those calls of the last reply that have one."""
        return list(self._results.values())

    def reopen(self, reply: Message, results: list[Json], held: list[Json]) -> None:
        """Add a reply at which a run was paused, with its calls as they stood."""
        self._step({"step": "message", **_stored(reply)})
        for result in results:
            self.answer_call(result)
        for call in held:
            self.hold_call(call)

    def begin_call(self, call: Json) -> None:
        """Note that a call starts. Until its real result comes, it counts as interrupted."""
        self._step({"step": "result", "result": result_block(call, INTERRUPTED, is_error=True)})

    def answer_call(self, result: Json) -> None:
        """Give a call of the last reply its result."""
        # Kept before it is stored: the call has run, even if the disk is full.
        self._results[result["tool_use_id"]] = result
        self._step({"step": "result", "result": result})

    def close_calls(self) -> None:
        """Append the results, unless a call is held."""
        if not self._held:
            self._append_results()

    def _append_results(self) -> None:
        """Give each open call its result, in call order: real, interrupted, or not run."""
        if self._open_calls and self.messages[-1].role == "assistant":
            results = []
            for call in self._open_calls:
                result = self._results.get(call["id"])
                results.append(result or result_block(call, NOT_RUN, is_error=True))
            self.messages.append(Message("user", results, self.messages[-1].origin))
        self._open_calls = []
        self._held = {}

    def withdraw_if_unanswered(self, prompt: Message) -> None:
        """Take back a prompt that came to nothing: it may be what the model cannot accept."""
        if self.messages and self.messages[-1].content is prompt.content:
            self._withdraw_last()

    def withdraw_from(self, prompt: Message) -> None:
        """Take back a prompt and all that has followed it, unless a tool has run since."""
        tail = []
        for index, message in enumerate(self.messages):
            if message.content is prompt.content:
                tail = self.messages[index:]
                break
        if not blocks_in_messages(tail, "tool_use"):
            for _ in tail:
                self._withdraw_last()

    def _withdraw_last(self) -> None:
        self._step({"step": "withdraw", "messages": len(self.messages)})

    def replace(self, messages: list[Message]) -> None:
        """Start over from these messages, in which every call has its result."""
        rows = [_stored(message) for message in messages]
        self._step({"step": "replace", "checksum": self._prefix, "messages": rows})

    def clear(self) -> None:
        self.replace([])
        self._sections = {}
        self.steering.clear()

    def _step(self, step: Json) -> None:
        if self._session:
            self._session.append(step)
        self._apply(step)

    def _apply(self, step: Json) -> None:
        kind = step["step"]
        if kind == "result":
            call_id = step["result"]["tool_use_id"]
            self._results[call_id] = step["result"]
            self._held.pop(call_id, None)
        elif kind == "hold":
            if any(call["id"] == step["call"]["id"] for call in self._open_calls):
                self._held[step["call"]["id"]] = step["call"]
        elif kind == "message":
            self._append_results()
            self._append(Message(step["role"], step["content"], step.get("origin", "")))
        elif kind == "withdraw":
            self._append_results()
            # The count guards against taking back another message, should a line have been lost.
            if step["messages"] == len(self.messages):
                self.messages = self.messages[:-1]
        elif kind == "replace":
            self._append_results()
            rows = step["messages"]
            self.messages = _unbound([Message(row["role"], row["content"]) for row in rows])
            self._prefix = step.get("checksum", self._prefix)
            calls = blocks_in_messages(self.messages, "tool_use")
            self._call_ids.update(call["id"] for call in calls)
        else:  # "prefix"
            self.close_calls()
            self._prefix = step["checksum"]
            self.messages = _unbound(self.messages)

    def _append(self, message: Message) -> None:
        if not self.messages and message.role == "assistant":
            self.messages.append(Message("user", [text_block("(The first message was lost.)")]))
        self._open_calls = message.blocks("tool_use")
        self._results = {}
        self._call_ids.update(call["id"] for call in self._open_calls)
        self.messages.append(message)

    def _replay(self, step: Json) -> None:
        """Apply a stored step. One that is damaged raises before it changes anything."""
        kind = step["step"]
        if kind == "message":
            _check_stored_message(step)
        elif kind == "replace":
            for message in step["messages"]:
                _check_stored_message(message)
        elif kind == "result":
            checked_block(step["result"])
        elif kind == "hold":
            checked_block(step["call"])
        self._apply(step)


def blocks_in_messages(messages: Iterable[Message], kind: str) -> list[Json]:
    """List the blocks of one type in all these messages, in order."""
    blocks = []
    for message in messages:
        blocks += message.blocks(kind)
    return blocks


def _check_stored_message(message: Json) -> None:
    """Raise one of `MALFORMED` if a message from a session's file is damaged."""
    blocks = [checked_block(block) for block in message["content"]]
    is_whole = blocks and not any(map(_is_blank, blocks))
    if message["role"] not in ("user", "assistant") or not is_whole:
        raise ValueError("not a message")


def _is_blank(block: Json) -> bool:
    """Say whether a block is an empty text, which services reject unless it carries their state."""
    if block["type"] != "text":
        return False
    return not block["text"].strip() and not block.get("vendor")


def _stored(message: Message) -> Json:
    return {"role": message.role, "content": message.content, "origin": message.origin}


def _unbound(messages: list[Message]) -> list[Message]:
    """Drop the messages' origins, so that they go on as another model's would: without its state.

    Newer Claude models bind their thinking to all that precedes it, and reject it elsewhere.
    """
    return [Message(message.role, message.content) for message in messages]
