"""One conversation in an editor: its prompts, its updates, and its questions."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from zsmith import (
    Agent,
    Approval,
    Cancelled,
    CancelToken,
    Control,
    Event,
    FileChange,
    Json,
    Result,
    RpcError,
    conversation_of,
    current_scope,
    shown_text,
    text_block,
    text_of,
)

from ..code.approval import Gate, Proposal
from ..code.coder import Coder
from ..code.news import asked_in
from ..code.planning import PLAN_ACCEPTED
from ..code.prompts import PromptCommand
from ..code.slash.table import SLASH_COMMANDS, is_slash_command, refuse_terminal_command
from ..code.slash.target import SlashCommand
from ..code.tools import edit_in
from ..code.view import described_call
from .connection import Connection
from .prompts import EditorPrompt, prompt_in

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
    "explore": "search",
    "fetch_url": "fetch",
}


class Session:
    """Joins an agent to the client. The coding agent also has modes, and shows its edits."""

    def __init__(self, name: str, agent: Agent, connection: Connection) -> None:
        self.id = name
        self.agent = agent
        self.prompts_in_flight: set[CancelToken] = set()
        self._turn = threading.Lock()
        self._connection = connection
        self._announced: set[str] = set()
        self._diffs: list[Json] = []  # of the edit that is running
        agent.with_user(self).with_listener(self._on_event)
        if isinstance(agent, Coder):
            agent.with_user(Gate(agent, self._ask))
            agent.editor.on_change = lambda changes: self._diffs.extend(_diffs_of(changes))

    def prompt(self, blocks: list[Json], cancel: CancelToken) -> Json:
        """Answer a prompt, once those before it have ended."""
        try:
            with cancel.holding(self._turn):
                cancel.check()
                result = self._run(prompt_in(blocks), cancel)
        except Cancelled:
            return {"stopReason": "cancelled"}
        finally:
            self.prompts_in_flight.discard(cancel)
        self._tell_doubts(result.doubt_lines())
        return {"stopReason": STOP_REASONS.get(result.stop_reason, "max_turn_requests")}

    def _run(self, prompt: EditorPrompt, cancel: CancelToken) -> Result:
        agent = self.agent
        if not isinstance(agent, Coder):
            return conversation_of(agent).ask(
                prompt.text, Control(cancel), files=prompt.files, may_pause=False
            )
        refuse_terminal_command(prompt.typed, agent)
        if prompt.typed.split()[:1] == ["/plan"]:
            agent.switch_mode("plan")
            self._update("current_mode_update", currentModeId=agent.mode)
        typed = prompt.typed if is_slash_command(prompt.typed, agent) else ""
        result = agent.work_on(prompt.text, typed, prompt.files, cancel, may_be_named=True)
        has_a_plan = agent.mode == "plan" and result.stop_reason == "end_turn"
        if has_a_plan and self._accepts_plan(agent, result, cancel):
            return agent.work_on(PLAN_ACCEPTED, cancel=cancel)
        return result

    def _accepts_plan(self, coder: Coder, plan: Result, cancel: CancelToken) -> bool:
        """Ask whether to carry out a plan, and leave that mode if so."""
        mode = coder.mode_after_planning
        call = {"toolCallId": plan.run_id, "title": "Carry out this plan", "kind": "switch_mode"}
        self._update("tool_call", **call)
        options = [
            _option("y", f"Yes, in the mode {mode}", "allow_once"),
            _option("n", "No, go on planning", "reject_once"),
        ]
        is_accepted = self._chosen(call, options, cancel) == "y"
        status = "completed" if is_accepted else "failed"
        self._update("tool_call_update", toolCallId=plan.run_id, status=status)
        if is_accepted:
            coder.mode = mode
            self._update("current_mode_update", currentModeId=mode)
        return is_accepted

    def cancel_prompts(self) -> None:
        for cancel in list(self.prompts_in_flight):
            cancel.cancel()

    def announce_commands(self) -> None:
        if not isinstance(self.agent, Coder):
            return
        commands = []
        offered: dict[str, SlashCommand | PromptCommand] = {"/plan": SLASH_COMMANDS["/plan"]}
        for name, command in {**offered, **self.agent.prompts}.items():
            hint = {"input": {"hint": command.operand}} if command.operand else {}
            commands.append({"name": name[1:], "description": command.summary, **hint})
        self._update("available_commands_update", availableCommands=commands)

    def replay(self) -> None:
        """Send the stored conversation, as the client draws it."""
        messages = conversation_of(self.agent).history.messages
        for index, message in enumerate(messages):
            for result in message.blocks("tool_result"):
                self._end_call(
                    result["tool_use_id"], text_of(result["content"]), result["is_error"]
                )
            if message.role == "user" and asked_in(message):
                self._update("user_message_chunk", content=text_block(asked_in(message)))
            elif message.role == "assistant" and message.text:
                self._update("agent_message_chunk", content=text_block(message.text))
            for call in message.blocks("tool_use"):
                self._announce(call["id"], call["name"], call["input"])
            if isinstance(self.agent, Coder):
                self._tell_doubts(self.agent.card.doubts_after(messages, index))

    def _tell_doubts(self, lines: list[str]) -> None:
        for line in lines:
            self.tell(f"\n{line}")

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
            call["title"] = _title_of(request.changes)
        return self._chosen(call, options, current_scope().cancel)

    def _chosen(self, call: Json, options: list[Json], cancel: CancelToken) -> str:
        """Return the option that the user chooses. Anything else counts as "n"."""
        asked = {"sessionId": self.id, "toolCall": call, "options": options}
        try:
            result = self._connection.ask("session/request_permission", asked, cancel)
        except RpcError:
            return "n"
        outcome = result.get("outcome") or {}
        offered = [option["optionId"] for option in options]
        if outcome.get("outcome") == "selected" and outcome.get("optionId") in offered:
            return str(outcome["optionId"])
        return "n"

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


def _title_of(changes: Sequence[FileChange]) -> str:
    """Name what is done to each file, as in "edit a.py, delete b.py"."""
    actions = []
    for change in changes:
        verb = "delete" if change.after is None else "edit"
        action = f"{verb} {change.shown}"
        if action not in actions:
            actions.append(action)
    return ", ".join(actions)


def _diffs_of(changes: Sequence[FileChange]) -> list[Json]:
    diffs = []
    for change in changes:
        old = None if change.before is None else shown_text(change.before, change.encoding)
        new = shown_text(change.after or b"", change.encoding)
        diffs.append({"type": "diff", "path": change.path, "oldText": old, "newText": new})
    return diffs
