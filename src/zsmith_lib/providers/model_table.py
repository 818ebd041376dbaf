"""All that we know of the vendors' models: a row for each, and a fallback for each family.

Before a release, `scripts/compare_models.py` shows where other projects' tables differ.
"""

from __future__ import annotations

import re

from ..base.records import Record
from ..core.prices import Price, listed_price
from .tariffs import LongPrompts, Tariff
from .traits import Traits

MODEL_TABLE_DATE = "2026-12-31"
_HOSTED_PREFIX = r"^((us|eu|apac|global)\.)?(anthropic|openai|google)\."
_SNAPSHOT_SUFFIX = r"(-\d{8}|-\d{4}-\d\d-\d\d|-latest|@\w+)?(-v\d(:\d)?)?$"


class ModelFacts(Record):
    """What is known of one model. What is not known is 0, None or empty."""

    traits: Traits = Traits()
    window: int = 0  # for the input alone
    tariff: Tariff | None = None
    retires: str = ""  # the date
    successor: str = ""
    stand_in: str = ""  # answers while this model is overloaded


def _model_row(
    traits: Traits,
    window: int,
    price: tuple[float, ...],
    tier: LongPrompts | None = None,
    *,
    peak: tuple[int, ...] = (),
    change: tuple[str, Price] | None = None,
    retires: tuple[str, str] = ("", ""),
    stand_in: str = "",
) -> ModelFacts:
    """Make a row.

    Args:
        price: US dollars for a million tokens: in, out, read from the cache, and written to it.
            The last two are those of the input, unless they are given.
        retires: The date, and the model's successor.
    """
    tariff = Tariff(listed_price(price), tier, peak, change, False)
    return ModelFacts(traits, window, tariff, *retires, stand_in)


_LOW_TO_HIGH = ("low", "medium", "high")
_LOW_TO_MAX = (*_LOW_TO_HIGH, "xhigh", "max")

_CLAUDE = Traits(
    pdf_wires=("anthropic",),
    max_tokens=32000,
    plain_property_names=True,
    ends_silently=True,
    cache_marks=True,
)
_CLAUDE_4_5 = _CLAUDE._replace(
    temperature=True, forced_tool=True, efforts=(), schema=True, schema_with_tools=True
)
_CLAUDE_4_6 = _CLAUDE_4_5._replace(thinking=True, efforts=("none", *_LOW_TO_HIGH, "max"))
_OPUS_4_5 = _CLAUDE_4_5._replace(efforts=_LOW_TO_HIGH)
_OPUS_4_7 = _CLAUDE_4_6._replace(temperature=False, efforts=("none", *_LOW_TO_MAX))
_SONNET_4_5 = _CLAUDE_4_5._replace(max_tokens=64000)
_SONNET_4_6 = _CLAUDE_4_6._replace(max_tokens=64000)
_CLAUDE_5 = _OPUS_4_7._replace(max_tokens=64000)
_FABLE_5 = _CLAUDE_5._replace(efforts=_LOW_TO_MAX)  # it always thinks
_CLAUDE_5_5 = _FABLE_5._replace(forced_tool=False)

_GPT_4 = Traits(temperature=True, forced_tool=True, efforts=())
_GPT_4O = _GPT_4._replace(
    schema=True, schema_with_tools=True, pdf_wires=("openai-chat", "openai-responses")
)
_GPT_REASONER = _GPT_4O._replace(temperature=False, efforts=None, reasoning=True, max_tokens=32000)
_GPT_O = _GPT_REASONER._replace(efforts=_LOW_TO_HIGH, pdf_wires=())
_GPT_5 = _GPT_REASONER._replace(efforts=("minimal", *_LOW_TO_HIGH))
_GPT_5_1 = _GPT_REASONER._replace(efforts=("none", *_LOW_TO_HIGH))
_GPT_5_2 = _GPT_REASONER._replace(efforts=("none", *_LOW_TO_HIGH, "xhigh"))
_GPT_5_4 = _GPT_5_2._replace(tools_unreasoned=True)
_GPT_6 = _GPT_5_4._replace(efforts=("none", *_LOW_TO_MAX))
_GPT_6_ASTRA = _GPT_REASONER._replace(efforts=_LOW_TO_MAX)  # it always reasons
_GPT_6_2 = _GPT_6_ASTRA._replace(late_instructions=True)

