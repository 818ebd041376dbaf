"""`extract` as a batch: a job for each source, and their results in the order of the sources."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ...base.cancel import CancelToken
from ...base.errors import ConfigError, OutputError
from ...base.files import absolute_path
from ...base.jsondata import Json
from ...base.text import text_digest
from ...core.evidence import FieldEvidence
from ...core.messages import Usage
from ...core.plain import plain_value
from ...extraction.dates import DATE_ORDERS
from ...extraction.fields import COPIED_KINDS, WantedField
from ...extraction.lessons import ExtractionExample, Lessons, lessons_from
from ...extraction.reading import ExtractionPlan
from ...extraction.sources import ExtractionSources, SourceItem
from ...extraction.targets import ExtractionTarget
from ...extraction.text import text_to_show
from ...system.console import CONSOLE
from ..conversation import Conversation
from ..hooks import Hooks
from ..subagent import Delegate
from ..task import Result
from .engine import Batch, SharedByJobs, why_stopped
from .extraction_job import ExtractionJob, ExtractionSetup, with_evidence
from .journal import ResultJournal
from .provenance import script_digest, setup_digest

if TYPE_CHECKING:
    import concurrent.futures


class Extraction:
    """One batch of extractions. Whatever is wrong with its setup raises before any source is read.

    Args:
        conversation: Has the model, the instructions and the hooks.
        fields: What to look for.
        examples: Sources with their right values, the most instructive first.
        executor: Where to run the jobs. By default, on threads.
        cancel: Stops the batch.

    Attributes:
        warning: What the results so far cannot show, or "".
    """

    def __init__(
        self,
        conversation: Conversation,
        fields: Sequence[WantedField],
        examples: Iterable[tuple[SourceItem, Json]] | None = None,
        executor: concurrent.futures.Executor | None = None,
        cancel: CancelToken | None = None,
    ) -> None:
        config = conversation.definition.config
        config.choice("extract.date.order", DATE_ORDERS)
        if config.number("extract.confidence") > 1:
            config.reject("extract.confidence", "a number from 0 to 1")
        if executor is None:
            conversation.open_model()  # a missing one would fail each source alike
        lessons = _screened_lessons(conversation, examples, fields) if examples else Lessons()
        self.warning = ""
        self._conversation = conversation
        self._plan = ExtractionPlan(fields, lessons)
        self._batch = Batch(config, cancel, executor)
        self._judged = [field.name for field in fields if field.kind not in COPIED_KINDS]

    @property
    def stopped(self) -> Result | None:
        """If the batch has stopped early, the result for each source that was not read."""
        return self._batch.stopped

    def while_waiting(self, action: Callable[[], None]) -> None:
        """Have an action called often, on the caller's thread, while results are awaited."""
        self._batch.while_waiting = action

    def results(
        self,
        sources: Iterable[SourceItem],
        total: int | None,
        journal: str | None,
        with_unread: bool,
    ) -> Generator[tuple[ExtractionJob, Result], None, None]:
        """Yield each job with its result, whose `output` is the JSON of each field.

        Args:
            sources: What to read.
            total: How many sources there are, if that is known.
            journal: The path of a file that has earlier results, and gets each new one at once.
            with_unread: Whether to go on to the last source if the batch stops early.
        """
        if not journal:
            yield from self._results_in_order(sources, total, None, with_unread)
            return
        with contextlib.closing(ResultJournal(journal)) as opened:
            yield from self._results_in_order(sources, total, opened, with_unread)

    def _results_in_order(
        self,
        sources: Iterable[SourceItem],
        total: int | None,
        journal: ResultJournal | None,
        with_unread: bool,
    ) -> Generator[tuple[ExtractionJob, Result], None, None]:
        setup = self._setup_digest() if journal else ""
        shared = SharedByJobs(ExtractionSetup(self._conversation, self._plan))
        waiting: collections.deque[ExtractionJob] = collections.deque()  # made, but not yielded
        ended: dict[int, Result] = {}  # by the numbers of waiting jobs
        items = enumerate(sources)

        def jobs() -> Iterator[ExtractionJob]:
            for number, item in items:
                digest = item.digest() if journal else ""
                job = ExtractionJob(shared, number, item, digest)
                waiting.append(job)
                yield job

        def stored(job: ExtractionJob) -> Result | None:
            return _stored_extraction(journal, setup, job) if journal else None

        with contextlib.closing(self._batch.results(jobs(), total, stored)) as results:
            for job, result in results:
                if journal:
                    _store_extraction(journal, setup, job, result)
                self._warn_if_unweighed(result)
                ended[job.number] = result
                while waiting and waiting[0].number in ended:
                    first = waiting.popleft()
                    yield first, ended.pop(first.number)

        # Only a batch that has stopped early has jobs or sources left.
        unread = self.stopped if with_unread else None
        for job in waiting:
            if known := ended.get(job.number, unread):
                yield job, known
        if unread:
            for number, item in items:
                yield ExtractionJob(shared, number, item, ""), unread

    def _setup_digest(self) -> str:
        """Return a digest of all that a result depends on, apart from its source."""
        definition = self._conversation.definition
        lessons = self._plan.lessons
        shown = [message.content for message in lessons.messages]
        runs_users_code = definition.hooks or not isinstance(definition.system_prompt, str)
        code = script_digest() if runs_users_code else ""
        facts = ascii([self._plan.fields, shown, lessons.date_order, code])
        return setup_digest(self._conversation, with_limits=False, sources=text_digest(facts))

    def _warn_if_unweighed(self, result: Result) -> None:
        """Warn once if the model gives no confidence for its values."""
        has_confidence = any(each.confidence is not None for each in result.evidence.values())
        if has_confidence or not result.model:
            return
        warning = (
            f"{result.model} does not say how sure it is, so a copied value is only checked "
            "against its source."
        )
        if self._judged:
            warning += f" Nothing checks {', '.join(self._judged)}."
        self.warning = warning
        CONSOLE.warn_once(warning)


