"""The vendors, as data: another one that speaks a known wire costs one row."""

from __future__ import annotations

from typing import NamedTuple


class Vendor(NamedTuple):
    """`bare_names` is the pattern of model names that need no `vendor:` prefix."""

    name: str
    wire: str
    base_url: str
    default_model: str = ""
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()
    bare_names: str = ""
    quirks: str = ""  # words of the capability table that hold for all of its models
    needs_key: bool = True

    @property
    def key_setting(self) -> str:
        return f"{self.name}.api.key"


VENDORS = {
    row.name: row
    for row in (
        Vendor(
            "anthropic",
            "anthropic",
            "https://api.anthropic.com/v1",
            "claude-opus-4-8",
            ("ANTHROPIC_API_KEY",),
            ("ANTHROPIC_BASE_URL",),
            r"claude-",
            "search",
        ),
        Vendor(
            "openai",
            "openai-chat",
            "https://api.openai.com/v1",
            "gpt-5",
            ("OPENAI_API_KEY",),
            ("OPENAI_BASE_URL",),
            r"gpt-(?!oss)|o[1-5]\b",
            "search",
        ),
        Vendor(
            "gemini",
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            "gemini-2.5-pro",
            ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
            ("GEMINI_BASE_URL",),
            r"gemini-",
            "search",
        ),
        Vendor(
            "meta",
            "openai-responses",
            "https://api.meta.ai/v1",
            "muse-spark-1.1",
            ("META_API_KEY", "MODEL_API_KEY"),
            ("META_BASE_URL",),
            quirks="no_replay",
        ),
        Vendor(
            "deepseek",
            "openai-chat",
            "https://api.deepseek.com/v1",
            "deepseek-v4-pro",
            ("DEEPSEEK_API_KEY",),
            ("DEEPSEEK_BASE_URL",),
            r"deepseek[^:]*$",  # with a tag, as in deepseek-r1:8b, it is an Ollama name
            "echo_reasoning json_object text_only",
        ),
        Vendor(
            "openrouter",
            "openai-chat",
            "https://openrouter.ai/api/v1",
            "openrouter/auto",
            ("OPENROUTER_API_KEY",),
            ("OPENROUTER_BASE_URL",),
        ),
        Vendor(
            "grok",
            "openai-chat",
            "https://api.x.ai/v1",
            "grok-4.7",
            ("GROK_API_KEY", "XAI_API_KEY"),
            ("GROK_BASE_URL", "XAI_BASE_URL"),
            r"grok",
        ),
        Vendor(
            "groq",
            "openai-chat",
            "https://api.groq.com/openai/v1",
            "openai/gpt-oss-120b",
            ("GROQ_API_KEY",),
            ("GROQ_BASE_URL",),
        ),
        Vendor(
            "ollama",
            "ollama",
            "http://127.0.0.1:11434",
            "",
            ("OLLAMA_API_KEY",),
            ("OLLAMA_HOST",),
            quirks="temperature schema",
            needs_key=False,
        ),
        Vendor(
            "bedrock",
            "anthropic",
            "https://bedrock-mantle.{region}.api.aws",
            "claude-opus-4-8",
            ("AWS_BEARER_TOKEN_BEDROCK",),
            ("BEDROCK_BASE_URL",),
        ),
        Vendor(
            "kimi-oauth",
            "anthropic",
            "https://api.kimi.com/coding/v1",
            "k3",
            (),
            ("KIMI_BASE_URL",),
        ),
    )
}
VENDORS["openai-responses"] = VENDORS["openai"]._replace(wire="openai-responses", bare_names="")
VENDORS["grok-oauth"] = VENDORS["grok"]._replace(name="grok-oauth", key_variables=(), bare_names="")
# The order in which API keys are looked for when no model is named.
KEY_SEARCH_ORDER = (
    "anthropic",
    "openai",
    "gemini",
    "meta",
    "deepseek",
    "openrouter",
    "grok",
    "groq",
)
VENDOR_ALIASES = {"claude": "anthropic", "xai": "grok", "google": "gemini", "lightmetal": "local"}