_GEMINI = Traits(pdf_wires=("gemini",), single_types=True, signed_calls=True)
_GEMINI_3 = _GEMINI._replace(forced_tool=True, thinking=True, schema=True, schema_with_tools=True)
_GEMINI_2_5 = _GEMINI_3._replace(
    temperature=True, schema_with_tools=False, signed_calls=False, thinking_budget=True
)
_GROK = Traits(temperature=True, forced_tool=True, schema=True, schema_with_tools=True)
_DEEPSEEK = Traits(forced_tool=False, echo_reasoning=True)
_DEEPSEEK_FLASH = _DEEPSEEK._replace(images=True)
_MUSE = Traits(efforts=("minimal", *_LOW_TO_HIGH, "xhigh"))
_MUSE_MAX = Traits(efforts=("minimal", *_LOW_TO_MAX))
_OPEN_MODEL = Traits(temperature=True, forced_tool=True, schema=True)
_GPT_OSS = _OPEN_MODEL._replace(images=False, efforts=_LOW_TO_HIGH)

_GPT_TIER = LongPrompts(272_000, 2, 1.5)
_TIER_AT_200K = LongPrompts(200_000, 2, 1.5)
_HAIKU_TIER = LongPrompts(100_000, 5, 5)
_GROK_TIER = LongPrompts(199_999, 2, 2)
_DEEPSEEK_PEAK = (1, 2, 3, 6, 7, 8, 9)  # China's holidays are cheaper too, which we do not know
_FLASH_RISE = ("2027-01-01", Price(1.5, 7.5, 0.15, 1.5))

