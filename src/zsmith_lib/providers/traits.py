"""What a model takes in a request, and where it differs from others on its wire."""

from __future__ import annotations

from collections.abc import Sequence

from ..base.records import Record

# From the least reasoning to the most.
EFFORT_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# The words that users may add through `llm.capabilities`.
CAPABILITIES = (
    "temperature",
    "forced_tool",
    "thinking",
    "effort",
    "schema",
    "schema_with_tools",
    "images",
)


class Traits(Record):
    """What one model takes. The defaults give a request that every model accepts.

    Where a field can be None, that means "not known".
    """

    # Optional parts of a request. A temperature or a forced call that the user has asked for by
    # name is also tried on a model of which we know nothing. So are images and an effort.
    temperature: bool | None = None
    forced_tool: bool | None = None
    images: bool | None = None
    efforts: tuple[str, ...] | None = None  # the levels that it takes
    thinking: bool = False
    schema: bool = False
    schema_with_tools: bool = False  # a schema does not silence its tool calls
    json_object: bool = False  # it takes no schema, but can be held to JSON
    search: bool = False  # it has a web search of its own
    pdf_wires: tuple[str, ...] = ()  # on these it reads a PDF as it is
    max_tokens: int = 0  # the output limit to ask for, unless the user sets one

    # Tools' schemas.
    plain_property_names: bool = False  # letters, digits and `_.-` alone
    single_types: bool = False  # no list of types, and no keyword beside a reference
    loose_tools: tuple[str, ...] = ()  # the tools whose schemas it has refused

    # The history.
    strict_turns: bool = False  # roles must alternate, and call ids are nine letters or digits
    echo_reasoning: bool = False  # every turn with calls must carry `reasoning_content`
    signed_calls: bool = False  # the first call of a turn must carry a thought signature
    no_replay: bool = False  # it takes no reasoning items back
    ends_silently: bool = False  # it may give an empty reply once its calls have done the job
    cache_marks: bool = False  # it caches what Claude's `cache_control` marks

    # Reasoning.
    reasoning: bool = False  # an OpenAI reasoning model, whose reasoning comes back encrypted
    tools_unreasoned: bool = False  # on Chat Completions, tools need `reasoning_effort: none`
    completion_tokens: bool = False  # its output limit is called `max_completion_tokens`
    openai_chat_rules: bool = False  # no gateway spares a reasoning model the last two
    late_instructions: bool = False  # `instructions` would follow the input, and not be cached
    thinking_budget: bool = False  # an effort is a number of tokens, not a level

    @property
    def takes_images(self) -> bool:
        return self.images is not False

    def filled_from(self, vendor: Traits) -> Traits:
        """Return these traits, with a vendor's wherever they have only the default."""
        values = []
        for own, vendors, default in zip(self, vendor, Traits()):
            values.append(vendors if own == default else own)
        return Traits._make(values)

    def with_capability(self, word: str) -> Traits:
        """Return these traits with one of `CAPABILITIES` turned on."""
        if word == "effort":
            return self._replace(efforts=self.efforts or EFFORT_LEVELS)
        return Traits(**{**self._asdict(), word: True})

    def capabilities(self) -> list[str]:
        """List those of `CAPABILITIES` that the model is known to have."""
        values = {**self._asdict(), "effort": self.efforts}
        return [word for word in CAPABILITIES if values[word]]


def nearest_effort(wanted: str, levels: Sequence[str]) -> str:
    """Return the one of `levels` that is nearest to a level. Of two, the more moderate wins."""
    rank = EFFORT_LEVELS.index

    def distances(level: str) -> tuple[int, int]:
        return abs(rank(level) - rank(wanted)), abs(rank(level) - rank("medium"))

    return min(levels, key=distances)
