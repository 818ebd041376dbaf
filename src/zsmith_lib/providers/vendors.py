"""The vendors, as data: another one that speaks a known wire costs one row."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from ..base.records import Record
from .clouds import VERTEX_URL
from .endpoints import BEARER
from .traits import traits_of


def _openai_wire(model: str) -> str:
    return "openai-responses" if traits_of(model).has("reasoning") else "openai-chat"


def _bedrock_wire(model: str) -> str:
    return "anthropic" if "anthropic." in model else _openai_wire(model)


def _ollama_url(host: str) -> str:
    """Make a URL of OLLAMA_HOST. The server reads it too, so it may be `0.0.0.0` or `:11434`."""
    if "://" not in host:
        address, slash, path = host.partition("/")
        if address.count(":") > 1 and "[" not in address:
            address = f"[{address}]"
        port = "" if re.search(r":\d+$", address) else ":11434"
        host = f"http://{address}{port}{slash}{path}"
    return re.sub(r"://(0\.0\.0\.0)?(?=:|/|$)", "://127.0.0.1", host, count=1)


class ClassicKeys(Record):
    """The Java manual's keys that a vendor heeds. A profile heeds none of them."""

    prefix: str = ""  # of `max.tokens`, and of `scheme`, `host` and `port`
    has_address: bool = True  # whether those last three are its own
    path: str = ""
    auth_header: str = ""


class Vendor(Record):
    """Where a vendor is, and how it differs from others that speak its wire."""

    name: str
    wire: str
    base_url: str
    default_model: str = ""
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()
    bare_names: str = ""  # the pattern of model names that need no `vendor:` prefix
    quirks: str = ""  # words of the capability table that hold for all of its models
    needs_key: bool = True
    key_header: tuple[str, str] | None = None  # a name and a prefix, in place of its wire's
    spare_key_setting: str = ""  # read if it has no key of its own
    project_setting: str = ""
    region_setting: str = ""  # fills `{region}` in the base URL
    region_example: str = ""
    token_variable: str = ""  # holds a bearer token, which is used if there is no key
    wire_of_model: Callable[[str], str] | None = None
    url_of_variable: Callable[[str], str] = str
    classic: ClassicKeys = ClassicKeys()
    serves_claude: bool = False  # it takes Claude's short names, and knows cache marks
    caches_claude: bool = False  # it passes cache marks on to Claude
    has_fallback: bool = False  # another model takes a turn while this one is overloaded
    namespace: str = ""  # goes before a model's name that has none
    wire_at_own_host: str = ""
    wire_paths: Mapping[str, str] = {}  # where each wire is, below a base URL without a path
    max_tokens: Mapping[str, int] = {}  # by wire, for a model that the table does not know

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
            key_header=("x-api-key", ""),
            classic=ClassicKeys("claude", path="claude.path", auth_header="anthropic.auth.header"),
            serves_claude=True,
            has_fallback=True,
            token_variable="ANTHROPIC_AUTH_TOKEN",
        ),
        Vendor(
            "openai",
            "openai-chat",
            "https://api.openai.com/v1",
            "gpt-6.1-sol",
            ("OPENAI_API_KEY",),
            ("OPENAI_BASE_URL",),
            r"gpt-(?!oss)|o[1-5]\b",
            "search",
            classic=ClassicKeys("openai"),
            # On Chat Completions, its newer models cannot use tools while they reason.
            wire_at_own_host="openai-responses",
            max_tokens={"openai-chat": 4096},
        ),
        Vendor(
            "gemini",
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta",
            "gemini-3.8-flash",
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
            caches_claude=True,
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
            url_of_variable=_ollama_url,
        ),
        Vendor(
            "bedrock",
            "anthropic",
            "https://bedrock-mantle.{region}.api.aws",
            "claude-opus-4-8",
            ("AWS_BEARER_TOKEN_BEDROCK",),
            ("BEDROCK_BASE_URL",),
            spare_key_setting="anthropic.api.key",
            project_setting="bedrock.project.id",
            region_setting="bedrock.region",
            region_example="an AWS region, such as eu-north-1",
            wire_of_model=_bedrock_wire,
            # It shares a file with Anthropic's keys, whose address is not meant for it.
            classic=ClassicKeys("claude", has_address=False),
            serves_claude=True,
            namespace="anthropic.",
            wire_paths={
                "anthropic": "/anthropic",
                "openai-chat": "",
                "openai-responses": "/openai",
            },
        ),
        Vendor(
            "azure",
            "openai-chat",
            "https://{region}.openai.azure.com",
            "",
            ("AZURE_OPENAI_API_KEY",),
            ("AZURE_OPENAI_ENDPOINT",),
            key_header=("api-key", ""),
            region_setting="azure.resource",
            region_example="your resource's name, or export AZURE_OPENAI_ENDPOINT",
            token_variable="AZURE_OPENAI_AD_TOKEN",
            wire_of_model=_openai_wire,
            wire_paths={"openai-chat": "/openai", "openai-responses": "/openai"},
        ),
        Vendor(
            "vertex",
            "gemini",
            VERTEX_URL,
            "gemini-3.8-flash",
            (),
            ("VERTEX_BASE_URL",),
            key_header=BEARER,
            serves_claude=True,
            wire_of_model=lambda model: "anthropic" if "claude" in model else "gemini",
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
