"""Choosing the few tools that fit a conversation, out of more than a small model should read."""

from __future__ import annotations

import collections
import math
import re
from collections.abc import Sequence

from ..base.jsondata import dump_json
from ..base.text import one_line
from ..core.messages import estimated_tokens
from ..core.model import Request
from ..core.tool import ToolSpec

_MOST_TOOL_TOKENS = 3000  # over a minute and a half of prompt on two cores
_TOOLS_FOR_A_PROMPT = 6
_TOOLS_FOR_A_SEARCH = 4
_PROMPTS_CONSIDERED = 3
_LONGEST_NAME_LIST = 1200  # characters
_NAME_WEIGHT = 3
_STEM_LENGTH = 5
_COMMON_WORDS = (
    "about|and|does|for|from|have|that|the|their|there|this|what|when|where|which|with|you|your"
)
_SEARCH_SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string"}},
    "required": ["query"],
}


class ToolShortlist:
    """The tools of one run that are on offer, and the search that adds to them."""

    def __init__(self, specs: Sequence[ToolSpec], search_name: str) -> None:
        self._specs = specs
        self._search_name = search_name
        is_large = estimated_tokens(dump_json(specs)) > _MOST_TOOL_TOKENS
        self.is_needed = is_large and len(specs) > 2 * _TOOLS_FOR_A_PROMPT
        self._terms = {spec.name: _tool_terms(spec) for spec in specs if self.is_needed}
        self._added: list[str] = []

    def offered(self, request: Request) -> list[ToolSpec]:
        """List the tools to show. They change rarely, since each change voids the prompt cache."""
        if not self.is_needed:
            return list(self._specs)
        prompts = [message.text for message in request.messages if message.role == "user"]
        names = set(self._added)
        for prompt in list(filter(None, prompts))[-_PROMPTS_CONSIDERED:]:
            names.update(self._ranked(prompt, request.system)[:_TOOLS_FOR_A_PROMPT])
        for message in request.messages:
            names.update(call["name"] for call in message.blocks("tool_use"))
        shown = [spec for spec in self._specs if spec.name in names]
        others = ", ".join(spec.name for spec in self._specs if spec.name not in names)
        about = f"Get more tools, by name or by purpose: {one_line(others, _LONGEST_NAME_LIST)}"
        return [*shown, ToolSpec(self._search_name, about, _SEARCH_SCHEMA)]

    def add(self, names: Sequence[str]) -> None:
        self._added += names

    def search(self, query: str) -> list[str]:
        """Put the tools that fit a query on offer, and name them."""
        named = [name for name in re.findall(r"[\w-]+", query) if name in self._terms]
        found = list(dict.fromkeys([*named, *self._ranked(query)]))[:_TOOLS_FOR_A_SEARCH]
        self.add(found)
        return found

    def _ranked(self, text: str, background: str = "") -> list[str]:
        """Name the tools that share words with a text, the best first. Rare words count most."""
        wanted = {
            **dict.fromkeys(word_stems(background), 0.3),
            **dict.fromkeys(word_stems(text), 1.0),
        }
        spread = collections.Counter(stem for terms in self._terms.values() for stem in terms)
        scores = {
            name: sum(
                wanted.get(stem, 0) * weight * math.log(len(self._terms) / spread[stem])
                for stem, weight in terms.items()
            )
            for name, terms in self._terms.items()
        }
        return sorted(filter(scores.get, scores), key=lambda name: -scores[name])


def touches_a_tool(prompt: str, request: Request) -> bool:
    """Say whether a prompt may be about a tool: it has a digit, or a word of theirs or the brief's.

    A prompt of a word or two, such as "go", leaves the task to the system prompt.
    """
    terms = {"tool", *word_stems(request.system)}.union(*map(_tool_terms, request.tools))
    shares_a_word = any(len(stem) > 3 for stem in terms.intersection(word_stems(prompt)))
    return shares_a_word or len(prompt.split()) < 3 or any(map(str.isdigit, prompt))


def _tool_terms(spec: ToolSpec) -> dict[str, int]:
    """Weigh the stems of a tool's name, description and parameters."""
    parameters = " ".join(spec.schema.get("properties") or ())
    terms = dict.fromkeys(word_stems(f"{spec.description} {parameters}"), 1)
    return {**terms, **dict.fromkeys(word_stems(spec.name), _NAME_WEIGHT)}


def word_stems(text: str) -> list[str]:
    """Split a text into words, also at "_" and inside camelCase, and cut their endings off."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    words = re.findall(r"[^\W\d_]{3,}", spaced)
    telling = (word for word in words if not re.fullmatch(_COMMON_WORDS, word))
    return [word.removesuffix("s")[:_STEM_LENGTH] for word in telling]
