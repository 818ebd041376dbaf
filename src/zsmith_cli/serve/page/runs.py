"""One run of the agent for the page: from its events and its result to the entries of a log."""

from __future__ import annotations

import contextlib
import queue
import time

from zsmith import (
    POLL_SECONDS,
    Approval,
    CancelToken,
    Control,
    Conversation,
    Event,
    Json,
    Result,
    Task,
    ZsmithError,
    check_cancelled,
    citation_lines,
    dump_json,
    printable,
)

from .logs import STOPPED, Log, end_entry
from .passages import source_with_passage

_ANSWERING_SECONDS = 3600  # then the agent goes on as if nobody were there


class PageRun:
    """Writes a run's events to a log, and is the user interface of its agent.

    It is never asked for an approval: a call that needs one pauses the run.

    Attributes:
        has_replied: Whether the model has given a whole reply, and so has read all before it.
    """

    def __init__(self, log: Log) -> None:
        self.has_replied = False
        self._log = log
        self._draft = ""  # of the reply that is arriving
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()

    def perform(self, conversation: Conversation, task: Task, cancel: CancelToken) -> Json:
        """Run a task, and return the entry that ends it."""
        try:
            result = conversation.run(task, Control(cancel, self._listen))
        except ZsmithError:
            with contextlib.suppress(ZsmithError):
                self._keep_draft()
            raise
        if result.stop_reason in ("end_turn", "max_tokens", "stuck"):
            # The page shows the sources by themselves.
            self._draft = result.text.removesuffix(citation_lines(result.sources))
        history = conversation.history
        sources = [source_with_passage(source, history.messages) for source in result.sources]
        self._keep_draft(sources=sources, doubts=list(result.doubts))
        return end_entry(result.stop_reason, _why_it_ended(result))

    def _listen(self, event: Event) -> None:
        is_own = event.depth == 0  # and not a sub-agent's
        if event.kind == "turn_start" and is_own:
            self._draft = ""
            self._log.show(draft="", progress="")
        elif event.kind == "turn_end" and is_own:
            if event.meta["stop_reason"] not in ("error", "cancelled"):
                self.has_replied = True
        elif event.kind == "text" and is_own:
            self._draft += event.text
            self._log.show(draft=self._draft, progress="")
        elif event.kind == "tool_start":
            self._keep_draft()
            arguments = _shown_arguments(event.content["arguments"])
            self._log.add({"kind": "call", **_names_of_call(event), "arguments": arguments})
        elif event.kind == "tool_end":
            ended = {"outcome": event.meta["outcome"], "text": event.text}
            self._log.add({"kind": "result", **_names_of_call(event), **ended})
        elif event.kind == "notice" and event.meta["topic"] == "retry":
            self._log.show(progress=event.text)
        elif event.kind == "notice":
            self._log.add_notice(event.text)

    def _keep_draft(self, **findings: object) -> None:
        """Turn the text so far into an entry, in one step, so that nobody sees it twice."""
        with self._log.locked():
            if self._draft.strip() or any(findings.values()):
                self._log.add({"kind": "text", "text": self._draft, **findings})
            self._draft = ""
            self._log.show(draft="", progress="")

    def tell(self, message: str) -> None:
        self._log.add({"kind": "text", "text": message})

    def ask(self, question: str) -> str | None:
        """Show a question, and wait for the person's next message."""
        with self._log.locked():
            self._log.add({"kind": "question", "text": question})
            self._log.show(is_asking=True)
        deadline = time.monotonic() + _ANSWERING_SECONDS
        try:
            while time.monotonic() < deadline:
                check_cancelled()
                with contextlib.suppress(queue.Empty):
                    return self._answers.get(timeout=POLL_SECONDS)
            return None
        finally:
            self._log.show(is_asking=False)

    def answer(self, text: str) -> None:
        """Take the answer to the question that is open."""
        self._log.add({"kind": "prompt", "text": text, "files": []})
        self._log.show(is_asking=False)
        self._answers.put(text)

    def approve(self, request: Approval) -> None:
        return None


def _names_of_call(event: Event) -> Json:
    return {
        "call_id": f"{event.run_id}/{event.meta['tool_use_id']}",
        "tool": event.meta["tool"],
        "agent": event.agent if event.depth else "",
    }


def _shown_arguments(arguments: Json) -> list[list[str]]:
    """Return each argument's name and value as printable text.

    Given JSON, a browser would round long numbers and obey control characters.
    """
    pairs = []
    for name, value in arguments.items():
        text = value if isinstance(value, str) else dump_json(value)
        pairs.append([printable(name), printable(text)])
    return pairs


def shown_approval(approval: Approval) -> Json:
    return {
        "call_id": approval.call_id,
        "tool": approval.tool,
        "arguments": _shown_arguments(approval.arguments),
        "doubt": approval.doubt,
    }


def _why_it_ended(result: Result) -> str:
    if result.stop_reason in ("end_turn", "paused"):
        return ""
    if result.stop_reason == "cancelled":
        return STOPPED
    return result.stop_warning()
