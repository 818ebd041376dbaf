"""What the tools have shown a model, read from its conversation."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...base.jsondata import Json, dump_json
from ...core.messages import Message, text_of, typed_prompt
from ..collection import DocumentCollection
from ..excerpts import UNSURE_REMARK, Excerpt, excerpts_in
from ..offer import ListDocumentsTool, QueryTablesTool, ReadDocumentTool, SearchDocumentsTool
from ..sheets.queries import is_empty_result

POSITION = r"(?i)\b(page|line|row|slide|message) \d+"
PASSAGE_TOOLS = (SearchDocumentsTool.name, ReadDocumentTool.name)
_EXCERPT_TOOLS = (*PASSAGE_TOOLS, QueryTablesTool.name)  # they put headers above what they show
DOCUMENT_TOOLS = (*PASSAGE_TOOLS, ListDocumentsTool.name, QueryTablesTool.name)


class ToolEvidence:
    """A conversation at one step. It is read from the messages, so it is as hooks have left it.

    Attributes:
        start: The index of this run's first message.
        results: This run's `tool_result` blocks.
        question: What the user has typed in this run.
    """

    def __init__(
        self, messages: Sequence[Message], prompts: Sequence[Message], files: DocumentCollection
    ) -> None:
        self.messages = messages
        self._files = files
        self.start = _start_of_run(messages, prompts)
        self.results = _results_in(messages[self.start :])
        self.question = " ".join(map(typed_prompt, prompts))

    def succeeded(self, *tools: str) -> list[Json]:
        """List the results of some tools in this run, without the errors."""
        return [result for result in self.results if is_success_of(result, tools)]

    def has_tried(self, *tools: str) -> bool:
        return any(result["name"] in tools for result in self.results)

    def has_only_passages(self) -> bool:
        """Say whether nothing but a search or a reading has worked in this run."""
        return all(each["is_error"] or each["name"] in PASSAGE_TOOLS for each in self.results)

    def excerpts_of(self, result: Json) -> list[Excerpt]:
        return excerpts_in(text_of(result["content"]), self._is_file)

    def excerpts(self, *tools: str) -> list[Excerpt]:
        """List what some tools have shown in this run."""
        excerpts = []
        for result in self.succeeded(*tools):
            excerpts += self.excerpts_of(result)
        return excerpts

    def has_rows(self) -> bool:
        """Say whether a query has found something in this run."""
        return not all(is_empty_result(each.text) for each in self.excerpts(QueryTablesTool.name))

    def earlier_excerpts(self) -> list[Excerpt]:
        """List the passages of the runs before, the latest first."""
        excerpts = []
        for result in reversed(_results_in(self.messages[: self.start])):
            if is_success_of(result, PASSAGE_TOOLS):
                excerpts += self.excerpts_of(result)
        return excerpts

    def earlier_question(self) -> str:
        """Return the prompt of the run before, or ""."""
        for message in reversed(self.messages[: self.start]):
            if message.role == "user" and message.text:
                return typed_prompt(message)
        return ""

    def known_texts(self, shown: Sequence[Message]) -> Iterator[str]:
        """Yield what the user, the documents and other tools have said in some messages.

        The numbers of pages and of matches are no part of that, and nor is the model's own query.
        """
        for message in shown:
            if message.role == "user":
                yield message.text
            for call in message.blocks("tool_use"):
                if call["name"] not in DOCUMENT_TOOLS:
                    yield dump_json(call["input"])
            for result in message.blocks("tool_result"):
                yield from self._texts_in(result)

    def _texts_in(self, result: Json) -> Iterator[str]:
        if not is_success_of(result, _EXCERPT_TOOLS):
            yield text_of(result["content"])
            return
        for excerpt in self.excerpts_of(result):
            heading = ""
            if result["name"] in PASSAGE_TOOLS:  # the place of a query's rows is the query
                heading = re.sub(POSITION, "", excerpt.place)
            yield from (excerpt.file, heading, excerpt.text)

    def doubts_of_queries(self) -> list[str]:
        """List the doubts about the last query: its error, its remarks, or that it has no rows."""
        queries = [each for each in self.results if each["name"] == QueryTablesTool.name]
        if not queries:
            return []
        last = queries[-1]
        text = text_of(last["content"])
        if last["is_error"]:
            first_line = text.partition("\n")[0]
            return [first_line.removeprefix("Error: ")]
        doubts: list[str] = re.findall(rf"(?m)^\[{UNSURE_REMARK}(.*)\]$", text)
        if all(is_empty_result(each.text) for each in self.excerpts_of(last)):
            doubts.append("The query has found no row, so its filter may be wrong.")
        return doubts

    def _is_file(self, name: str) -> bool:
        try:
            return bool(self._files.path_of(name))
        except ValueError:
            return False


def is_success_of(result: Json, tools: Sequence[str]) -> bool:
    """Say whether a `tool_result` block is from one of these tools, and is no error."""
    return result["name"] in tools and not result["is_error"]


def _start_of_run(messages: Sequence[Message], prompts: Sequence[Message]) -> int:
    """Return the index of a run's first prompt, or 0 if a summary has taken its place."""
    if prompts:
        for index, message in enumerate(messages):
            if message.content is prompts[0].content:
                return index
    return 0


def _results_in(messages: Sequence[Message]) -> list[Json]:
    results = []
    for message in messages:
        results += message.blocks("tool_result")
    return results
