"""Changing a request that a service has refused, by what its complaint says."""

from __future__ import annotations

import re

from ..base.errors import ContextOverflowError, ModelError
from ..base.jsondata import Json
from ..base.records import Record
from ..core.messages import images_of
from ..core.model import Request
from .faults import named_window
from .wires.wire import Wire, has_field

_REFUSING_STATUSES = (400, 404, 422)  # OpenRouter has 404 for a model that takes no images
_LEAST_USEFUL_OUTPUT = 256

_WANTS_COMPLETION_TOKENS = r"max_tokens.{0,40}(not|un)\s?supported|use .?max_completion_tokens"
_WANTS_STRICT_TURNS = (
    r"unexpected role .user. after role .tool"  # Mistral
    r"|tool call id was|expected last role"
    r"|roles must alternate"  # the templates of Gemma and Mistral, on vLLM and llama-server
)
_TAKES_NO_IMAGES = (
    r"(not|n't) support.{0,30}(image|vision|multimodal)|(image|vision).{0,40}(not|un)\s?supported"
    r"|image_url is only supported|unknown variant .image_url|support image input"
    r"|content.{0,10} must be a string|not a multimodal model"
)
_NAMES_A_PDF = r"pdf|\bdocument|\bfile|input_file"
_BAD_IMAGE = (
    r"(process|invalid|decode|unsupported).{0,20}image|image.{0,60}(exceed|too large|invalid)"
)
_NAMES_OUTPUT_LIMIT = (
    r"max_?(completion_|output_?|new_)?tokens|(in|for) the (completion|output)|output tokens"
)
_NAMED_INPUT_SIZE = (
    r"(\d+) (?:in the messages|in your prompt|input tokens|of text input)|limit: (\d+) \+"
)
_NAMED_OUTPUT_LIMIT = r"max_tokens: \d+ > (\d+)"
_NAMES_A_SCHEMA = r"schema|parameters"
_NAMED_TOOL_INDEX = r"(?:function_?declarations|tools)[.\[](\d+)"
_FORCING_FAILED = "model did not call a tool"  # Groq


class Adaptation(Record):
    """What to try next: another wire, or the same one without a field.

    If `is_lasting`, a success shows that later requests need the change too.
    """

    notice: str
    wire: Wire
    left_out: str = ""
    is_lasting: bool = True


def adaptation_for(
    error: ModelError, complaint: str, wire: Wire, envelope: Json, request: Request
) -> Adaptation | None:
    """Return how to get round an error, or None. `envelope` has the fields that were sent."""
    if error.retryable or error.status not in _REFUSING_STATUSES:
        return None
    refusal = _Refusal(complaint, wire, envelope, request)
    if isinstance(error, ContextOverflowError):
        return refusal.with_less_output()
    if type(error) is not ModelError:
        return None
    if error.status == 404:
        return refusal.without_images()
    return (
        refusal.with_other_limit_name()
        or refusal.with_strict_turns()
        or refusal.with_pdfs_as_text()
        or refusal.without_images()
        or refusal.without_tool_schema()
        or refusal.without_named_field()
        or refusal.with_less_output()
    )


class _Refusal:
    def __init__(self, complaint: str, wire: Wire, envelope: Json, request: Request) -> None:
        self._complaint = complaint
        self._wire = wire
        self._envelope = envelope
        self._request = request
        self._model = wire.target.model

    def _says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._complaint, re.IGNORECASE))

    def with_other_limit_name(self) -> Adaptation | None:
        is_chat = self._wire.target.wire == "openai-chat"
        if is_chat and "max_tokens" in self._envelope and self._says(_WANTS_COMPLETION_TOKENS):
            notice = f"{self._model} wants `max_completion_tokens`; going on with that."
            return Adaptation(notice, self._wire.having("completion_tokens"))
        return None

    def with_strict_turns(self) -> Adaptation | None:
        if self._wire.takes("strict_turns") or not self._says(_WANTS_STRICT_TURNS):
            return None
        notice = f"{self._model} is strict about turns and call ids; the history is shaped for it."
        return Adaptation(notice, self._wire.having("strict_turns"))

    def with_pdfs_as_text(self) -> Adaptation | None:
        if not (self._wire.sends_pdfs and self._says(_NAMES_A_PDF)):
            return None
        blocks = (block for message in self._request.messages for block in message.content)
        if not any("data" in block.get("file", ()) for block in blocks):
            return None
        notice = f"{self._model} refused a PDF; its text is sent instead."
        return Adaptation(notice, self._wire.having("no_pdfs"), is_lasting=False)

    def without_images(self) -> Adaptation | None:
        """An image in the newest prompt stays, since the question is about it."""
        messages = self._request.messages
        blocks = (block for message in messages for block in message.content)
        has_images = any(
            images_of([block]) or images_of(block.get("content", "")) for block in blocks
        )
        if not has_images or images_of(messages[-1].content) or not self._wire.sends_images:
            return None
        is_blind = self._says(_TAKES_NO_IMAGES)
        if not (is_blind or self._says(_BAD_IMAGE)):
            return None
        notice = f"{self._model} refused an image; a note stands in the place of each."
        return Adaptation(notice, self._wire.having("blind"), is_lasting=is_blind)

    def without_tool_schema(self) -> Adaptation | None:
        if not self._says(_NAMES_A_SCHEMA):
            return None
        tools = self._request.tools
        named = [tool for tool in tools if f"function '{tool.name}'" in self._complaint]
        indexes = re.findall(_NAMED_TOOL_INDEX, self._complaint, re.IGNORECASE)
        if indexes and not named:
            named = list(tools[int(indexes[-1]) :][:1])
        if not named or self._wire.takes(f"loose:{named[0].name}"):
            return None
        notice = f"{self._model} refused the schema of {named[0].name}; it now gets that as text."
        return Adaptation(notice, self._wire.having(f"loose:{named[0].name}"))

    def without_named_field(self) -> Adaptation | None:
        for path, words in self._wire.optional_fields:
            if has_field(self._envelope, path) and self._says(words):
                if self._says(_FORCING_FAILED):
                    notice = f"{self._model} called no tool; it is asked again, and need not."
                    return Adaptation(notice, self._wire, path, is_lasting=False)
                notice = f"{self._model} does not take `{path}`; going on without it."
                return Adaptation(notice, self._wire, path)
        return None

    def with_less_output(self) -> Adaptation | None:
        """Leave the output limit to the server, or lower it where the wire needs one."""
        wire = self._wire
        field = next((path for path in wire.limit_fields if has_field(self._envelope, path)), "")
        if not (field and self._says(_NAMES_OUTPUT_LIMIT)):
            return None
        window = named_window(self._complaint)
        sent = re.search(_NAMED_INPUT_SIZE, self._complaint)
        room = window - int(sent[1] or sent[2]) if window and sent else None
        if room is not None and room < _LEAST_USEFUL_OUTPUT:
            return None
        notice = f"The output limit is too high for {self._model} here; going on with a lower one."
        if not wire.needs_limit:
            return Adaptation(notice, wire, field, is_lasting=not window)
        most = re.search(_NAMED_OUTPUT_LIMIT, self._complaint)
        limit = int(most[1]) if most else room
        if not limit or limit >= self._envelope[field]:
            return None
        lowered = type(wire)(wire.target._replace(max_tokens=limit))
        return Adaptation(notice, lowered, is_lasting=bool(most))
