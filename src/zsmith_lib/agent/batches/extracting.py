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
from ...extraction.fields import COPIED_KINDS, WantedField
from ...extraction.lessons import ExtractionExample, Lessons, lessons_from
from ...extraction.quotes import DATE_ORDERS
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
        """Stands for each source that was not read, once the batch has stopped early."""
        return self._batch.stopped

    def while_waiting(self, action: Callable[[], None]) -> None:
        self._batch.while_waiting = action

    def results(
        self,
        sources: Iterable[SourceItem],
        total: int | None,
        journal: ResultJournal | None,
        with_unread: bool,
    ) -> Generator[tuple[ExtractionJob, Result], None, None]:
        """Yield each job with its result, whose `output` is the JSON of each field.

        Args:
            sources: What to read.
            total: How many sources there are, if that is known.
            journal: Has the results from earlier times, and gets each new one at once.
            with_unread: Whether to go on to the last source if the batch stops early.
        """
        setup = self._setup_digest() if journal else ""
        shared = SharedByJobs(ExtractionSetup(self._conversation, self._plan))
        waiting: collections.deque[ExtractionJob] = collections.deque()
        ended: dict[int, Result] = {}
        items = enumerate(sources)

        def jobs() -> Iterator[ExtractionJob]:
            for number, item in items:
                waiting.append(
                    ExtractionJob(shared, number, item, item.digest() if journal else "")
                )
                yield waiting[-1]

        def stored(job: ExtractionJob) -> Result | None:
            found = journal.get(setup + job.digest) if journal and job.digest else None
            return _stored_extraction(found) if found else None

        with contextlib.closing(self._batch.results(jobs(), total, stored)) as results:
            for job, result in results:
                if journal and job.digest and result.stop_reason == "end_turn" and result.duration:
                    journal.put(setup + job.digest, _extraction_to_store(result))
                self._warn_if_unweighed(result)
                ended[job.number] = result
                while waiting and waiting[0].number in ended:
                    first = waiting.popleft()
                    yield first, ended.pop(first.number)
        for job in waiting:
            if known := ended.get(job.number, self.stopped if with_unread else None):
                yield job, known
        if with_unread and self.stopped:
            for number, item in items:
                yield ExtractionJob(shared, number, item, ""), self.stopped

    def _setup_digest(self) -> str:
        definition = self._conversation.definition
        has_code = definition.hooks or not isinstance(definition.system_prompt, str)
        lessons = self._plan.lessons
        shown = [message.content for message in lessons.messages]
        facts = ascii([self._plan.fields, shown, lessons.date_order, has_code and script_digest()])
        return setup_digest(self._conversation, with_limits=False, sources=text_digest(facts))

    def _warn_if_unweighed(self, result: Result) -> None:
        if result.model and all(each.confidence is None for each in result.evidence.values()):
            unchecked = f" Nothing checks {', '.join(self._judged)}." if self._judged else ""
            self.warning = (
                f"{result.model} does not say how sure it is, so a copied value is only checked "
                f"against its source.{unchecked}"
            )
            CONSOLE.warn_once(self.warning)


def _screened_lessons(
    conversation: Conversation,
    examples: Iterable[tuple[SourceItem, Json]],
    fields: Sequence[WantedField],
) -> Lessons:
    """The model sees the examples too, so they pass the hooks."""
    with conversation.scope(takes_turn=False) as scope:
        hooks = Hooks(conversation.definition.hooks, scope)

        def shown(item: SourceItem) -> str:
            if not (text := text_to_show(item.document(scope.config))):
                raise ValueError("it has no text")
            return str(hooks.apply("prompt", text))

        readable = (
            ExtractionExample(item.name, functools.partial(shown, item), values)
            for item, values in examples
        )
        return lessons_from(readable, fields)


def _extraction_to_store(result: Result) -> Json:
    return {
        "text": result.text,
        "values": result.output,
        "run_id": result.run_id,
        "model": result.model,
        "evidence": {name: each._asdict() for name, each in result.evidence.items()},
    }


def _stored_extraction(stored: Json) -> Result:
    """It has no usage and no duration, since it costs nothing now."""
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
    columns = [column] if isinstance(column, str) else list(column or ())
    path = os.path.realpath(absolute_path(resume)) if resume else ""
    items = ExtractionSources(
        sources, columns, config, is_excluded={path, f"{path}-wal"}.__contains__
    )
    taught = [
        (
            _example_item(source, columns, conversation),
            target.fields_of(plain_value(values, by_alias=True)),
        )
        for source, values in examples or ()
    ]
    if executor is None:
        conversation.open_model()  # for the fork too
    fork = agent.fork()  # a subclass may add its guards there
    cancel = conversation.new_batch()
    extraction = Extraction(fork._conversation, target.fields, taught, executor, cancel)

    def results() -> Iterator[Result]:
        with contextlib.closing(fork), contextlib.ExitStack() as stack:
            journal = stack.enter_context(contextlib.closing(ResultJournal(path))) if path else None
            ended = extraction.results(items, items.total, journal, with_unread=True)
            for job, result in stack.enter_context(contextlib.closing(ended)):
                yield _typed_extraction(
                    result._replace(source=job.item.name, row=job.item.row), target
                )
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
