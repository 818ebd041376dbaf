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
    url_variable: str = ""
    bare_names: str = ""
    quirks: str = ""  # words of the capability table that hold for all of its models

    @property
    def key_setting(self) -> str:
        return f"{self.name}.api.key"


# In the order in which API keys are looked for when no model is named.
VENDORS = {
    row.name: row
    for row in (
        Vendor(
            "anthropic",
            "anthropic",
            "https://api.anthropic.com/v1",
            "claude-opus-4-8",
            ("ANTHROPIC_API_KEY",),
            "ANTHROPIC_BASE_URL",
            r"claude-",
        ),
        Vendor(
            "openai",
            "openai-chat",
            "https://api.openai.com/v1",
            "gpt-5",
            ("OPENAI_API_KEY",),
            "OPENAI_BASE_URL",
            r"gpt-(?!oss)|o[1-5]\b",
        ),
        Vendor(
            "gemini",
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            "gemini-2.5-pro",
            ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
            "GEMINI_BASE_URL",
            r"gemini-",
        ),
        Vendor(
            "meta",
            "openai-responses",
            "https://api.meta.ai/v1",
            "muse-spark-1.1",
            ("META_API_KEY", "MODEL_API_KEY"),
            "META_BASE_URL",
        ),
        Vendor(
            "deepseek",
            "openai-chat",
            "https://api.deepseek.com/v1",
            "deepseek-v4-pro",
            ("DEEPSEEK_API_KEY",),
            "DEEPSEEK_BASE_URL",
            r"deepseek[^:]*$",  # with a tag, as in deepseek-r1:8b, it is an Ollama name
            "echo_reasoning json_object text_only",
        ),
        Vendor(
            "openrouter",
            "openai-chat",
            "https://openrouter.ai/api/v1",
            "openrouter/auto",
            ("OPENROUTER_API_KEY",),
            "OPENROUTER_BASE_URL",
        ),
        Vendor(
            "grok",
            "openai-chat",
            "https://api.x.ai/v1",
            "grok-4.7",
            ("GROK_API_KEY", "XAI_API_KEY"),
            "XAI_BASE_URL",
            r"grok",
        ),
        Vendor(
            "groq",
            "openai-chat",
            "https://api.groq.com/openai/v1",
            "openai/gpt-oss-120b",
            ("GROQ_API_KEY",),
            "GROQ_BASE_URL",
        ),
    )
}
VENDOR_ALIASES = {"claude": "anthropic", "xai": "grok", "google": "gemini", "lightmetal": "local"}