# Claude's models stand newest first, because a part of a name means its first match. An open model
# has the window and the price of its host, whose name stands before it.
# fmt: off
MODEL_TABLE = {
    "claude-opus-5-6":   _model_row(_CLAUDE_5_5, 1_000_000, (4, 20, 0.2, 5),
                                    stand_in="claude-sonnet-5-6"),
    "claude-sonnet-5-6": _model_row(_CLAUDE_5_5, 1_000_000, (2, 10, 0.1, 2.5)),
    "claude-fable-5-2":  _model_row(_CLAUDE_5_5, 1_000_000, (8, 40, 0.2, 10)),
    "claude-mythos-5-2": _model_row(_CLAUDE_5_5, 1_000_000, (8, 40, 0.2, 10)),
    "claude-opus-5-5":   _model_row(_CLAUDE_5_5, 1_000_000, (4, 20, 0.2, 5),
                                    stand_in="claude-sonnet-5-5"),
    "claude-sonnet-5-5": _model_row(_CLAUDE_5_5, 1_000_000, (2, 10, 0.1, 2.5)),
    "claude-haiku-5-5":  _model_row(_CLAUDE_5,   1_000_000, (0.1, 0.5, 0.01, 0.125), _HAIKU_TIER),
    "claude-fable-5-1":  _model_row(_CLAUDE_5_5, 1_000_000, (10, 50, 0.25, 12.5)),
    "claude-mythos-5-1": _model_row(_CLAUDE_5_5, 1_000_000, (10, 50, 0.25, 12.5)),
    "claude-opus-5":     _model_row(_CLAUDE_5,   1_000_000, (5, 25, 0.5, 6.25),
                                    stand_in="claude-opus-4-8"),
    "claude-sonnet-5":   _model_row(_CLAUDE_5,   1_000_000, (2, 10, 0.2, 2.5)),
    "claude-fable-5":    _model_row(_FABLE_5,    1_000_000, (10, 50, 1, 12.5)),
    "claude-mythos-5":   _model_row(_FABLE_5,    1_000_000, (10, 50, 1, 12.5)),
    "claude-opus-4-8":   _model_row(_OPUS_4_7,   1_000_000, (5, 25, 0.5, 6.25),
                                    stand_in="claude-sonnet-4-6"),
    "claude-opus-4-7":   _model_row(_OPUS_4_7,   1_000_000, (5, 25, 0.5, 6.25),
                                    stand_in="claude-sonnet-4-6"),
    "claude-opus-4-6":   _model_row(_CLAUDE_4_6, 1_000_000, (5, 25, 0.5, 6.25),
                                    stand_in="claude-sonnet-4-6"),
    "claude-sonnet-4-6": _model_row(_SONNET_4_6, 1_000_000, (3, 15, 0.3, 3.75)),
    "claude-opus-4-5":   _model_row(_OPUS_4_5,     200_000, (5, 25, 0.5, 6.25),
                                    retires=("2027-01-22", "claude-opus-5-5")),
    "claude-sonnet-4-5": _model_row(_SONNET_4_5,   200_000, (3, 15, 0.3, 3.75), _TIER_AT_200K,
                                    retires=("2026-11-30", "claude-sonnet-5-5")),
    "claude-haiku-4-5":  _model_row(_SONNET_4_5,   200_000, (1, 5, 0.1, 1.25)),

    "gpt-6.3-astra": _model_row(_GPT_6_2,     922_000, (8, 40, 0.4, 10), _GPT_TIER),
    "gpt-6.2-astra": _model_row(_GPT_6_2,     922_000, (8, 40, 0.4, 10), _GPT_TIER),
    "gpt-6.2-sol":   _model_row(_GPT_6_2,     922_000, (2, 10, 0.1, 2.5), _GPT_TIER),
    "gpt-6.1-sol":   _model_row(_GPT_6_ASTRA, 922_000, (2, 10, 0.1, 2.5), _GPT_TIER),
    "gpt-6.1-terra": _model_row(_GPT_6,       922_000, (1, 5, 0.05, 1.25), _GPT_TIER),
    "gpt-6-astra":   _model_row(_GPT_6_ASTRA, 922_000, (10, 50, 1, 12.5), _GPT_TIER),
    "gpt-6-sol":     _model_row(_GPT_6,       922_000, (2, 10, 0.2, 2.5), _GPT_TIER),
    "gpt-6-luna":    _model_row(_GPT_6,       922_000, (0.1, 0.5, 0.01, 0.125), _GPT_TIER),
    "gpt-5.6":       _model_row(_GPT_5_4,     922_000, (5, 30, 0.5, 6.25), _GPT_TIER),
    "gpt-5.6-sol":   _model_row(_GPT_5_4,     922_000, (5, 30, 0.5, 6.25), _GPT_TIER),
    "gpt-5.6-terra": _model_row(_GPT_5_4,     922_000, (2, 12, 0.2, 2.5), _GPT_TIER),
    "gpt-5.6-luna":  _model_row(_GPT_5_4,     922_000, (0.2, 1.2, 0.02, 0.25), _GPT_TIER),
    "gpt-5.5":       _model_row(_GPT_5_2,     922_000, (5, 30, 0.5), _GPT_TIER),
    "gpt-5.4":       _model_row(_GPT_5_4,     922_000, (2.5, 15, 0.25), _GPT_TIER),
    "gpt-5.4-mini":  _model_row(_GPT_5_4,     272_000, (0.75, 4.5, 0.075)),
    "gpt-5.4-nano":  _model_row(_GPT_5_4,     272_000, (0.2, 1.25, 0.02),
                                retires=("2027-04-01", "gpt-6-luna")),
    "gpt-5.3-codex": _model_row(_GPT_5_2,     272_000, (1.75, 14, 0.175),
                                retires=("2027-04-01", "gpt-6-sol")),
    "gpt-5.2":       _model_row(_GPT_5_2,     272_000, (1.75, 14, 0.175)),
    "gpt-5.1":       _model_row(_GPT_5_1,     272_000, (1.25, 10, 0.125),
                                retires=("2027-04-01", "gpt-6-sol")),
    "gpt-5":         _model_row(_GPT_5,       272_000, (1.25, 10, 0.125),
                                retires=("2026-12-11", "gpt-6.1-sol")),
    "gpt-5-mini":    _model_row(_GPT_5,       272_000, (0.25, 2, 0.025),
                                retires=("2026-12-11", "gpt-6.1-terra")),
    "gpt-5-nano":    _model_row(_GPT_5,       272_000, (0.05, 0.4, 0.005),
                                retires=("2026-12-11", "gpt-6-luna")),
    "gpt-4.1":       _model_row(_GPT_4O,    1_047_576, (2, 8, 0.5),
                                retires=("2027-01-14", "gpt-6-luna")),
    "gpt-4.1-mini":  _model_row(_GPT_4O,    1_047_576, (0.4, 1.6, 0.1),
                                retires=("2027-01-14", "gpt-6-luna")),
    "gpt-4o":        _model_row(_GPT_4O,      128_000, (2.5, 10, 1.25),
                                retires=("2027-01-14", "gpt-6-luna")),
    "gpt-4o-mini":   _model_row(_GPT_4O,      128_000, (0.15, 0.6, 0.075),
                                retires=("2027-01-14", "gpt-6-luna")),
    "gpt-4-turbo":   _model_row(_GPT_4,       128_000, (10, 30),
                                retires=("2026-10-23", "gpt-5.6-sol")),
    "gpt-4":         _model_row(_GPT_4,         8_192, (30, 60),
                                retires=("2026-10-23", "gpt-5.6-sol")),
    "gpt-3.5-turbo": _model_row(_GPT_4,        16_385, (0.5, 1.5),
                                retires=("2026-10-23", "gpt-5.6-terra")),
    "o4-mini":       _model_row(_GPT_O,       200_000, (1.1, 4.4, 0.275),
                                retires=("2026-10-23", "gpt-5.6-terra")),
    "o3":            _model_row(_GPT_O,       200_000, (2, 8, 0.5),
                                retires=("2026-12-11", "gpt-6.1-sol")),
    "o3-mini":       _model_row(_GPT_O,       200_000, (1.1, 4.4, 0.55),
                                retires=("2026-10-23", "gpt-5.6-sol")),
    "o1":            _model_row(_GPT_O,       200_000, (15, 60, 7.5),
                                retires=("2026-10-23", "gpt-5.6-sol")),

    "gemini-4-carbon":        _model_row(_GEMINI_3, 1_048_576, (4, 20, 0.2)),
    "gemini-4-hydrogen":      _model_row(_GEMINI_3, 1_048_576, (1.5, 7.5, 0.075)),
    "gemini-4-neon":          _model_row(_GEMINI_3, 1_048_576, (3, 15, 0.15)),
    "gemini-3.8-flash":       _model_row(_GEMINI_3, 1_048_576, (0.75, 3.75, 0.075),
                                         change=_FLASH_RISE),
    "gemini-3.7-flash":       _model_row(_GEMINI_3, 1_048_576, (0.75, 3.75, 0.075),
                                         change=_FLASH_RISE),
    "gemini-3.6-flash":       _model_row(_GEMINI_3, 1_048_576, (0.75, 3.75, 0.075),
                                         change=_FLASH_RISE),
    "gemini-3.5-flash":       _model_row(_GEMINI_3, 1_048_576, (1.5, 9, 0.15)),
    "gemini-3.5-flash-lite":  _model_row(_GEMINI_3, 1_048_576, (0.3, 2.5, 0.03)),
    "gemini-3.1-pro-preview": _model_row(_GEMINI_3, 1_048_576, (2, 12, 0.2), _TIER_AT_200K),
    "gemini-2.5-pro":         _model_row(_GEMINI_2_5, 1_048_576, (1.25, 10, 0.125), _TIER_AT_200K,
                                         retires=("2026-12-01", "gemini-3.8-flash")),
    "gemini-2.5-flash":       _model_row(_GEMINI_2_5, 1_048_576, (0.3, 2.5, 0.03),
                                         retires=("2026-12-01", "gemini-3.5-flash-lite")),

    "grok-4.7": _model_row(_GROK,   500_000, (2, 6, 0.5), _GROK_TIER),
    "grok-4.6": _model_row(_GROK,   500_000, (2, 6, 0.5), _GROK_TIER),
    "grok-4.5": _model_row(_GROK,   500_000, (2, 6, 0.3), _GROK_TIER),
    "grok-4.3": _model_row(_GROK, 1_000_000, (1.25, 2.5, 0.2), _GROK_TIER),

    "deepseek-v4-pro":   _model_row(_DEEPSEEK, 1_000_000, (1.32, 3.96, 0.044), peak=_DEEPSEEK_PEAK),
    "deepseek-flash":    _model_row(_DEEPSEEK_FLASH, 1_000_000, (0.3, 1.2, 0.006),
                                    peak=_DEEPSEEK_PEAK),
    "deepseek-v4-flash": _model_row(_DEEPSEEK_FLASH, 1_000_000, (0.3, 1.2, 0.006),
                                    peak=_DEEPSEEK_PEAK, retires=("2026-09-10", "deepseek-flash")),
    "deepseek-chat":     _model_row(_DEEPSEEK, 131_072, (0.28, 0.42, 0.028),
                                    retires=("2026-07-24", "deepseek-flash")),
    "deepseek-reasoner": _model_row(_DEEPSEEK, 131_072, (0.28, 0.42, 0.028),
                                    retires=("2026-07-24", "deepseek-flash")),

    "muse-wonder-1.0": _model_row(_MUSE_MAX, 1_048_576, (4, 20, 0.2)),
    "muse-ember-1.1":  _model_row(_MUSE_MAX, 1_048_576, (0.07, 0.35, 0.002)),
    "muse-spark-1.3":  _model_row(_MUSE,     1_048_576, (1.25, 4.25, 0.15)),
    "muse-spark-1.2":  _model_row(_MUSE,     1_048_576, (1.25, 4.25, 0.15)),
    "muse-spark-1.1":  _model_row(_MUSE,     1_048_576, (1.25, 4.25, 0.15)),

    "groq/openai/gpt-oss-120b": _model_row(_GPT_OSS,    131_072, (0.33, 0.71, 0.165)),
    "groq/openai/gpt-oss-20b":  _model_row(_GPT_OSS,    131_072, (0.17, 0.36, 0.09)),
    "groq/qwen/qwen3.8-27b":    _model_row(_OPEN_MODEL, 131_072, (0.8, 4)),
}
# fmt: on

