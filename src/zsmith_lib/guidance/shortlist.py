"""Choosing the few tools that fit a conversation, out of more than a small model should read."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ..base.jsondata import Json, dump_json
from ..base.ranking import overlap_scores, word_stems
from ..base.text import one_line
from ..core.messages import estimated_tokens
from ..core.model import Request
from ..core.tool import Tool, ToolSpec

_MOST_TOOL_TOKENS = 3000  # over a minute and a half of prompt on two cores
_TOOLS_FOR_A_PROMPT = 6
_TOOLS_FOR_A_SEARCH = 4
_PROMPTS_CONSIDERED = 3
_LONGEST_NAME_LIST = 1200  # characters
# How much a word counts in the ranking, where one of a description or a prompt counts 1.
_NAME_WEIGHT = 3  # in a tool's name
_BACKGROUND_WEIGHT = 0.3  # in the system prompt
_SEARCH_SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string"}},
    "required": ["query"],
}


class ToolShortlist:
    """The tools of one run that are on offer, and the search that adds to them."""

    def __init__(self, tools: Mapping[str, Tool], search_name: str) -> None:
        specs = [tools[name]._spec for name in sorted(tools)]
        self._specs = specs
        self._search_name = search_name
        is_large = estimated_tokens(dump_json(specs)) > _MOST_TOOL_TOKENS
        self._stems: dict[str, dict[str, float]] = {}  # stays empty if all tools can be shown
        if is_large and len(specs) > 2 * _TOOLS_FOR_A_PROMPT:
            self._stems = {spec.name: _tool_stems(spec) for spec in specs}
        self._added: list[str] = []

    def offered(self, request: Request) -> list[ToolSpec]:
        """List the tools to show. They change rarely, since each change voids the prompt cache."""
        if not self._stems:
            return list(self._specs)
        names = set(self._added)
        prompts = []
        for message in request.messages:
            names.update(call["name"] for call in message.blocks("tool_use"))
            if message.role == "user" and message.text:
                prompts.append(message.text)
        for prompt in prompts[-_PROMPTS_CONSIDERED:]:
            names.update(self._ranked(prompt, request.system)[:_TOOLS_FOR_A_PROMPT])

        shown = [spec for spec in self._specs if spec.name in names]
        others = ", ".join(spec.name for spec in self._specs if spec.name not in names)
        about = f"Get more tools, by name or by purpose: {one_line(others, _LONGEST_NAME_LIST)}"
        return [*shown, ToolSpec(self._search_name, about, _SEARCH_SCHEMA)]

    def add(self, names: Sequence[str]) -> None:
        """Keep these tools on offer for the rest of the run."""
        self._added += names

    def is_search(self, call: Json) -> bool:
        return bool(self._stems) and call["name"] == self._search_name

    def search(self, call: Json) -> str:
        """Put the tools that fit a call's query on offer, and return what to tell the model."""
        query = str(call["input"].get("query", ""))
        named = [name for name in re.findall(r"[\w-]+", query) if name in self._stems]
        distinct = list(dict.fromkeys(named + self._ranked(query)))
        found = distinct[:_TOOLS_FOR_A_SEARCH]
        if not found:
            return "No tool fits that."
        self.add(found)
        return f"You can now call: {', '.join(found)}."

    def _ranked(self, text: str, background: str = "") -> list[str]:
        """Name the tools that share words with a text, the best first."""
        wanted = dict.fromkeys(word_stems(background), _BACKGROUND_WEIGHT)
        wanted.update(dict.fromkeys(word_stems(text), 1.0))
        scores = overlap_scores(wanted, self._stems)
        fitting = [name for name, score in scores.items() if score]
        return sorted(fitting, key=lambda name: -scores[name])


def _tool_stems(spec: ToolSpec) -> dict[str, float]:
    """Weigh the stems of a tool's name, description and parameters."""
    parameters = " ".join(spec.schema.get("properties") or ())
    stems = dict.fromkeys(word_stems(f"{spec.description} {parameters}"), 1.0)
    for stem in word_stems(spec.name):
        stems[stem] = _NAME_WEIGHT
    return stems
