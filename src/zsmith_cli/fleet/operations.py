"""The fleet's sessions. Each public method is an operation that a client can ask for."""

from __future__ import annotations

import base64
import contextlib
import os
import sys
import threading
import time
from typing import Any

from zsmith import Json, do_nothing, home_path, names_in, remove_tree

from .loops import due_prompts, new_loop
from .playbook import edit_playbook, read_playbook
from .records import stored
from .session import ENDED, Session, end_marked_processes
from .wire import FleetError, fleet_path
from .worktrees import add_worktree, changes_in, has_unmerged_work, remove_worktree

MOST_SESSIONS, MOST_LOOPS = 100, 50  # that run at once; of one session


class Fleet:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._sessions: dict[str, Session] = {}
        for name in names_in(fleet_path("sessions")):
            try:
                if record := stored(fleet_path("sessions", name, "session.json"), "session"):
                    self._sessions[name] = Session({**record, "id": name}, self._lock)
            except FleetError as error:
                print(f"Skipping the session {name}: {error}", file=sys.stderr, flush=True)

    def _resume(self) -> None:
        """A command that was running by itself is not run a second time."""
        for session in (x for x in self._in_order() if x.record["state"] not in ENDED):
            end_marked_processes(session.id)
            with contextlib.suppress(FleetError):
                if session.record["is_headless"]:
                    session.update(state="errored", error="The daemon ended while it ran.")
                else:
                    session.take_back()
                    session.start()

    def _pause(self) -> None:
        for session in (x for x in self._in_order() if x.terminal):
            with contextlib.suppress(OSError):
                session.take_back()
        threads = [threading.Thread(target=x.end, args=["paused"]) for x in self._in_order()]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    def _fire_loops(self) -> None:
        for session in (x for x in self._in_order() if x.record["loops"] and x.terminal):
            with contextlib.suppress(FleetError, OSError):
                with self._lock:
                    count = len(session.record["loops"])
                    prompts = due_prompts(session.record["loops"])
                    if prompts or len(session.record["loops"]) < count:
                        new = (x for x in prompts if x not in session.waiting())
                        session.update(inbox=[*session.record["inbox"], *new])
                session.deliver()

    def _in_order(self) -> list[Session]:
        with self._lock:
            return sorted(self._sessions.values(), key=lambda x: _place(x.record))

    def _find(self, start_of_id: str) -> Session:
        found = [x for x in self._in_order() if start_of_id and x.id.startswith(start_of_id)]
        if len(found) != 1:
            problem = "More than one session" if found else "No session"
            raise FleetError(f"{problem} has the id {start_of_id!r:.40}. See `zsmith fleet ls`.")
        return found[0]

    def sessions(self) -> list[Json]:
        return [session.summary() for session in self._in_order()]

    def session(self, id: str) -> Json:
        return self._find(id).summary()

    def create(
        self, record: Json, first_arguments: list[str], environment: Json, worktree: bool
    ) -> Json:
        if sum(bool(session.terminal) for session in self._in_order()) >= MOST_SESSIONS:
            raise FleetError(f"{MOST_SESSIONS} sessions are running. Stop one first.")
        if not os.path.isdir(record["cwd"]):
            raise FleetError(f"There is no folder {record['cwd']}.")
        name, now = os.urandom(4).hex(), time.time()
        usual: Json = dict(
            state="pending", group="", pinned=False, position=now, created=now, loops=[]
        )
        usual.update(parent="", worktree=None, has_keys=True, model="", tokens=0, approval=None)
        tree = add_worktree(record["cwd"], name) if worktree else {}
        session = Session({**usual, **record, **tree, "id": name}, self._lock)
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
        return self._find(id).events.read(start, limit)

    def output(self, id: str) -> str:
        session = self._find(id)
        if not session.is_code:
            return session.output()
        said = (x for x in session.events.read(None, 500) if x["kind"] != "status")
        lines = [f"[{event.get('role', event['kind'])}] {event['text']}" for event in said]
        last_words = session.record.get("error", "") if session.record["state"] in ENDED else ""
        return "\n".join([*lines, last_words]).strip()

    def diff(self, id: str) -> str:
        return changes_in(self._find(id).record)

    def send(self, id: str, text: str) -> None:
        if not text.strip() and self._find(id).is_code:
            raise FleetError("The text is empty.")
        self._find(id).send(text)

    def keys(self, id: str, bytes_b64: str) -> None:
        self._find(id).type(base64.b64decode(bytes_b64, validate=True))

    def interrupt(self, id: str) -> None:
        session = self._find(id)
        if session.is_code:
            session.tell(interrupt=True)
        else:
            session.type(b"\x03")

    def approve(self, id: str, number: int, is_approved: bool) -> None:
        session = self._find(id)
        if (session.record["approval"] or {}).get("number") != number:
            raise FleetError(f"{session.id} no longer waits for that approval.")
        session.update(approval=None, state="running")
        session.tell(number=number, answer="y" if is_approved else "n")

    def stop(self, id: str, at_once: bool = False) -> None:
        self._find(id).end("done", at_once)

    def delete(self, id: str, force: bool = False) -> None:
        """With its sub-agents. They are stopped first, so that none adds work after the check."""
        family = self._family(self._find(id))
        check = do_nothing if force else _refuse_unmerged_work
        check(family)
        for session in family:
            session.end("done")
        check(family)
        for session in family:
            if session.record["worktree"]:
                remove_worktree(session.record["worktree"])
            with self._lock:
                self._sessions.pop(session.id, None)
                remove_tree(session.path())
            for ending in (".jsonl", ".json"):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(home_path("code", "sessions", session.id + ending))

    def _family(self, parent: Session) -> list[Session]:
        children = (x for x in self._in_order() if x.record["parent"] == parent.id)
        return [parent, *(session for child in children for session in self._family(child))]

    def arrange(self, id: str, position: str = "", **fields: Any) -> None:
        """Sets `title`, `pinned` or `group`, and moves it "up", "down", "top" or "bottom"."""
        with self._lock:
            session = self._find(id)
            session.update(**{k: x for k, x in fields.items() if k in ("title", "pinned", "group")})
            peers = [
                x for x in self._in_order() if _place(x.record)[:2] == _place(session.record)[:2]
            ]
            here, places = peers.index(session), [peer.record["position"] for peer in peers]
            target = dict(up=max(here - 1, 0), down=here + 1, top=0, bottom=len(peers))
            peers.insert(target.get(position, here), peers.pop(here))
            for peer, place in zip(peers, places):
                if peer.record["position"] != place:
                    peer.update(position=place)

    def loops(self, id: str = "") -> list[Json]:
        sessions = [self._find(id)] if id else self._in_order()
        return [{**loop, "session": x.id} for x in sessions for loop in x.record["loops"]]

    def add_loop(self, id: str, prompt: str, interval: float, lasting: float = 0) -> Json:
        with self._lock:
            session, loop = self._find(id), new_loop(prompt, interval, lasting)
            if not prompt.strip() or len(session.record["loops"]) >= MOST_LOOPS:
                raise FleetError(f"A loop needs a prompt, and a session may have {MOST_LOOPS}.")
            if session.record["state"] in ENDED:
                raise FleetError(f"The session {session.id} has ended, so no loop would fire.")
            session.update(loops=[*session.record["loops"], loop])
        return {**loop, "session": session.id}

    def loop(self, loop: str) -> Json:
        for found in self.loops():
            if found["id"] == loop:
                return found
        raise FleetError(f"There is no loop {loop!r:.40}.")

    def change_loop(self, loop: str, changes: Json | None) -> None:
        """Without changes, it is removed."""
        with self._lock:
            session = self._find(self.loop(loop)["session"])
            if changes and "interval" in changes:
                changes["next"] = time.time() + changes["interval"]
            kept = (x for x in session.record["loops"] if x["id"] != loop or changes is not None)
            session.update(
                loops=[{**x, **changes} if changes and x["id"] == loop else x for x in kept]
            )

    def playbook(self, id: str) -> Json:
        book = read_playbook(self._find(id).path("playbook.json"))
        return {key: book[key] for key in ("markdown", "version")}

    def edit_playbook(self, id: str, edits: list[Json], note: str) -> Json:
        with self._lock:
            return {"version": edit_playbook(self._find(id).path("playbook.json"), edits, note)}


def _refuse_unmerged_work(sessions: list[Session]) -> None:
    for session in sessions:
        if (tree := session.record["worktree"]) and has_unmerged_work(tree):
            raise FleetError(
                f"{session.id} has unmerged work in {tree['path']}. Commit it and merge "
                f"{tree['branch']}, or discard it with `zsmith fleet rm --force {sessions[0].id}`."
            )


def _place(record: Json) -> tuple[bool, str, float]:
    return not record["pinned"], record["group"], record["position"]
