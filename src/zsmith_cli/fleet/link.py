"""The coding agent's side of the fleet: it reports what it does, and takes messages."""

from __future__ import annotations

import contextlib
import functools
import threading

from zsmith import Event, Json, elide

from ..code.chat import Chat
from ..code.view import described_call
from .wire import opened

LONGEST_TEXT = 20_000


class FleetLink:
    def __init__(self, chat: Chat, session: str) -> None:
        self._chat, self._line = chat, opened("link", id=session)[1]
        self._said: list[str] = []
        self._reported: Json = {}
        self._remark = ""  # why the last turn did not end in an answer
        self._taken, self._sending = 0, threading.Lock()
        chat.coder.with_listener(self._on_event).with_hook("prompt", self._on_prompt)
        chat.on_step.append(self._report)
        chat.on_remark = self._on_remark
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for message in self._line:
            self._chat.post(functools.partial(self._obey, message))

    def _obey(self, message: Json) -> None:
        """A message is only ever a prompt: it can neither answer a question nor be a command."""
        chat = self._chat
        if "input" in message:
            self._taken += 1
            chat.send_prompt(message["input"])
        elif "answer" in message and chat.question and chat.question.number == message["number"]:
            chat.answer(message["answer"])
        elif "interrupt" in message:
            chat.stop_turn()
        elif "redraw" in message:
            chat.redraw()

    def _report(self) -> None:
        chat, question = self._chat, self._chat.question
        approval: Json | None = None
        if question:
            approval = {"number": question.number, "text": question.whole_text()}
        state = "running" if chat.is_busy and not question else "awaiting_input"
        status: Json = {"state": state, "approval": approval, "mode": chat.gate.mode}
        status.update(taken=self._taken, tokens=chat.tally.tokens, model=chat.coder.model_name)
        status.update(queued=list(chat.queued), error=self._remark)
        if status != self._reported:
            if approval and approval != self._reported.get("approval"):
                self._log("approval_request", approval["text"])
            self._reported = status
            self._send(status)

    def _on_remark(self, text: str) -> None:
        self._remark = text
        self._log("error", text)

    def _on_prompt(self, text: str) -> None:
        self._remark = ""
        self._log("message", text, role="user")

    def _on_event(self, event: Event) -> None:
        if event.depth:
            return
        if event.kind == "text":
            self._said.append(event.text)
        elif event.kind == "model_call" and self._said:
            said, self._said = "".join(self._said), []
            self._log("message", said, role="assistant")
        elif event.kind == "tool_start":
            self._log("tool_use", described_call(event.meta["tool"], event.content["arguments"]))
        elif event.kind in ("tool_end", "notice", "compaction"):
            self._log("tool_result" if event.kind == "tool_end" else event.kind, event.text)

    def _log(self, kind: str, text: str, **more: str) -> None:
        self._send({"event": {"kind": kind, "text": elide(text, LONGEST_TEXT, ""), **more}})

    def _send(self, message: Json) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._line.send(message)