def _screened_lessons(
    conversation: Conversation,
    examples: Iterable[tuple[SourceItem, Json]],
    fields: Sequence[WantedField],
) -> Lessons:
    """Prepare the examples. The model sees their text too, so that passes the prompt hooks."""
    with conversation.scope(takes_turn=False) as scope:
        hooks = Hooks(conversation.definition.hooks, scope)

        def shown(item: SourceItem) -> str:
            text = text_to_show(item.document(scope.config))
            if not text:
                raise ValueError("it has no text")
            return str(hooks.apply("prompt", text))

        readable = (
            ExtractionExample(item.name, functools.partial(shown, item), values)
            for item, values in examples
        )
        return lessons_from(readable, fields)


def _store_extraction(
    journal: ResultJournal, setup: str, job: ExtractionJob, result: Result
) -> None:
    """Put a result into the journal, if it is a new success."""
    is_new_success = result.stop_reason == "end_turn" and result.duration  # a stored one has none
    if not job.digest or not is_new_success:
        return
    stored = {
        "text": result.text,
        "values": result.output,
        "run_id": result.run_id,
        "model": result.model,
        "evidence": {name: each._asdict() for name, each in result.evidence.items()},
    }
    journal.put(setup + job.digest, stored)


def _stored_extraction(journal: ResultJournal, setup: str, job: ExtractionJob) -> Result | None:
    """Return a job's earlier result. It has no usage and no duration, as it costs nothing now."""
    if not job.digest:
        return None
    stored = journal.get(setup + job.digest)
    if not stored:
        return None
    evidence = {name: FieldEvidence(**each) for name, each in stored["evidence"].items()}
    result = Result(stored["text"], stored["values"], stored["run_id"], Usage(), "end_turn")
    return with_evidence(result._replace(model=stored["model"], cost=0.0), evidence)


def extracted_results(
    agent: Delegate,
    sources: Any,
    output_type: Any,
    column: str | Sequence[str] | None,
    examples: Iterable[tuple[Any, Any]] | None,
    resume: str | os.PathLike[str] | None,
    executor: concurrent.futures.Executor | None,
) -> Iterator[Result]:
    """Check the arguments of `Agent.extract`, and return its results."""
    conversation = agent._conversation
    config = conversation.definition.config
    target = ExtractionTarget(output_type)
    if isinstance(column, str):
        column = [column]
    columns = list(column or ())
    journal = os.path.realpath(absolute_path(resume)) if resume else ""
    journal_files = {journal, f"{journal}-wal"}
    items = ExtractionSources(
        sources, columns, config, is_excluded=lambda path: path in journal_files
    )
    taught = []
    for source, values in examples or ():
        item = _example_item(source, columns, conversation)
        taught.append((item, target.fields_of(plain_value(values, by_alias=True))))
    if executor is None:
        conversation.open_model()  # for the fork too
    fork = agent.fork()  # a subclass may add its guards there
    cancel = conversation.new_batch()
    extraction = Extraction(fork._conversation, target.fields, taught, executor, cancel)

    def results() -> Iterator[Result]:
        ended = extraction.results(items, items.total, journal, with_unread=True)
        with contextlib.closing(fork), contextlib.closing(ended):
            for job, result in ended:
                named = result._replace(source=job.item.name, row=job.item.row)
                yield _typed_extraction(named, target)
        if extraction.stopped and extraction.stopped.stop_reason != "cancelled":
            CONSOLE.warn(why_stopped(extraction.stopped))

    return results()


def _example_item(source: Any, columns: Sequence[str], conversation: Conversation) -> SourceItem:
    config = conversation.definition.config
    items = list(ExtractionSources(source, columns, config, as_documents=True))
    if len(items) != 1:
        raise ConfigError("An example is a pair of one file or row, and its right values.")
    return items[0]


def _typed_extraction(result: Result, target: ExtractionTarget) -> Result:
    if result.output is None:
        return result
    try:
        return result._replace(output=target.output(result.output))
    except OutputError as error:
        return result._replace(output=None, stop_reason="error", error=error)
