"""The capability table: which optional parts of a request each model takes.

A model that is not listed takes none of them, since every model accepts that request.
"""

from __future__ import annotations

import re

from ..base.records import Record
from .model_table import plain_model_name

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
    """What one model takes. `words` holds capabilities, and these quirks:

    thinking_off    `thinking: disabled` is accepted
    xhigh           effort `xhigh` is accepted
    reasoning       an OpenAI reasoning model: `max_completion_tokens`, encrypted reasoning
    tools_unreasoned  on Chat Completions, tools need `reasoning_effort: none`
    echo_reasoning  every turn with calls must carry `reasoning_content`
    signed_calls    Gemini: the first call of a turn must carry a thought signature
    json_object     takes no schema, but can be held to JSON
    no_replay       takes no reasoning items back
    search          has a web search of its own
    text_only       takes no images, unless it also has `images`
    no_effort       refuses any effort
    strict_turns    roles must alternate, and call ids are nine letters or digits
    late_instructions  Responses: `instructions` would stand after the input, and not be cached
    thinking_budget Gemini: effort is a number of tokens, not a level

    A refusal can add `strict_turns`, `completion_tokens`, `blind`, `no_pdfs` and `loose:<tool>`.
    """

    words: str = ""
    max_tokens: int = 0
    fallback: str = ""  # answers while this model is overloaded

    def has(self, word: str) -> bool:
        return f" {word} " in f" {self.words} "

    @property
    def takes_images(self) -> bool:
        return not self.has("blind") and (self.has("images") or not self.has("text_only"))


_SCHEMAS = "schema schema_with_tools"
_CLAUDE_STRICT = f"thinking effort xhigh {_SCHEMAS}"
_CLAUDE_FORCEABLE = f"{_CLAUDE_STRICT} forced_tool thinking_off"
_CLAUDE_4_6 = f"temperature forced_tool thinking thinking_off effort {_SCHEMAS}"
_CLAUDE_4_5 = f"temperature forced_tool {_SCHEMAS}"

# Newest first, because a partial name means its first match.
CLAUDE_MODELS = {
    "opus-5-6": Traits(_CLAUDE_STRICT, 64000, "claude-sonnet-5-6"),
    "sonnet-5-6": Traits(_CLAUDE_STRICT, 64000),
    "fable-5-2": Traits(_CLAUDE_STRICT, 64000),
    "mythos-5-2": Traits(_CLAUDE_STRICT, 64000),
    "opus-5-5": Traits(_CLAUDE_STRICT, 64000, "claude-sonnet-5-5"),
    "sonnet-5-5": Traits(_CLAUDE_STRICT, 64000),
    "haiku-5-5": Traits(_CLAUDE_FORCEABLE, 64000),
    "fable-5-1": Traits(_CLAUDE_STRICT, 64000),
    "mythos-5-1": Traits(_CLAUDE_STRICT, 64000),
    "opus-5": Traits(_CLAUDE_FORCEABLE, 64000, "claude-opus-4-8"),
    "sonnet-5": Traits(_CLAUDE_FORCEABLE, 64000),
    "fable-5": Traits(f"{_CLAUDE_STRICT} forced_tool", 64000),
    "mythos-5": Traits(f"{_CLAUDE_STRICT} forced_tool", 64000),
    "opus-4-8": Traits(_CLAUDE_FORCEABLE, 32000, "claude-sonnet-4-6"),
    "opus-4-7": Traits(_CLAUDE_FORCEABLE, 32000, "claude-sonnet-4-6"),
    "opus-4-6": Traits(_CLAUDE_4_6, 32000, "claude-sonnet-4-6"),
    "sonnet-4-6": Traits(_CLAUDE_4_6, 64000),
    "opus-4-5": Traits(f"{_CLAUDE_4_5} effort", 32000),
    "sonnet-4-5": Traits(f"{_CLAUDE_4_5} no_effort", 64000),
    "haiku-4-5": Traits(f"{_CLAUDE_4_5} no_effort", 64000),
}
_CLAUDE_ID = r"claude-([a-z]+-\d(?:-\d)?)(?:-\d{8}|-latest|-v\d|@|:|$)"
_DOT_IN_VERSION = r"(?<=\d)\.(?=\d)"
_HOSTED_VENDOR_PREFIX = r"^(openai|google)\."
_OPEN_WEIGHTS = "llama|qwen|mistral|ministral|devstral|gemma|smollm|phi-?\\d|granite|hermes"

