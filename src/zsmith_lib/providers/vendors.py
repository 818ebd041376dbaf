"""The vendors, as data: another one that speaks a known wire costs one row."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from ..base.records import Record
from ..config.config import Config
from .clouds import VERTEX_URL, bedrock_region, on_azure, on_bedrock, on_vertex
from .endpoints import BEARER
from .logins import GROK_LOGIN, KIMI_LOGIN, Login
from .model_table import facts_of
from .target import Target
from .traits import Traits


def _openai_wire(model: str) -> str:
    return "openai-responses" if facts_of(model).traits.reasoning else "openai-chat"


def _vertex_wire(model: str) -> str:
    return "anthropic" if "claude" in model else "gemini"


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


class Vendor(Record):
    """Where a vendor is, and how it differs from others that speak its wire."""

    name: str
    wire: str
    base_url: str
    default_model: str = ""
    bare_names: str = ""  # the pattern of model names that need no `vendor:` prefix
    traits: Traits = Traits()  # those that hold for all of its models

    # Its credentials.
    key_variables: tuple[str, ...] = ()
    needs_key: bool = True
    key_header: tuple[str, str] | None = None  # a name and a prefix, in place of its wire's
    spare_key_setting: str = ""  # read if it has no key of its own
    token_variable: str = ""  # holds a bearer token, which is used if there is no key
    login: Login | None = None  # its own program's, in place of a key
    project_setting: str = ""

    # Its address.
    url_variables: tuple[str, ...] = ()
    url_of_variable: Callable[[str], str] = str
    region_setting: str = ""  # fills `{region}` in the base URL
    region_example: str = ""
    find_region: Callable[[Config], str] | None = None  # looks further than that setting
    wire_of_model: Callable[[str], str] | None = None
    wire_at_own_host: str = ""
    wire_paths: Mapping[str, str] = {}  # where each wire is, below a base URL without a path
    on_cloud: Callable[[Target, Config], Target] | None = None  # adds its routes and credentials

    # Its models.
    serves_claude: bool = False  # it takes Claude's short names
    takes_cache_marks: bool = False
    has_stand_ins: bool = False  # another model takes a turn while this one is overloaded
    has_cheap_hours: bool = False  # others who serve its models charge the same all day
    runs_own_copies: bool = False  # whatever its name, a model there is the user's own copy
    namespace: str = ""  # goes before a model's name that has none
    max_tokens: Mapping[str, int] = {}  # by wire, for a model that the table does not know

    @property
    def key_setting(self) -> str:
        return f"{self.name}.api.key"


_VENDOR_ROWS = (
    Vendor(
        "anthropic",
        "anthropic",
        "https://api.anthropic.com/v1",
        default_model="claude-opus-4-8",
        traits=Traits(search=True),
        key_variables=("ANTHROPIC_API_KEY",),
        key_header=("x-api-key", ""),
        token_variable="ANTHROPIC_AUTH_TOKEN",
        url_variables=("ANTHROPIC_BASE_URL",),
        serves_claude=True,
        takes_cache_marks=True,
        has_stand_ins=True,
    ),
    Vendor(
        "openai",
        "openai-chat",
        "https://api.openai.com/v1",
        default_model="gpt-6.1-sol",
        bare_names=r"gpt-(?!oss)|o[1-5]\b",
        traits=Traits(search=True, openai_chat_rules=True),
        key_variables=("OPENAI_API_KEY",),
        url_variables=("OPENAI_BASE_URL",),
        # On Chat Completions, its newer models cannot use tools while they reason.
        wire_at_own_host="openai-responses",
        max_tokens={"openai-chat": 4096},
    ),
    Vendor(
        "gemini",
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        default_model="gemini-3.8-flash",
        bare_names=r"gemini-",
        traits=Traits(search=True),
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        url_variables=("GEMINI_BASE_URL",),
    ),
    Vendor(
        "meta",
        "openai-responses",
        "https://api.meta.ai/v1",
        default_model="muse-spark-1.1",
        traits=Traits(no_replay=True),
        key_variables=("META_API_KEY", "MODEL_API_KEY"),
        url_variables=("META_BASE_URL",),
    ),
    Vendor(
        "deepseek",
        "openai-chat",
        "https://api.deepseek.com/v1",
        default_model="deepseek-v4-pro",
        bare_names=r"deepseek[^:]*$",  # with a tag, as in deepseek-r1:8b, it is an Ollama name
        traits=Traits(images=False, json_object=True, echo_reasoning=True),
        key_variables=("DEEPSEEK_API_KEY",),
        url_variables=("DEEPSEEK_BASE_URL",),
        has_cheap_hours=True,
    ),
    Vendor(
        "openrouter",
        "openai-chat",
        "https://openrouter.ai/api/v1",
        default_model="openrouter/auto",
        key_variables=("OPENROUTER_API_KEY",),
        url_variables=("OPENROUTER_BASE_URL",),
        takes_cache_marks=True,
    ),
    Vendor(
        "grok",
        "openai-chat",
        "https://api.x.ai/v1",
        default_model="grok-4.7",
        bare_names=r"grok",
        key_variables=("GROK_API_KEY", "XAI_API_KEY"),
        url_variables=("GROK_BASE_URL", "XAI_BASE_URL"),
    ),
    Vendor(
        "groq",
        "openai-chat",
        "https://api.groq.com/openai/v1",
        default_model="openai/gpt-oss-120b",
        key_variables=("GROQ_API_KEY",),
        url_variables=("GROQ_BASE_URL",),
    ),
    Vendor(
        "ollama",
        "ollama",
        "http://127.0.0.1:11434",
        traits=Traits(temperature=True, schema=True),
        key_variables=("OLLAMA_API_KEY",),
        needs_key=False,
        url_variables=("OLLAMA_HOST",),
        url_of_variable=_ollama_url,
        runs_own_copies=True,
    ),
    Vendor(
        "bedrock",
        "anthropic",
        "https://bedrock-mantle.{region}.api.aws",
        default_model="claude-opus-4-8",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        spare_key_setting="anthropic.api.key",
        project_setting="bedrock.project.id",
        url_variables=("BEDROCK_BASE_URL",),
        region_setting="bedrock.region",
        region_example="an AWS region, such as eu-north-1",
        find_region=bedrock_region,
        wire_of_model=_bedrock_wire,
        wire_paths={"anthropic": "/anthropic", "openai-chat": "", "openai-responses": "/openai"},
        on_cloud=on_bedrock,
        serves_claude=True,
        takes_cache_marks=True,
        namespace="anthropic.",
    ),
    Vendor(
        "azure",
        "openai-chat",
        "https://{region}.openai.azure.com",
        key_variables=("AZURE_OPENAI_API_KEY",),
        key_header=("api-key", ""),
        token_variable="AZURE_OPENAI_AD_TOKEN",
        url_variables=("AZURE_OPENAI_ENDPOINT",),
        region_setting="azure.resource",
        region_example="your resource's name, or export AZURE_OPENAI_ENDPOINT",
        wire_of_model=_openai_wire,
        wire_paths={"openai-chat": "/openai", "openai-responses": "/openai"},
        on_cloud=on_azure,
    ),
    Vendor(
        "vertex",
        "gemini",
        VERTEX_URL,
        default_model="gemini-3.8-flash",
        key_header=BEARER,
        url_variables=("VERTEX_BASE_URL",),
        wire_of_model=_vertex_wire,
        on_cloud=on_vertex,
        serves_claude=True,
        takes_cache_marks=True,
    ),
    Vendor(
        "kimi-oauth",
        "anthropic",
        "https://api.kimi.com/coding/v1",
        default_model="k3",
        login=KIMI_LOGIN,
        url_variables=("KIMI_BASE_URL",),
    ),
)
# By the provider's name, as it stands before the colon in `provider:model`.
VENDORS = {row.name: row for row in _VENDOR_ROWS}
VENDORS["openai-responses"] = VENDORS["openai"]._replace(wire="openai-responses", bare_names="")
VENDORS["openai-chat"] = VENDORS["openai"]._replace(
    default_model="gpt-6-luna",  # unlike the usual default, it takes tools on Chat Completions
    bare_names="",
    wire_at_own_host="",
)
VENDORS["grok-oauth"] = VENDORS["grok"]._replace(
    name="grok-oauth", bare_names="", key_variables=(), login=GROK_LOGIN
)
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