# For a model without a row: a pattern for its name, its traits and its window. The first that is
# found applies. An open model has no window here, since that is its server's to say.
_MODEL_FAMILIES = (
    (r"^claude-[a-z]+-[5-9]\b", _CLAUDE._replace(temperature=False), 1_000_000),
    (r"^claude", _CLAUDE, 200_000),
    (r"^gpt-6\.[23]-", _GPT_6_2, 922_000),
    (r"^gpt-6[.\d]*-astra|^gpt-6\.1-sol", _GPT_6_ASTRA, 922_000),
    (r"^gpt-6\b", _GPT_6, 922_000),
    (r"^gpt-[7-9]\b", _GPT_REASONER, 922_000),
    (r"^gpt-5\.[46]\b", _GPT_5_4, 272_000),
    (r"^gpt-5\b", _GPT_REASONER, 272_000),
    (r"^o[1-5]\b", _GPT_O, 0),
    (r"gpt-4(o|\.1)", _GPT_4O, 128_000),
    (r"^gpt-(4|3\.5)\b", _GPT_4, 0),
    (r"gpt-oss", _GPT_OSS, 0),
    (r"^gemini-2\.5", _GEMINI_2_5, 1_000_000),
    (r"^gemini-[3-9]\b", _GEMINI_3, 1_000_000),
    (r"^gemini-", _GEMINI, 1_000_000),
    (r"^grok-4\b", _GROK, 256_000),
    (r"^grok-3\b", _GROK, 0),
    (r"^deepseek-(v4[.\d]*-)?flash", _DEEPSEEK_FLASH, 1_000_000),
    (r"^deepseek-v4", _DEEPSEEK, 1_000_000),
    (r"^deepseek", _DEEPSEEK, 0),
    (r"^muse-", Traits(), 1_000_000),
    (r"nemotron", _OPEN_MODEL._replace(schema=False, max_tokens=32000), 0),
    (r"^(mi(ni|x)?|dev|code|magi|pix)s?tral", _OPEN_MODEL._replace(strict_turns=True), 0),
    (r"llama|qwen|mistral|ministral|devstral|gemma|smollm|phi-?\d|granite|hermes", _OPEN_MODEL, 0),
)


