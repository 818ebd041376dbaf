"""One conversation in an editor: its prompts, its updates, and its questions."""

from __future__ import annotations

import base64
import os
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from zsmith import (
    Agent,
    Approval,
    CancelToken,
    Control,
    Event,
    FileChange,
    Json,
    RpcError,
    conversation_of,
    current_scope,
    doubt_lines,
    new_task,
    shown_text,
    text_block,
    text_of,
)

from ..code.approval import Gate, Proposal
from ..code.coder import Coder
from ..code.tools import edit_in
from ..code.view import described_call
from .connection import INVALID_PARAMETERS, Connection

STOP_REASONS = {
    "end_turn": "end_turn",
    "max_tokens": "max_tokens",
    "refusal": "refusal",
    "cancelled": "cancelled",
}
CHUNK_KINDS = {"text": "agent_message_chunk", "reasoning": "agent_thought_chunk"}
TOOL_KINDS = {
    "shell": "execute",
    "write_stdin": "execute",
    "view_image": "read",
    "read_file": "read",
}


class Session:
    """Joins an agent to the client. The coding agent also has modes, and shows its edits."""

    def __init__(self, name: str, agent: Agent, connection: Connection) -> None:
        self.id = name
        self.agent = agent
        self.cancel = CancelToken()
        self._connection = connection
        self._announced: set[str] = set()
        self._diffs: list[Json] = []  # of the edit that is running
        agent.with_user(self).with_listener(self._on_event)
        if isinstance(agent, Coder):
            agent.with_user(Gate(agent, self._ask))
            agent.editor.on_change = lambda changes: self._diffs.extend(_diffs_of(changes))

    def prompt(self, blocks: list[Json]) -> Json:
        text, images = _prompt_in(blocks)
        if isinstance(self.agent, Coder):
            result = self.agent.work_on(text, typed="", images=images, cancel=self.cancel)
        else:
            conversation = conversation_of(self.agent)
            task = new_task(conversation.definition._replace(defers=False), text, images=images)
            result = conversation.run(task, Control(self.cancel))
        for line in doubt_lines(result):
            self.tell(f"\n{line}")
        return {"stopReason": STOP_REASONS.get(result.stop_reason, "max_turn_requests")}

    def replay(self) -> None:
        """Send the stored conversation, as the client draws it."""
        for message in conversation_of(self.agent).history.messages:
            for result in message.blocks("tool_result"):
                self._end_call(
                    result["tool_use_id"], text_of(result["content"]), result["is_error"]
                )
            if message.text:
                speaker = "user" if message.role == "user" else "agent"
                self._update(f"{speaker}_message_chunk", content=text_block(message.text))
            for call in message.blocks("tool_use"):
                self._announce(call["id"], call["name"], call["input"])

    def _update(self, kind: str, /, **fields: object) -> None:
        update = {"sessionUpdate": kind, **fields}
        self._connection.notify("session/update", {"sessionId": self.id, "update": update})

    def _on_event(self, event: Event) -> None:
        if event.depth:
            return
        meta = event.meta
        if event.kind in CHUNK_KINDS:
            self._update(CHUNK_KINDS[event.kind], content=text_block(event.text))
        elif event.kind == "tool_start":
            self._announce(meta["tool_use_id"], meta["tool"], event.content["arguments"])
            self._update("tool_call_update", toolCallId=meta["tool_use_id"], status="in_progress")
        elif event.kind == "tool_end":
            self._end_call(meta["tool_use_id"], event.text, meta["outcome"] != "success")

    def _announce(self, call_id: str, tool: str, arguments: Json) -> None:
        if call_id not in self._announced:
            self._announced.add(call_id)
            kind = "edit" if edit_in(tool, arguments) else TOOL_KINDS.get(tool, "other")
            title = described_call(tool, arguments)
            self._update(
                "tool_call", toolCallId=call_id, title=title, kind=kind, rawInput=arguments
            )

    def _end_call(self, call_id: str, text: str, has_failed: bool) -> None:
        content = self._diffs or [{"type": "content", "content": text_block(text)}]
        self._diffs = []
        status = "failed" if has_failed else "completed"
        self._update("tool_call_update", toolCallId=call_id, status=status, content=content)

    def _ask(self, request: Proposal) -> str:
        approval = request.approval
        self._announce(approval.call_id, approval.tool, approval.arguments)
        options = [_option("y", "Allow", "allow_once"), _option("n", "Decline", "reject_once")]
        if request.kinds:
            label = f"Always allow {', '.join(request.kinds)} in this project"
            options.insert(1, _option("p", label, "allow_always"))
        content = _diffs_of(request.changes)
        if request.reason:
            content.append({"type": "content", "content": text_block(request.reason)})
        call: Json = {"toolCallId": approval.call_id, "content": content}
        if len(request.edits) > 1:  # the answer holds for all of them
            verbs = {True: "delete", False: "edit"}
            named = (f"{verbs[each.after is None]} {each.shown}" for each in request.changes)
            call["title"] = ", ".join(dict.fromkeys(named))
        asked = {"sessionId": self.id, "toolCall": call, "options": options}
        answer = self._connection.ask("session/request_permission", asked, current_scope().cancel)
        outcome = (answer.get("result") or {}).get("outcome") or {}
        chosen = outcome.get("optionId") if outcome.get("outcome") == "selected" else "n"
        return next((each["optionId"] for each in options if each["optionId"] == chosen), "n")

    # For a script's agent, the session itself is the user interface.

    def tell(self, message: str) -> None:
        self._update("agent_message_chunk", content=text_block(message + "\n"))

    def ask(self, question: str) -> None:
        """Show a question. Its answer can only come as the next prompt."""
        self.tell(question)

    def approve(self, request: Approval) -> bool:
        return self._ask(Proposal(request, request.doubt)) == "y"

    def close(self) -> None:
        self.agent.close()


def _option(answer: str, name: str, kind: str) -> Json:
    return {"optionId": answer, "name": name, "kind": kind}


def _diffs_of(changes: Sequence[FileChange]) -> list[Json]:
    diffs = []
    for change in changes:
        old = None if change.before is None else shown_text(change.before, change.encoding)
        new = shown_text(change.after or b"", change.encoding)
        diffs.append({"type": "diff", "path": change.path, "oldText": old, "newText": new})
    return diffs


def _prompt_in(blocks: list[Json]) -> tuple[str, list[bytes]]:
    """Return a prompt's text, with the files that it names or embeds, and its images."""
    words = []
    embedded = []
    images = []
    for block in blocks:
        if block["type"] == "text":
            words.append(block["text"])
        elif block["type"] == "image":
            images.append(base64.b64decode(block["data"]))
        elif block["type"] in ("resource_link", "resource"):
            resource = block.get("resource", block)
            place = _path_or_uri(resource["uri"])
            words.append(place)
            if "text" in resource:
                embedded.append(f"\n\n{place}:\n```\n{resource['text']}\n```")
        else:
            raise RpcError(f"A prompt cannot hold {block['type']!r:.40}.", INVALID_PARAMETERS)
    return " ".join(words) + "".join(embedded) or "See the image.", images


def _path_or_uri(uri: str) -> str:
    parts = urlsplit(uri)
    return os.path.normpath(unquote(parts.path)) if parts.scheme == "file" else uri
