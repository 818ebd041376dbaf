"""The `agentd_` tools, with which an agent sees and steers the fleet."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, TypedDict

from zsmith import Json, Tool, current_scope, is_inside, one_line, tool, working_tree

from ..agents.options import MODES
from ..code.coder import Coder
from .harnesses import CODE, TITLE_LENGTH, described_harnesses, session_order
from .wire import FleetError, ask, own_session

Seconds = Annotated[float, {"minimum": 1, "maximum": 366 * 86400}]
Count = Annotated[int, {"minimum": 1, "maximum": 500}]
Harness = Annotated[str, "code is an agent like you."]
ApprovalMode = Literal["manual", "auto-review", "always-approve"]
SAFE = """context whoami list_sessions get_session get_transcript get_output get_diff list_harnesses
loop_list playbook_get subagent_list subagent_peek wait"""
RISKY = """create_session send_input send_keys interrupt_session stop_session kill_session
delete_session pin_session rename_session set_session_group move_session loop_create loop_update
loop_remove playbook_edit subagent_create subagent_enqueue subagent_cancel subagent_delete"""
# The tools with these endings make something run, so their risk depends on what and where.
REACHING = ("create", "create_session", "input", "keys", "enqueue", "update")
SHOWN_OF_OUTPUT = 8000
SHOWN_OF_ANSWER = 2000
POLL_SECONDS = 0.25
REFERENCE = """Sessions go on in the background. Give a sub-agent a worktree if it will edit, wait \
with agentd_wait, and read its work with agentd_get_diff. Only the user answers an approval."""


class _Replacement(TypedDict):
    old_string: str
    new_string: str


class PlaybookEdit(_Replacement, total=False):
    replace_all: bool


class FleetTools:
    """One method for each tool, whose docstring is what the model is told.

    `mode` gives the agent's approval mode, which nothing that it starts or steers may pass.
    """

    def __init__(self, coder: Coder, mode: Callable[[], str]) -> None:
        self._coder = coder
        self._mode = mode
        self._own = own_session()

    def tools(self) -> Iterator[Tool]:
        for name in (*SAFE.split(), *RISKY.split()):
            is_safe = name in SAFE.split()
            made = tool(getattr(self, name), name=f"agentd_{name}", safe=is_safe, parallel=is_safe)
            vars(made)["aliases"] = {"from": "start", **self._coder.editor.aliases}
            if name.endswith(REACHING):
                vars(made)["risk"] = self._reach
            yield made

    def _reach(self, given: Json) -> str:
        """Return the risk of a call that starts or steers a session.

        A shell or another program is outside the sandbox, and so is another folder.
        """
        if "harness" in given:
            folder = self._folder(given.get("cwd", ""))
            is_near = is_inside(folder, working_tree(self._coder.tree))
            return "risky" if given["harness"] == CODE and is_near else "explicit"
        if "loop_id" in given:
            name = ask("loop", loop=given["loop_id"])["session"]
        else:
            name = given.get("session_id") or given.get("subagent_id") or self._owner
        target = ask("session", id=name)
        if target["harness"] != CODE:
            return "explicit"
        if "bytes_b64" in given:
            raise FleetError("Keys could answer its approvals. Use agentd_send_input.")
        self._check_mode(target["mode"])
        return "risky"

    def _check_mode(self, mode: str) -> None:
        if MODES.index(mode) > MODES.index(self._mode()):
            raise FleetError(f"The mode {mode} is looser than your own, {self._mode()}.")

    def _folder(self, cwd: str) -> str:
        return os.path.realpath(os.path.join(self._coder.tree, os.path.expanduser(cwd)))

    @property
    def _owner(self) -> str:
        """The id that this agent's sub-agents have as their parent."""
        return self._own or self._coder.card.id

    def _self_or(self, session_id: str) -> str:
        """Return the given id, or else that of the agent's own session."""
        if not (session_id or self._own):
            raise FleetError("You are not a session of the fleet. Give a session_id.")
        return session_id or self._own

    def _owned(self, subagent_id: str) -> str:
        """Return the given id, after checking that it is one of the agent's sub-agents."""
        if ask("session", id=subagent_id)["parent"] != self._owner:
            raise FleetError(f"{subagent_id} is not one of your sub-agents.")
        return subagent_id

    def context(self, include_reference: bool = False, **_more: Any) -> Json:
        """Where you are: your session, playbook, loops and sub-agents."""
        found = {"cwd": self._coder.tree, "mode": self._mode(), "subagents": self.subagent_list()}
        if self._own:
            found["session"] = ask("session", id=self._own)
            found["playbook"] = self.playbook_get()
            found["loops"] = self.loop_list(self._own)
        if include_reference:
            found["reference"] = REFERENCE
        return found

    def whoami(self) -> str:
        """Your session's id."""
        return self._own or "You are outside the fleet."

    def list_sessions(self) -> Any:
        """Every session, in brief."""
        fields = "id", "title", "state", "harness", "cwd", "mode", "parent", "group", "updated"
        return [_brief(session, *fields) for session in ask("sessions")]

    def get_session(self, session_id: str) -> Json:
        """A session in full, with its last events."""
        return {**ask("session", id=session_id), "transcript": ask("events", id=session_id)}

    def get_transcript(self, session_id: str, start: int = 1, limit: Count = 50) -> Any:
        """A session's events, from the number `start`."""
        return ask("events", id=session_id, start=start, limit=limit)

    def get_output(self, session_id: str) -> Any:
        """What a session has printed lately."""
        return ask("output", id=session_id)[-SHOWN_OF_OUTPUT:]

    def get_diff(self, session_id: str) -> Any:
        """What has changed in a session's worktree or folder."""
        return ask("diff", id=session_id) or "Nothing has changed."

    def list_harnesses(self) -> list[Json]:
        """The programs that a session can run."""
        return described_harnesses(self._coder.config)

    def wait(
        self,
        session_ids: Annotated[list[str], "By default, your sub-agents."] | None = None,
        timeout_seconds: Annotated[float, {"minimum": 0, "maximum": 3600}] = 300,
        any_one: bool = False,
    ) -> Json:
        """Wait until these sessions are idle or have ended, and get their last answers."""
        names = session_ids or [session["id"] for session in self.subagent_list()]
        deadline = time.monotonic() + timeout_seconds
        while True:
            sessions = [ask("session", id=name) for name in names]
            idle = [_is_idle(session) for session in sessions]
            is_over = any(idle) if any_one and idle else all(idle)
            if is_over or time.monotonic() >= deadline:
                return {"timed_out": not is_over, "sessions": list(map(self._outcome, sessions))}
            current_scope().cancel.sleep(POLL_SECONDS)

    def _outcome(self, session: Json) -> Json:
        """Return a session's state, with the end of its last answer or of its output."""
        answer = ""
        for event in ask("events", id=session["id"]):
            if event["kind"] in ("message", "error"):
                answer = "" if event.get("role") == "user" else event["text"]
        if session["harness"] != CODE:
            answer = self.get_output(session["id"])
        return {**_brief(session, "id", "state", "error"), "last": answer[-SHOWN_OF_ANSWER:]}

    def create_session(
        self,
        harness: Harness,
        prompt: str = "",
        cwd: str = "",
        title: str = "",
        worktree: bool = False,
        mode: Literal["interactive", "headless"] = "interactive",
        approval_mode: ApprovalMode | None = None,
    ) -> Json:
        """Start a session that the user owns."""
        return self._create(harness, prompt, cwd, title, worktree, mode, approval_mode, "")

    def subagent_create(
        self,
        harness: Harness,
        prompt: str = "",
        cwd: str = "",
        title: str = "",
        worktree: Annotated[bool, "Give it a git worktree and a branch of its own."] = False,
        mode: Literal["interactive", "headless"] = "headless",
        approval_mode: ApprovalMode | None = None,
    ) -> Json:
        """Start a session that you own. It sees nothing but its prompt."""
        return self._create(harness, prompt, cwd, title, worktree, mode, approval_mode, self._owner)

    def _create(
        self,
        harness: str,
        prompt: str,
        cwd: str,
        title: str,
        worktree: bool,
        mode: str,
        approval_mode: str | None,
        parent: str,
    ) -> Json:
        approval_mode = approval_mode or self._mode()
        self._check_mode(approval_mode)
        coder = self._coder
        settings = {**coder.settings, "model": coder.config.text("model")}
        order = session_order(coder.config, harness, prompt, mode == "headless", settings)
        record = order["record"]
        record["cwd"] = self._folder(cwd)
        record["title"] = title or one_line(prompt, TITLE_LENGTH)
        record["mode"] = approval_mode
        record["parent"] = parent
        record["has_keys"] = harness == CODE
        session = ask("create", **order, worktree=worktree)
        return _brief(session, "id", "cwd", "mode", "worktree")

    def send_input(self, session_id: str, text: str) -> None:
        """Send a session a prompt, or a line."""
        ask("send", id=session_id, text=text)

    def send_keys(self, session_id: str, bytes_b64: str) -> None:
        """Type raw bytes into a shell or another program."""
        ask("keys", id=session_id, bytes_b64=bytes_b64)

    def interrupt_session(self, session_id: str) -> None:
        """Ctrl-C."""
        ask("interrupt", id=session_id)

    def stop_session(self, session_id: str) -> None:
        """End a session gently."""
        ask("stop", id=session_id)

    def kill_session(self, session_id: str) -> None:
        """End a session at once."""
        ask("stop", id=session_id, at_once=True)

    def delete_session(self, session_id: str) -> None:
        """Delete a session, its sub-agents and their worktrees, unless work would be lost."""
        ask("delete", id=session_id)

    def pin_session(self, session_id: str, pinned: bool) -> None:
        """Keep a session at the top of the list."""
        ask("arrange", id=session_id, pinned=pinned)

    def rename_session(self, session_id: str, title: str = "") -> None:
        """Set or clear a session's title."""
        ask("arrange", id=session_id, title=one_line(title, 200))

    def set_session_group(
        self, session_id: str, group_id: str = "", position: Literal["top", "bottom"] = "bottom"
    ) -> None:
        """Put a session into a group, or into none."""
        ask("arrange", id=session_id, group=one_line(group_id, 60), position=position)

    def move_session(self, session_id: str, direction: Literal["up", "down"]) -> None:
        """Move a session within its group."""
        ask("arrange", id=session_id, position=direction)

    def loop_create(
        self,
        interval_seconds: Seconds,
        prompt: str,
        expires_in_seconds: Seconds | None = None,
        session_id: str = "",
    ) -> Any:
        """Send a session, by default yourself, a prompt again and again."""
        return ask(
            "add_loop",
            id=self._self_or(session_id),
            prompt=prompt,
            interval=interval_seconds,
            lasting=expires_in_seconds or 0,
        )

    def loop_list(self, session_id: str = "") -> Any:
        """The loops of one session, or of all."""
        return ask("loops", id=session_id)

    def loop_update(
        self,
        loop_id: str,
        interval_seconds: Seconds | None = None,
        prompt: str = "",
        expires_at_ms: int = 0,
    ) -> None:
        """Change a loop."""
        given = {
            "interval": interval_seconds,
            "prompt": prompt.strip(),
            "expires": expires_at_ms / 1000,
        }
        changes = {field: value for field, value in given.items() if value}
        ask("change_loop", loop=loop_id, changes=changes)

    def loop_remove(self, loop_id: str) -> None:
        """End a loop."""
        ask("change_loop", loop=loop_id, changes=None)

    def playbook_get(self, session_id: str = "") -> Any:
        """A session's Markdown notes; by default, your own."""
        return ask("playbook", id=self._self_or(session_id))

    def playbook_edit(self, edits: list[PlaybookEdit], note: str = "", session_id: str = "") -> Any:
        """Change a playbook: all edits, or none. An empty old_string appends."""
        return ask("edit_playbook", id=self._self_or(session_id), edits=edits, note=note)

    def subagent_list(self) -> list[Json]:
        """Your sub-agents."""
        own = (session for session in ask("sessions") if session["parent"] == self._owner)
        return [_brief(session, "id", "title", "state", "cwd") for session in own]

    def subagent_peek(self, subagent_id: str, limit: Count = 20) -> Any:
        """A sub-agent's last events, or its output."""
        session = ask("session", id=self._owned(subagent_id))
        if session["harness"] == CODE:
            return ask("events", id=subagent_id, limit=limit)
        return self.get_output(subagent_id)

    def subagent_enqueue(self, subagent_id: str, text: str) -> None:
        """Send a sub-agent another prompt."""
        self.send_input(self._owned(subagent_id), text)

    def subagent_cancel(self, subagent_id: str) -> None:
        """Stop a sub-agent's turn."""
        self.interrupt_session(self._owned(subagent_id))

    def subagent_delete(self, subagent_id: str) -> None:
        """Delete a sub-agent and its worktree, unless work would be lost."""
        self.delete_session(self._owned(subagent_id))


def _is_idle(session: Json) -> bool:
    return session["state"] not in ("pending", "running") and not session["approval"]


def _brief(session: Json, *fields: str) -> Json:
    """Return those of a session's `fields` that are not empty, and whether it needs the user."""
    brief = {name: session[name] for name in fields if session.get(name)}
    if session["approval"]:
        brief["waits_for_the_users_approval"] = True
    return brief
