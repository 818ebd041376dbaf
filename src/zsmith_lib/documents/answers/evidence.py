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
        first = prompts[0].content if prompts else None
        starts = (index for index, message in enumerate(messages) if message.content is first)
        self.start = next(starts, 0)  # a summary may have taken the prompt's place
        self.results = list(_results_in(messages[self.start :]))
        self.question = " ".join(map(typed_prompt, prompts))

    def succeeded(self, *tools: str) -> list[Json]:
        return [each for each in self.results if each["name"] in tools and not each["is_error"]]

    def has_tried(self, *tools: str) -> bool:
        return any(result["name"] in tools for result in self.results)

    def has_only_passages(self) -> bool:
        """Say whether nothing but a search or a reading has worked in this run."""
        return all(each["is_error"] or each["name"] in PASSAGE_TOOLS for each in self.results)

    def excerpts_of(self, result: Json) -> list[Excerpt]:
        return excerpts_in(text_of(result["content"]), self._is_file)

    def excerpts(self, *tools: str) -> list[Excerpt]:
        """List what some tools have shown in this run."""
        return [each for result in self.succeeded(*tools) for each in self.excerpts_of(result)]

    def has_rows(self) -> bool:
        """Say whether a query has found something in this run."""
        return not all(is_empty_result(each.text) for each in self.excerpts(QueryTablesTool.name))

    def earlier_excerpts(self) -> list[Excerpt]:
        """List the passages of the runs before, the latest first."""
        results = list(_results_in(self.messages[: self.start]))
        shown = [each for each in results if each["name"] in PASSAGE_TOOLS and not each["is_error"]]
        return [each for result in reversed(shown) for each in self.excerpts_of(result)]

    def earlier_question(self) -> str:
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
                if result["is_error"] or result["name"] not in (
                    *PASSAGE_TOOLS,
                    QueryTablesTool.name,
                ):
                    yield text_of(result["content"])
                    continue
                for file, place, text in self.excerpts_of(result):
                    heading = re.sub(POSITION, "", place) if result["name"] in PASSAGE_TOOLS else ""
                    yield from (file, heading, text)

    def doubts_of_queries(self) -> list[str]:
        """List what the last query is unsure of. A wrong filter, too, finds nothing."""
        queries = [each for each in self.results if each["name"] == QueryTablesTool.name]
        if not queries:
            return []
        text = text_of(queries[-1]["content"])
        if queries[-1]["is_error"]:
            return [text.partition("\n")[0].removeprefix("Error: ")]
        doubts: list[str] = re.findall(rf"(?m)^\[{UNSURE_REMARK}(.*)\]$", text)
        if all(is_empty_result(each.text) for each in self.excerpts_of(queries[-1])):
            doubts.append("The query has found no row, so its filter may be wrong.")
        return doubts

    def _is_file(self, name: str) -> bool:
        try:
            return bool(self._files.path_of(name))
        except ValueError:
            return False


def _results_in(messages: Sequence[Message]) -> Iterator[Json]:
    for message in messages:
        yield from message.blocks("tool_result")
