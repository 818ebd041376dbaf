"""What the tools have shown a model, read from its conversation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...base.jsondata import Json, dump_json
from ...core.messages import Message, text_of, typed_prompt
from ..collection import DocumentCollection
from ..excerpts import Excerpt, excerpts_in
from ..offer import ListDocumentsTool, QueryTablesTool, ReadDocumentTool, SearchDocumentsTool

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

    def _is_file(self, name: str) -> bool:
        try:
            return bool(self._files.path_of(name))
        except ValueError:
            return False


def known_texts(messages: Sequence[Message]) -> Iterator[str]:
    """Yield what the user and the tools have said, and what the model has passed to an action."""
    for message in messages:
        if message.role == "user":
            yield message.text
        for call in message.blocks("tool_use"):
            if call["name"] not in DOCUMENT_TOOLS:
                yield dump_json(call["input"])
        for result in message.blocks("tool_result"):
            yield text_of(result["content"])


def _results_in(messages: Sequence[Message]) -> Iterator[Json]:
    for message in messages:
        yield from message.blocks("tool_result")
