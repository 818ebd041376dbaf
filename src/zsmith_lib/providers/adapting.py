"""Changing a request that a service has refused, by what its complaint says."""

from __future__ import annotations

import re
from collections.abc import Callable

from ..base.errors import ContextOverflowError, ModelError
from ..base.jsondata import Json
from ..base.records import Record
from ..core.messages import all_blocks, images_of
from ..core.model import Request
from .faults import named_window
from .target import Withheld
from .traits import EFFORT_LEVELS
from .wires.fields import field_at
from .wires.wire import Wire, holds_pdf, is_signed_thinking, other_effort_notice

_REFUSING_STATUSES = (400, 404, 413, 422)  # OpenRouter has 404 for a model that takes no images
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
_THINKING_IS_STALE = "bound to a different conversation"  # Claude, after what preceded it changed
_REFUSES_A_LEVEL = (
    r"unsupported value|invalid value|supported values"  # OpenAI
    r"|(effort|thinking) level|input should be"  # Anthropic and Gemini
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
    for remedy in refusal.remedies(error):
        if adaptation := remedy():
            return adaptation
    return None


class _Refusal:
    """One refused request. Each remedy returns None unless it fits the complaint."""

    def __init__(self, complaint: str, wire: Wire, envelope: Json, request: Request) -> None:
        self._complaint = complaint
        self._wire = wire
        self._traits = wire.traits
        self._envelope = envelope
        self._request = request
        self._model = wire.target.model

    def remedies(self, error: ModelError) -> list[Callable[[], Adaptation | None]]:
        """List what may help against an error, in the order to try."""
        if isinstance(error, ContextOverflowError):
            return [self._with_less_output, self._without_large_pdfs]
        if type(error) is not ModelError:
            return []
        if error.status == 404:
            return [self._without_images]
        return [
            self._without_stale_thinking,
            self._with_other_limit_name,
            self._with_strict_turns,
            self._without_named_pdfs,
            self._without_images,
            self._without_tool_schema,
            self._with_other_effort,
            self._without_named_field,
            self._with_less_output,
        ]

    def _says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._complaint, re.IGNORECASE))

    def _was_sent(self, path: str) -> bool:
        return field_at(self._envelope, path) is not None

    def _sent_blocks(self, kind: Withheld) -> list[Json]:
        """List the blocks of one kind that were not withheld from the request."""
        withheld_from = self._wire.withheld_from
        sent = [message for message in self._request.messages if kind not in withheld_from(message)]
        return [block for block in all_blocks(sent) if is_of_kind(block, kind)]

    def _withholding(self, kind: Withheld, notice: str) -> Adaptation:
        target = self._wire.target
        wire = self._wire.retargeted(target._replace(withheld=(*target.withheld, kind)))
        return Adaptation(notice, wire)

    def _without_stale_thinking(self) -> Adaptation | None:
        if not (self._says(_THINKING_IS_STALE) and self._sent_blocks("thinking")):
            return None
        notice = f"{self._model} no longer takes its earlier thinking; going on without it."
        return self._withholding("thinking", notice)

    def _with_other_limit_name(self) -> Adaptation | None:
        has_other_name = "max_completion_tokens" in self._wire.limit_fields
        if not (has_other_name and self._was_sent("max_tokens")):
            return None
        if not self._says(_WANTS_COMPLETION_TOKENS):
            return None
        notice = f"{self._model} wants `max_completion_tokens`; going on with that."
        wire = self._wire.with_traits(self._traits._replace(completion_tokens=True))
        return Adaptation(notice, wire)

    def _with_strict_turns(self) -> Adaptation | None:
        if self._traits.strict_turns or not self._says(_WANTS_STRICT_TURNS):
            return None
        notice = f"{self._model} is strict about turns and call ids; the history is shaped for it."
        return Adaptation(notice, self._wire.with_traits(self._traits._replace(strict_turns=True)))

    def _without_named_pdfs(self) -> Adaptation | None:
        return self._with_pdfs_as_text() if self._says(_NAMES_A_PDF) else None

    def _without_large_pdfs(self) -> Adaptation | None:
        """Send PDFs as their text if that has all of them. The loop reads any scans first."""
        if any("unread" in block["file"] for block in self._sent_blocks("pdfs")):
            return None
        return self._with_pdfs_as_text()

    def _with_pdfs_as_text(self) -> Adaptation | None:
        """Send PDFs as their text, unless one has none: the model would answer without it."""
        pdfs = self._sent_blocks("pdfs")
        if not (pdfs and self._wire.sends_pdfs):
            return None
        if any("problem" in block["file"] for block in pdfs):
            return None
        notice = f"{self._model} refused the request with its PDF; the PDF's text is sent instead."
        for block in pdfs:
            file = block["file"]
            if "unread" in file:
                notice += f" Not read in {file['name']}: {file['unread']}."
        return self._withholding("pdfs", notice)

    def _without_images(self) -> Adaptation | None:
        """Put a note in the place of each image, unless the newest prompt asks about one."""
        if not (self._wire.sends_images and self._sent_blocks("images")):
            return None
        if images_of(self._request.messages[-1].content):
            return None
        notice = f"{self._model} refused an image; a note stands in the place of each."
        if self._says(_TAKES_NO_IMAGES):
            return Adaptation(notice, self._wire.with_traits(self._traits._replace(images=False)))
        if self._says(_BAD_IMAGE):
            return self._withholding("images", notice)
        return None

    def _without_tool_schema(self) -> Adaptation | None:
        name = self._named_tool() if self._says(_NAMES_A_SCHEMA) else ""
        loose_tools = self._traits.loose_tools
        if not name or name in loose_tools:
            return None
        notice = f"{self._model} refused the schema of {name}; it now gets that as text."
        traits = self._traits._replace(loose_tools=(*loose_tools, name))
        return Adaptation(notice, self._wire.with_traits(traits))

    def _named_tool(self) -> str:
        """Return the tool that the complaint means, by its name or by its index, or ""."""
        tools = self._request.tools
        for tool in tools:
            if f"function '{tool.name}'" in self._complaint:
                return tool.name
        indexes = re.findall(_NAMED_TOOL_INDEX, self._complaint, re.IGNORECASE)
        if indexes and int(indexes[-1]) < len(tools):
            return tools[int(indexes[-1])].name
        return ""

    def _with_other_effort(self) -> Adaptation | None:
        """Go to the nearest level, if the complaint is about the level and not about the field."""
        sent = _effort_in(self._envelope, self._wire)
        words = re.findall(r"\w+", self._complaint.lower())
        named = {level for level in EFFORT_LEVELS if level in words}
        if not (sent and named and self._says(_REFUSES_A_LEVEL)):
            return None
        levels = [level for level in self._wire.effort_levels() if level != sent]
        # Most complaints list the levels that would do. Claude's never has "none", which is ours.
        if named != {sent}:
            levels = [level for level in levels if level in named or level == "none"]
        wire = self._wire.with_traits(self._traits._replace(efforts=tuple(levels)))
        instead = _effort_in(wire.envelope(self._request, stream=False), wire)
        if instead in (sent, ""):
            return None
        return Adaptation(other_effort_notice(self._model, sent, instead), wire)

    def _without_named_field(self) -> Adaptation | None:
        for path, words in self._wire.optional_fields:
            if not (self._was_sent(path) and self._says(words)):
                continue
            if self._says(_FORCING_FAILED):
                notice = f"{self._model} called no tool; it is asked again, and need not."
                return Adaptation(notice, self._wire, path, is_lasting=False)
            notice = f"{self._model} does not take `{path}`; going on without it."
            return Adaptation(notice, self._wire, path)
        return None

    def _with_less_output(self) -> Adaptation | None:
        """Leave the output limit to the server, or lower it where the wire needs one."""
        wire = self._wire
        field = next(filter(self._was_sent, wire.limit_fields), "")
        if not (field and self._says(_NAMES_OUTPUT_LIMIT)):
            return None
        window = named_window(self._complaint)
        sent = re.search(_NAMED_INPUT_SIZE, self._complaint)
        room = None
        if window and sent:
            room = window - int(sent[1] or sent[2])
            if room < _LEAST_USEFUL_OUTPUT:
                return None
        notice = f"The output limit is too high for {self._model} here; going on with a lower one."
        if not wire.needs_limit:
            return Adaptation(notice, wire, field, is_lasting=not window)
        most = re.search(_NAMED_OUTPUT_LIMIT, self._complaint)
        limit = int(most[1]) if most else room
        if not limit or limit >= self._envelope[field]:
            return None
        lowered = wire.retargeted(wire.target._replace(max_tokens=limit))
        return Adaptation(notice, lowered, is_lasting=bool(most))


def _effort_in(envelope: Json, wire: Wire) -> str:
    """Return the level of effort that a request asks for, or ""."""
    return str(field_at(envelope, wire.effort_field) or "").lower()


def is_of_kind(block: Json, kind: Withheld) -> bool:
    """Say whether a block is, or holds, what a request can do without."""
    if kind == "pdfs":
        return holds_pdf(block)
    if kind == "thinking":
        return is_signed_thinking(block)
    return block["type"] == "image" or bool(images_of(block.get("content", "")))