# The first pattern that is found in a model's name, after any `vendor/` prefix, applies.
_MODEL_FAMILIES = (
    (r"claude-", Traits("", 32000)),
    (r"^gpt-6\.[23]-", Traits(f"reasoning late_instructions forced_tool {_SCHEMAS}", 32000)),
    (r"^gpt-6[.\d]*-astra|^gpt-6\.1-sol", Traits(f"reasoning forced_tool {_SCHEMAS}", 32000)),
    (r"^gpt-(5\.[46]|6)\b", Traits(f"reasoning tools_unreasoned forced_tool {_SCHEMAS}", 32000)),
    (r"^gpt-5\b|^o[1-5]\b", Traits(f"reasoning forced_tool {_SCHEMAS}", 32000)),
    (r"^gpt-4(o|\.1)", Traits(f"temperature forced_tool no_effort {_SCHEMAS}")),
    (r"^gpt-(4|3\.5)\b", Traits("temperature forced_tool no_effort")),
    (r"^gemini-2\.5", Traits("temperature forced_tool thinking thinking_budget schema")),
    (r"^gemini-[34]\b", Traits(f"forced_tool thinking signed_calls {_SCHEMAS}")),
    (r"^gemini-", Traits("signed_calls")),
    (r"^grok-[34]\b", Traits(f"temperature forced_tool {_SCHEMAS}")),
    (r"^deepseek-(v4[.\d]*-)?flash", Traits("echo_reasoning images")),
    (r"^deepseek", Traits("echo_reasoning")),
    (r"nemotron", Traits("temperature forced_tool", 32000)),
    (r"gpt-oss", Traits("temperature forced_tool schema text_only")),
    (
        r"^(mi(ni|x)?|dev|code|magi|pix)s?tral",
        Traits("temperature forced_tool schema strict_turns"),
    ),
    (_OPEN_WEIGHTS, Traits("temperature forced_tool schema")),
)


# For a vendor's own model that the model table lacks. An open one has its server's window.
_CONTEXT_WINDOWS = {
    "claude-opus-5": 1_000_000,
    "claude-sonnet-5": 1_000_000,
    "claude-": 200_000,
    "gpt-5": 272_000,  # its 400,000 include the output
    "gpt-6": 922_000,
    "gpt-4o": 128_000,
    "grok-4": 256_000,
    "gemini-": 1_000_000,
    "deepseek-v4": 1_000_000,
    "muse-": 1_000_000,
}


def usual_window(model: str) -> int:
    """Return the context window of a vendor's own model, or 0 if it is not known."""
    name = plain_model_name(model)
    for start, size in _CONTEXT_WINDOWS.items():
        if name.startswith(start):
            return size
    return 0


def traits_of(model: str) -> Traits:
    """Return a model's row of the table, or an empty row if it has none."""
    name = model.lower().rpartition("/")[2]
    name = re.sub(_HOSTED_VENDOR_PREFIX, "", name)
    if "claude" in name:
        claude = re.search(_CLAUDE_ID, re.sub(_DOT_IN_VERSION, "-", name))
        if claude and claude[1] in CLAUDE_MODELS:
            return CLAUDE_MODELS[claude[1]]
    for pattern, row in _MODEL_FAMILIES:
        if re.search(pattern, name):
            return row
    return Traits()


def full_claude_name(part: str) -> str | None:
    """Return the model that `sonnet`, `opus-4.7` or `4-7` stands for."""
    is_whole_id = re.match(r"(?i)claude-.*\d", part)  # such an id is never read as another
    part = part.lower().replace(".", "-").removeprefix("claude-")
    if part in CLAUDE_MODELS:
        return "claude-" + part
    if is_whole_id:
        return None
    for name in CLAUDE_MODELS:
        if f"-{part}-" in f"-{name}-":
            return "claude-" + name
    return None
