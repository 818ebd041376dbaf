"""The fleet's sessions, and the operations on them that a client can ask for."""

from __future__ import annotations

import base64
import contextlib
import os
import sys
import threading
import time
from typing import Any

from zsmith import Json, home_path, listed, names_in, remove_tree

from .loops import due_prompts, new_loop
from .playbook import edit_playbook, read_playbook
from .records import stored
from .session import ENDED, Session, end_marked_processes
from .wire import FleetError, fleet_path
from .worktrees import add_worktree, changes_in, has_unmerged_work, ignored_files, remove_worktree

MOST_SESSIONS = 100  # that run at once
MOST_LOOPS = 50  # of one session
EVENTS_IN_OUTPUT = 500
CTRL_C = b"\x03"

# The methods of Fleet that a client may call. Its other methods are for the daemon.
OPERATIONS = frozenset(
    {
        "add_loop",
        "approve",
        "arrange",
        "change_loop",
        "create",
        "delete",
        "diff",
        "edit_playbook",
        "events",
        "interrupt",
        "keys",
        "loop",
        "loops",
        "output",
        "playbook",
        "send",
        "session",
        "sessions",
        "stop",
    }
)


class Fleet:
    """Every session. Where a method takes an `id`, any start of one that is unique will do."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._sessions: dict[str, Session] = {}
        for name in names_in(fleet_path("sessions")):
            try:
                record = stored(fleet_path("sessions", name, "session.json"), "session")
                if record:
                    self._sessions[name] = Session({**record, "id": name}, self._lock)
            except FleetError as error:
                print(f"Skipping the session {name}: {error}", file=sys.stderr, flush=True)

    def resume(self) -> None:
        """Start the sessions that had not ended when the last daemon did.

        A command that was running by itself is not run a second time.
        """
        for session in self._in_order():
            if session.record["state"] in ENDED:
                continue
            end_marked_processes(session.id)
            with contextlib.suppress(FleetError):
                if session.record["is_headless"]:
                    session.update(state="errored", error="The daemon ended while it ran.")
                else:
                    session.take_back()
                    session.start()

    def pause(self) -> None:
        """End all the sessions' processes at once, so that the next daemon can resume them."""
        for session in self._in_order():
            if session.terminal:
                with contextlib.suppress(OSError):
                    session.take_back()
        threads = [
            threading.Thread(target=session.end, args=["paused"]) for session in self._in_order()
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def fire_loops(self) -> None:
        """Send each running session the prompts of its loops that are due."""
        for session in self._in_order():
            if session.record["loops"] and session.terminal:
                with contextlib.suppress(FleetError, OSError):
                    self._queue_due_prompts(session)
                    session.deliver()

    def _queue_due_prompts(self, session: Session) -> None:
        """Put the due prompts into the inbox, except those that still wait from an earlier turn."""
        with self._lock:
            loops = session.record["loops"]
            count_before = len(loops)
            prompts = due_prompts(loops)
            some_have_expired = len(loops) < count_before
            if prompts or some_have_expired:
                new = [prompt for prompt in prompts if prompt not in session.waiting()]
                session.update(inbox=[*session.record["inbox"], *new])

    def _in_order(self) -> list[Session]:
        with self._lock:
            return sorted(self._sessions.values(), key=lambda session: _place(session.record))

    def find(self, start_of_id: str) -> Session:
        """Return the one session whose id starts like this, or raise FleetError."""
        found = []
        if start_of_id:
            found = [session for session in self._in_order() if session.id.startswith(start_of_id)]
        if len(found) != 1:
            problem = "More than one session" if found else "No session"
            raise FleetError(f"{problem} has the id {start_of_id!r:.40}. See `zsmith fleet ls`.")
        return found[0]

    def sessions(self) -> list[Json]:
        return [session.summary() for session in self._in_order()]

    def session(self, id: str) -> Json:
        return self.find(id).summary()

    def create(
        self, record: Json, first_arguments: list[str], environment: Json, worktree: bool
    ) -> Json:
        """Start a session and return its summary. One that cannot start is not kept."""
        running = [session for session in self._in_order() if session.terminal]
        if len(running) >= MOST_SESSIONS:
            raise FleetError(f"{MOST_SESSIONS} sessions are running. Stop one first.")
        if not os.path.isdir(record["cwd"]):
            raise FleetError(f"There is no folder {record['cwd']}.")
        name = os.urandom(4).hex()
        defaults = _default_record()
        tree = add_worktree(record["cwd"], name) if worktree else {}
        session = Session({**defaults, **record, **tree, "id": name}, self._lock)
        session.environment = environment
        with self._lock:
            session.update()
            self._sessions[name] = session
        try:
            session.start(first_arguments)
        except FleetError:
            self.delete(name, force=True)
            raise
        return session.summary()

    def events(self, id: str, start: int | None = None, limit: int = 20) -> list[Json]:
        return self.find(id).events.read(start, limit)

    def output(self, id: str) -> str:
        """Return what a session has said lately: a coding agent's events, or a program's output."""
        session = self.find(id)
        if not session.is_code:
            return session.output()
        lines = []
        for event in session.events.read(None, EVENTS_IN_OUTPUT):
            if event["kind"] != "status":
                speaker = event.get("role", event["kind"])
                lines.append(f"[{speaker}] {event['text']}")
        if session.record["state"] in ENDED:
            lines.append(session.record.get("error", ""))
        return "\n".join(lines).strip()

    def diff(self, id: str) -> str:
        return changes_in(self.find(id).record)

    def send(self, id: str, text: str) -> None:
        if not text.strip() and self.find(id).is_code:
            raise FleetError("The text is empty.")
        self.find(id).send(text)

    def keys(self, id: str, bytes_b64: str) -> None:
        self.find(id).type(base64.b64decode(bytes_b64, validate=True))

    def interrupt(self, id: str) -> None:
        session = self.find(id)
        if session.is_code:
            session.tell(interrupt=True)
        else:
            session.type(CTRL_C)

    def approve(self, id: str, number: int, is_approved: bool) -> None:
        """Answer the approval with this number, if the session still waits for it."""
        session = self.find(id)
        pending = session.record["approval"] or {}
        if pending.get("number") != number:
            raise FleetError(f"{session.id} no longer waits for that approval.")
        session.update(approval=None, state="running")
        session.tell(number=number, answer="y" if is_approved else "n")

    def stop(self, id: str, at_once: bool = False) -> None:
        self.find(id).end("done", at_once)

    def delete(self, id: str, force: bool = False) -> None:
        """Delete a session and its sub-agents. Without `force`, refuse to lose unmerged work.

        The check is repeated once they have stopped, so that none adds work after it.
        """
        family = self._family(self.find(id))
        if not force:
            _refuse_unmerged_work(family)
        for session in family:
            session.end("done")
        if not force:
            _refuse_unmerged_work(family)
        for session in family:
            if session.record["worktree"]:
                remove_worktree(session.record["worktree"])
            with self._lock:
                self._sessions.pop(session.id, None)
                remove_tree(session.path())
            for ending in (".jsonl", ".json", ".undo"):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(home_path("code", "sessions", session.id + ending))

    def _family(self, parent: Session) -> list[Session]:
        """Return a session, and after it all of its descendants."""
        family = [parent]
        for session in self._in_order():
            if session.record["parent"] == parent.id:
                family += self._family(session)
        return family

    def arrange(self, id: str, position: str = "", **fields: Any) -> None:
        """Set `title`, `pinned` or `group`, and move a session "up", "down", "top" or "bottom"."""
        settable = ("title", "pinned", "group")
        with self._lock:
            session = self.find(id)
            session.update(**{name: value for name, value in fields.items() if name in settable})
            self._move(session, position)

    def _move(self, session: Session, direction: str) -> None:
        """Move a session within its section of the list, by dealing out the same positions anew."""
        section = _section(session.record)
        peers = [peer for peer in self._in_order() if _section(peer.record) == section]
        positions = [peer.record["position"] for peer in peers]
        here = peers.index(session)
        targets = {"up": max(here - 1, 0), "down": here + 1, "top": 0, "bottom": len(peers)}
        del peers[here]
        peers.insert(targets.get(direction, here), session)
        for peer, position in zip(peers, positions):
            if peer.record["position"] != position:
                peer.update(position=position)

    def loops(self, id: str = "") -> list[Json]:
        """Return the loops of one session, or of all."""
        sessions = [self.find(id)] if id else self._in_order()
        loops = []
        for session in sessions:
            for loop in session.record["loops"]:
                loops.append({**loop, "session": session.id})
        return loops

    def add_loop(self, id: str, prompt: str, interval: float, lasting: float = 0) -> Json:
        with self._lock:
            session = self.find(id)
            loop = new_loop(prompt, interval, lasting)
            if not prompt.strip() or len(session.record["loops"]) >= MOST_LOOPS:
                raise FleetError(f"A loop needs a prompt, and a session may have {MOST_LOOPS}.")
            if session.record["state"] in ENDED:
                raise FleetError(f"The session {session.id} has ended, so no loop would fire.")
            session.update(loops=[*session.record["loops"], loop])
        return {**loop, "session": session.id}

    def loop(self, loop: str) -> Json:
        """Return the loop that has this id."""
        for found in self.loops():
            if found["id"] == loop:
                return found
        raise FleetError(f"There is no loop {loop!r:.40}.")

    def change_loop(self, loop: str, changes: Json | None) -> None:
        """Change the fields of the loop that has this id. If `changes` is None, remove it."""
        with self._lock:
            session = self.find(self.loop(loop)["session"])
            if changes and "interval" in changes:
                changes["next"] = time.time() + changes["interval"]
            loops = []
            for existing in session.record["loops"]:
                if existing["id"] != loop:
                    loops.append(existing)
                elif changes is not None:
                    loops.append({**existing, **changes})
            session.update(loops=loops)

    def playbook(self, id: str) -> Json:
        book = read_playbook(self.find(id).path("playbook.json"))
        return {"markdown": book["markdown"], "version": book["version"]}

    def edit_playbook(self, id: str, edits: list[Json], note: str) -> Json:
        with self._lock:
            path = self.find(id).path("playbook.json")
            return {"version": edit_playbook(path, edits, note)}


def _default_record() -> Json:
    now = time.time()
    return {
        "state": "pending",
        "group": "",
        "pinned": False,
        "position": now,
        "created": now,
        "loops": [],
        "parent": "",
        "worktree": None,
        "has_keys": True,
        "model": "",
        "tokens": 0,
        "approval": None,
    }


def _refuse_unmerged_work(sessions: list[Session]) -> None:
    for session in sessions:
        tree = session.record["worktree"]
        if not tree:
            continue
        if has_unmerged_work(tree):
            raise FleetError(
                f"{session.id} has unmerged work in {tree['path']}. Commit it and merge "
                f"{tree['branch']}, or discard it with `zsmith fleet rm --force {sessions[0].id}`."
            )
        if names := ignored_files(tree):
            raise FleetError(
                f"{session.id} has files in {tree['path']} that git ignores, and so no merge has "
                f"kept: {listed(names)}. Move them, or discard them with "
                f"`zsmith fleet rm --force {sessions[0].id}`."
            )


def _section(record: Json) -> tuple[bool, str]:
    """Return the part of the list that a session is in: pinned ones first, and then by group."""
    return not record["pinned"], record["group"]


def _place(record: Json) -> tuple[tuple[bool, str], float]:
    return _section(record), record["position"]