def _plain_model_name(model: str) -> str:
    """Return a model's name without what gateways and clouds put before it, and without a date."""
    name = model.lower().rpartition("/")[2]
    if "claude" in name:
        name = name[name.index("claude") :].replace(".", "-")
    name = re.sub(_HOSTED_PREFIX, "", name)
    return re.sub(_SNAPSHOT_SUFFIX, "", name, count=1)


def facts_of(model: str, vendor: str = "") -> ModelFacts:
    """Return a model's row, or else the fallback of its family."""
    for name in (f"{vendor}/{model.lower()}", model):
        if name in MODEL_TABLE:
            return MODEL_TABLE[name]
    name, _, variant = _plain_model_name(model).partition(":")
    if name not in MODEL_TABLE:
        return family_facts(model)
    if variant:  # such as OpenRouter's `:free`, which has a price of its own
        return MODEL_TABLE[name]._replace(tariff=None)
    return MODEL_TABLE[name]


def family_facts(model: str) -> ModelFacts:
    """Return what can be told of a model from its name alone."""
    name = _plain_model_name(model)
    for pattern, traits, window in _MODEL_FAMILIES:
        if re.search(pattern, name):
            return ModelFacts(traits, window)
    return ModelFacts()


def full_claude_name(part: str) -> str | None:
    """Return the model that `sonnet`, `opus-4.7` or `4-7` stands for."""
    spelt = part.lower().replace(".", "-")
    short = spelt.removeprefix("claude-")
    if "claude-" + short in MODEL_TABLE:
        return "claude-" + short
    is_whole_id = spelt.startswith("claude-") and any(map(str.isdigit, short))
    if is_whole_id:  # such an id is never read as another
        return None
    for name in MODEL_TABLE:
        has_these_parts = f"-{short}-" in f"{name}-"
        if name.startswith("claude-") and has_these_parts:
            return name
    return None
