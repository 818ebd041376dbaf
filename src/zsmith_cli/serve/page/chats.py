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

_DECISION_FIELDS = {"call_id": str, "approve": bool, "reason": str}
_DECISION_FORM = 'Send `decisions` as a list of {"call_id": ..., "approve": true, "reason": ...}.'


class Chats:
    """Serves the conversations.

    Each is stored twice: as a log for the person to read, and as a session for the model.
    """

    def __init__(self, agent: Agent, jobs: Jobs, preparation: Preparation) -> None:
        self._agent = agent
        self._config = conversation_of(agent).config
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
        task, file_names = self._prompt_task(text, body.get("files") or [])
        first = {"kind": "prompt", "text": text, "files": file_names}

        def task_for(definition: Definition) -> Task:
            return task._replace(definition=definition)

        with log.locked():
            if _has_arrived_before(first, log, body):
                return {}
            if not log.live.get("is_asking"):
                self._start(exchange, log, task_for, first)
            elif file_names:
                raise Refusal(400, "The answer to a question cannot have files. Remove them.")
            else:
                self._runs[log.path].answer(text)
        return {}

    def _prompt_task(self, text: str, files: Any) -> tuple[Task, list[str]]:
        """Return the task for a message, and the names of its files.

        The files are read now, so that a message is refused if one of them cannot be read.
        """
        with tempfile.TemporaryDirectory(prefix="zsmith-") as folder:
            paths = saved_uploads(files, folder)
            try:
                task = new_task(conversation_of(self._agent).definition, text, files=paths)
            except ConfigError as error:
                message = str(error)
                for path in paths:  # the person knows a file by its name alone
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

        def task_for(definition: Definition) -> Task:
            return resuming_task(definition, approved, None)

        with log.locked():
            if _has_arrived_before(first, log, body):
                return {}
            pending = log.entries[-1].get("pending", ())
            tools = {call["call_id"]: call["tool"] for call in pending}
            if not tools:
                raise Refusal(409, "Nothing here waits for a decision any more.")
            if sorted(tools) != sorted(each["call_id"] for each in decisions):
                raise Refusal(409, f"Decide on each of these calls once: {', '.join(tools)}.")
            self._start(exchange, log, task_for, first, _reasons_in(decisions, tools))
        return {}

    def _start(
        self,
        exchange: Exchange,
        log: Log,
        task_for: Callable[[Definition], Task],
        first: Json,
        reasons: Sequence[str] = (),
    ) -> None:
        """Start a run as the log's job.

        Args:
            task_for: Makes the task, from the definition of the fork that runs it.
            first: The entry that starts the run in the log.
            reasons: What the person has said of their decisions. If the model has not read them
                by the end of this run, they go to the next one.
        """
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
            still_unheard = [] if run.has_replied else remarks
            return {**end, "pending": pending, "unheard": still_unheard}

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
    """Say whether a request is a repeat, whose `entry` is in the log already.

    Its `after` is how many entries the browser has seen. Any other request that has missed some
    is refused.
    """
    seen = body.get("after", len(log.entries))
    if seen == len(log.entries):
        return False
    if isinstance(seen, int):
        first_unseen = log.entries[seen : seen + 1]  # empty if `seen` is past the end
        if entry in first_unseen:
            return True
    raise Refusal(409, "This conversation has changed meanwhile. Read it, and send again.")


def _checked_decisions(given: Any) -> list[Json]:
    if not isinstance(given, list):
        raise Refusal(400, _DECISION_FORM)
    return [_checked_decision(each) for each in given]


def _checked_decision(given: Any) -> Json:
    """Return a decision with just its three fields, of which `reason` may have been left out."""
    if not isinstance(given, dict):
        raise Refusal(400, _DECISION_FORM)
    given = {"reason": "", **given}
    decision = {}
    for name, kind in _DECISION_FIELDS.items():
        if not isinstance(given.get(name), kind):
            raise Refusal(400, _DECISION_FORM)
        decision[name] = given[name]
    return decision


def _reasons_in(decisions: list[Json], tools: dict[str, str]) -> list[str]:
    """Return the reasons that were given. Among several calls, each says which it is about.

    `tools` has the tool of each call by the call's id, in the order of the calls.
    """
    explained = [decision for decision in decisions if decision["reason"].strip()]
    if len(decisions) == 1:
        return [decision["reason"] for decision in explained]
    reasons = []
    for decision in explained:
        call_id = decision["call_id"]
        number = list(tools).index(call_id) + 1
        reasons.append(f"About call {number}, {tools[call_id]}: {decision['reason']}")
    return reasons
