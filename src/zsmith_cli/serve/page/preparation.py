"""Loading a local model and indexing the documents, before the first question needs them."""

from __future__ import annotations

import contextlib
import threading

from zsmith import (
    CONSOLE,
    POLL_SECONDS,
    PROGRESS_LISTENER,
    Cancelled,
    CancelToken,
    Control,
    Conversation,
    DocumentIndex,
    MeaningSearch,
    RunScope,
    ZsmithError,
    documents_of,
    embedding_model,
    gap_lines,
    report_progress,
    set_for_now,
)

_MOST_GAPS_NAMED = 20
_ENDING_SECONDS = 3  # for the thread to end once it is cancelled


class Preparation:
    """Indexes the documents and loads the model, once and on a thread of its own.

    Attributes:
        progress: What it is doing, or "".
        problems: What has failed, and what could not be read.
    """

    def __init__(self, conversation: Conversation) -> None:
        self.progress = ""
        self.problems: list[str] = []
        self._conversation = conversation
        self._cancel = CancelToken()
        self._can_answer = threading.Event()
        self._thread = threading.Thread(target=self._run, name="zsmith-prepare", daemon=True)
        self._starting = threading.Lock()

    @property
    def is_working(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        """Start the work, unless that has been done."""
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()

    def wait(self, cancel: CancelToken) -> None:
        """Pass on the progress until a question can be answered. Raises Cancelled."""
        self.start()
        reported = ""
        while not self._can_answer.wait(POLL_SECONDS):
            cancel.check()
            if self.progress != reported:
                reported = self.progress
                report_progress(reported)
        report_progress("")

    def close(self) -> None:
        self._cancel.cancel()
        if self.is_working:
            self._thread.join(_ENDING_SECONDS)

    def _run(self) -> None:
        in_scope = self._conversation.scope(Control(self._cancel), takes_turn=False)
        try:
            listening = set_for_now(PROGRESS_LISTENER, self._note_progress)
            with contextlib.suppress(Cancelled), listening, in_scope as scope:
                self._prepare(scope)
        except ZsmithError as error:
            CONSOLE.warn(str(error))
            self.problems.append(str(error))
        finally:
            self._can_answer.set()

    def _note_progress(self, text: str) -> None:
        self.progress = text
        CONSOLE.progress(text)

    def _prepare(self, scope: RunScope) -> None:
        collection = documents_of(self._conversation.definition.tools)
        index = DocumentIndex(collection, scope.config) if collection else None
        if index:
            self.problems += gap_lines(index.refresh(), _MOST_GAPS_NAMED)
        if scope.model.provider == "local":
            scope.model.context_window(scope)  # which loads it
        self._can_answer.set()  # until a passage is embedded, it is found by its words
        if not index:
            return
        if embedder := embedding_model(scope.config):
            index.embed(MeaningSearch(embedder, scope.config), seconds=None)
