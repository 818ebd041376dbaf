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
    """A chat's connection to the daemon, for as long as the chat runs as a session."""

    def __init__(self, chat: Chat, session: str) -> None:
        self._chat = chat
        _, self._line = opened("link", id=session)
        self._said: list[str] = []
        self._reported: Json = {}
        self._remark = ""  # why the last turn did not end in an answer
        self._taken = 0  # how many prompts have come from the daemon
        self._sending = threading.Lock()
        chat.coder.with_listener(self._on_event).with_hook("prompt", self._on_prompt)
        chat.on_step.append(self._report)
        chat.on_remark = self._on_remark
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for message in self._line:
            self._chat.post(functools.partial(self._obey, message))

    def _obey(self, message: Json) -> None:
        """Act on a message from the daemon.

        An input is only ever a prompt: it can neither answer a question nor be a command.
        """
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
        """Send the chat's status to the daemon, if it has changed."""
        chat = self._chat
        question = chat.question
        approval: Json | None = None
        if question:
            approval = {"number": question.number, "text": question.whole_text()}
        status: Json = {
            "state": "running" if chat.is_busy and not question else "awaiting_input",
            "approval": approval,
            "mode": chat.coder.mode,
            "taken": self._taken,
            "tokens": chat.tally.tokens,
            "model": chat.coder.model_name,
            "queued": list(chat.queued),
            "error": self._remark,
        }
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
            said = "".join(self._said)
            self._said = []
            self._log("message", said, role="assistant")
        elif event.kind == "tool_start":
            self._log("tool_use", described_call(event.meta["tool"], event.content["arguments"]))
        elif event.kind == "tool_end":
            self._log("tool_result", event.text)
        elif event.kind in ("notice", "compaction"):
            self._log(event.kind, event.text)

    def _log(self, kind: str, text: str, **more: str) -> None:
        self._send({"event": {"kind": kind, "text": elide(text, LONGEST_TEXT, ""), **more}})

    def _send(self, message: Json) -> None:
        with self._sending, contextlib.suppress(OSError):
            self._line.send(message)
