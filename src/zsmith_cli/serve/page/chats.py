"""The routes of the page's conversations."""

from __future__ import annotations

import contextlib
import os
import tempfile
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from zsmith import (
    Agent,
    CancelToken,
    ConfigError,
    Definition,
    Json,
    Task,
    conversation_of,
    new_task,
    resuming_task,
    session_path,
    well_formed_json,
)

from ..exchange import Exchange, Refusal
from ..jobs import Jobs
from .logs import Log, outcome_of
from .paused_work import PausedWork
from .preparation import Preparation
from .runs import PageRun, shown_approval
from .shelves import Shelf, item_of, visitor_of
from .uploads import saved_uploads

_DECISION_FORM = 'Send `decisions` as a list of {"call_id": ..., "approve": true, "reason": ...}.'


class Chats:
    """Each conversation is a log, which the person reads, and a session, which the model does."""

    def __init__(self, agent: Agent, jobs: Jobs, preparation: Preparation) -> None:
        self._agent = agent
        self._config = conversation_of(agent).definition.config
        self._jobs = jobs
        self._preparation = preparation
        self._runs: weakref.WeakValueDictionary[str, PageRun] = weakref.WeakValueDictionary()
        self.paused_work = PausedWork()
        self.shelf = Shelf(self._config.agent_path("page", "conversations"))

    def send(self, exchange: Exchange) -> Json:
        """Take a message: as a prompt, or as the answer to a question that the agent has asked."""
        body = well_formed_json(exchange.json())
        text = body.get("text")
        if not (isinstance(text, str) and text.strip()):
            raise Refusal(400, "The message has no text. Write what you want to know.")
        log = self.shelf.log(exchange)
        prompt, names = self._prompt(text, body.get("files") or [])
        first = {"kind": "prompt", "text": text, "files": names}
        with log.locked():
            if _has_arrived_before(first, log, body):
                return {}
            if not log.live.get("is_asking"):
                self._start(exchange, log, lambda own: prompt._replace(definition=own), first)
            elif names:
                raise Refusal(400, "The answer to a question cannot have files. Remove them.")
            else:
                self._runs[log.path].answer(text)
        return {}

    def _prompt(self, text: str, files: Any) -> tuple[Task, list[str]]:
        """Read the files now, so that one which cannot be read is refused with its message."""
        with tempfile.TemporaryDirectory(prefix="zsmith-") as folder:
            paths = saved_uploads(files, folder)
            try:
                task = new_task(conversation_of(self._agent).definition, text, files=paths)
            except ConfigError as error:
                message = str(error)
                for path in paths:
                    message = message.replace(os.path.dirname(path) + os.sep, "")
                raise Refusal(400, message) from None
        return task, list(map(os.path.basename, paths))

    def decide(self, exchange: Exchange) -> Json:
        """Go on with a paused run. The reasons follow the calls' results, as the person's words."""
        body = well_formed_json(exchange.json())
        decisions = _checked_decisions(body.get("decisions"))
        approved = {each["call_id"]: each["approve"] for each in decisions}
        log = self.shelf.existing_log(exchange)
        first = {"kind": "decisions", "decisions": decisions}
        with log.locked():
            if _has_arrived_before(first, log, body):
                return {}
            tools = {each["call_id"]: each["tool"] for each in log.entries[-1].get("pending", ())}
            if not tools:
                raise Refusal(409, "Nothing here waits for a decision any more.")
            if sorted(tools) != sorted(each["call_id"] for each in decisions):
                raise Refusal(409, f"Decide on each of these calls once: {', '.join(tools)}.")
            reasons = _reasons_in(decisions, tools)
            self._start(
                exchange, log, lambda own: resuming_task(own, approved, None), first, reasons
            )
        return {}

    def _start(
        self,
        exchange: Exchange,
        log: Log,
        task_for: Callable[[Definition], Task],
        first: Json,
        reasons: Sequence[str] = (),
    ) -> None:
        """Start a run. Reasons that the model has not read by its end go to the next one."""
        log.refuse_if_working()
        session = _session_of(exchange)
        unheard = log.entries[-1].get("unheard", []) if log.entries else []
        remarks = [*unheard, *reasons]
        run = PageRun(log)
        self._runs[log.path] = run

        def perform(agent: Agent, cancel: CancelToken) -> Json:
            self._preparation.wait(cancel)
            for remark in remarks:
                agent.steer(remark)
            conversation = conversation_of(agent)
            return run.perform(conversation, task_for(conversation.definition), cancel)

        def work(cancel: CancelToken) -> Json:
            with self._agent.fork() as agent:
                agent.with_user(run).with_deferred_approval().with_session(session)
                conversation_of(agent).resources = self.paused_work.take(session)
                end = outcome_of(lambda: perform(agent, cancel))
                pending = list(map(shown_approval, agent.pending))
                if pending:
                    self.paused_work.keep(session, conversation_of(agent))
            return {**end, "pending": pending, "unheard": [] if run.has_replied else remarks}

        log.start(self._jobs, work, first, title=first.get("text", ""))

    def delete(self, exchange: Exchange) -> Json:
        log = self.shelf.log(exchange)
        with log.locked():
            log.delete()
            self.paused_work.drop(_session_of(exchange))
            with contextlib.suppress(FileNotFoundError):
                os.unlink(session_path(self._config, _session_of(exchange)))
        return {}


def _session_of(exchange: Exchange) -> str:
    return f"page-{visitor_of(exchange)}-{item_of(exchange)}"


def _has_arrived_before(entry: Json, log: Log, body: Json) -> bool:
    """Say whether a request is a repeat. Refuse any other that has not seen every entry."""
    seen = body.get("after", len(log.entries))
    if seen == len(log.entries):
        return False
    if isinstance(seen, int) and log.entries[seen : seen + 1] == [entry]:
        return True
    raise Refusal(409, "This conversation has changed meanwhile. Read it, and send again.")


def _checked_decisions(given: Any) -> list[Json]:
    if not (isinstance(given, list) and all(isinstance(each, dict) for each in given)):
        raise Refusal(400, _DECISION_FORM)
    kinds = {"call_id": str, "approve": bool, "reason": str}
    decisions = []
    for each in given:
        decision = {"reason": "", **each}
        if not all(isinstance(decision.get(name), kind) for name, kind in kinds.items()):
            raise Refusal(400, _DECISION_FORM)
        decisions.append({name: decision[name] for name in kinds})
    return decisions


def _reasons_in(decisions: list[Json], tools: dict[str, str]) -> list[str]:
    """Where several calls were decided, a reason says which one it is about."""
    given = [each for each in decisions if each["reason"].strip()]
    if len(decisions) == 1:
        return [each["reason"] for each in given]
    numbers = {call_id: number for number, call_id in enumerate(tools, 1)}
    return [
        f"About call {numbers[each['call_id']]}, {tools[each['call_id']]}: {each['reason']}"
        for each in given
    ]
