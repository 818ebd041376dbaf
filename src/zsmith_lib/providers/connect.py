"""From a chosen model and the settings to something that answers."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from ..core.config import Config
from ..core.errors import AuthError, ConfigError
from ..core.home import home_path
from ..core.model import Model
from ..core.routes import split_url
from .choice import Choice, choose_model
from .local.model import LocalModel
from .logins import LOGINS
from .remote import RemoteModel
from .target import ClaudeOptions, Target
from .traits import CAPABILITIES, Traits, full_claude_name, traits_of
from .vendors import VENDORS

# Each wire's API version, added to a base URL that has none, and its route below that.
_WIRE_ROUTES = {
    "anthropic": ("/v1", "/messages"),
    "openai-chat": ("/v1", "/chat/completions"),
    "openai-responses": ("/v1", "/responses"),
    "gemini": ("/v1beta", "/models"),
    "ollama": ("", "/api/chat"),
}
_BEDROCK_PATHS = {"anthropic": "/anthropic", "openai-chat": "", "openai-responses": "/openai"}
# The prefix of the Java manual's scheme, host, port and max.tokens keys.
_CLASSIC_PREFIXES = {"anthropic": "claude", "bedrock": "claude", "openai": "openai"}
_MODEL_SETTING = (
    r"(anthropic|claude|openai|bedrock|local|models|http|llm(?!\.require))\.|.*\.api\.key"
)


def open_model(choice: Choice, config: Config) -> Model:
    if choice.provider == "local":
        return LocalModel(choice.model, config)
    target = _TargetBuilder(choice, config).build()
    spare = config.text("claude.fallback") or target.traits.fallback
    if target.vendor != "anthropic" or spare.lower() in ("", "none"):
        return RemoteModel(target, config)
    return RemoteModel(target, config, _TargetBuilder(choice._replace(model=spare), config).build())


def lent_model(model: Model, config: Config) -> Model:
    """A caller's model for its sub-agent. What that sets for itself, such as a key, still holds."""
    own = [key for key in config.own_keys() if re.match(_MODEL_SETTING, key)]
    if not (own and isinstance(model, (RemoteModel, LocalModel))):
        return model
    merged = model.config
    for key in own:
        merged = merged.overridden(key, config.text(key))
    return open_model(choose_model(merged), merged)


class _TargetBuilder:
    """A profile stands alone. Without one, the vendor's own keys and variables apply."""

    def __init__(self, choice: Choice, config: Config) -> None:
        self._choice = choice
        self._config = config
        self._vendor = VENDORS[choice.provider]
        self._classic_prefix = (
            "" if choice.profile else _CLASSIC_PREFIXES.get(self._vendor.name, "")
        )
        self._model = self._model_name()
        self._base_url = self._checked_base_url()
        self._at_vendor = self._is_vendors_host()
        self._wire = self._wire_name()

    def build(self) -> Target:
        traits = self._traits()
        key, source, advice = self._key_source()
        header, prefix = self._key_header()
        return Target(
            vendor=self._vendor.name,
            wire=self._wire,
            url=self._route(),
            model=self._model,
            traits=traits,
            key=key,
            key_header=header,
            key_prefix=prefix,
            key_source=source,
            key_advice=advice,
            headers=self._account_headers(),
            max_tokens=self._max_tokens(traits),
            context_window=self._context_window(),
            claude=self._claude_options() if self._wire == "anthropic" else ClaudeOptions(),
            remark=self._choice.remark,
        )

    def _key_of(self, profile_option: str, general_key: str) -> str:
        """The profile's own key where it is set, else the general one."""
        own = f"models.{self._choice.profile}.{profile_option}"
        return own if self._choice.profile and self._config.is_set(own) else general_key

    def _profile_value(self, option: str) -> str:
        profile = self._choice.profile
        return self._config.text(f"models.{profile}.{option}") if profile else ""

    def _model_name(self) -> str:
        name = self._choice.model or self._vendor.default_model
        if not name:
            raise ConfigError(f"Name the model too, as in model={self._choice}:NAME.")
        if self._vendor.name in ("anthropic", "bedrock"):
            name = full_claude_name(name) or name
        return "anthropic." + name if self._vendor.name == "bedrock" and "." not in name else name

    def _vendor_url(self) -> str:
        if "{region}" not in self._vendor.base_url:
            return self._vendor.base_url
        variables = (os.environ.get(name) for name in ("AWS_REGION", "AWS_DEFAULT_REGION"))
        region = self._config.text("bedrock.region") or next(filter(None, variables), "")
        if not re.fullmatch(r"[a-z0-9-]+", region):
            self._config.reject("bedrock.region", "an AWS region, such as eu-north-1")
        return self._vendor.base_url.format(region=region)

    def _is_vendors_host(self) -> bool:
        pattern = re.escape(str(split_url(self._vendor.base_url.format(region="region"))[0]))
        return bool(
            re.fullmatch(pattern.replace("region", "[^.]+"), str(split_url(self._base_url)[0]))
        )

    def _checked_base_url(self) -> str:
        url, source = self._configured_base_url()
        try:
            split_url(url)
            if "@" in url.split("/")[2]:
                raise ValueError("a login belongs in the API key, not in the URL")
        except ValueError as error:
            raise ConfigError(f"The URL from {source} cannot be used: {error}.") from None
        return url

    def _configured_base_url(self) -> tuple[str, str]:
        if url := self._profile_value("base_url"):
            return url, f"models.{self._choice.profile}.base_url"
        prefix = self._classic_prefix
        is_classic = prefix and self._vendor.name != "bedrock"  # it shares a file with those keys
        if is_classic and any(
            self._config.is_set(f"{prefix}.{x}") for x in ("scheme", "host", "port")
        ):
            return self._classic_url(prefix), f"{prefix}.host and {prefix}.port"
        url, source = _first_variable(() if self._choice.profile else self._vendor.url_variables)
        return _ollama_url(url) if source == "$OLLAMA_HOST" else url or self._vendor_url(), source

    def _classic_url(self, prefix: str) -> str:
        config = self._config
        host = config.text(f"{prefix}.host") or split_url(self._vendor_url())[0].host
        if "/" in host:
            config.reject(f"{prefix}.host", f"a host name alone, and use {prefix}.scheme and .port")
        host = f"[{host}]" if host.count(":") > 1 and "[" not in host else host
        scheme = config.choice(f"{prefix}.scheme", ("https", "http")) or "https"
        port = config.integer(f"{prefix}.port")
        return f"{scheme}://{host}" + (f":{port}" if port else "")

    def _wire_name(self) -> str:
        if self._vendor.name == "bedrock" and "anthropic." not in self._model:
            return "openai-responses" if traits_of(self._model).has("reasoning") else "openai-chat"
        # On Chat Completions, OpenAI's newer models cannot use tools while they reason.
        at_openai = self._vendor.name == "openai" and self._at_vendor
        return "openai-responses" if at_openai and not self._choice.classic else self._vendor.wire

    def _route(self) -> str:
        base, mark, query = self._base_url.partition("?")
        version, route = _WIRE_ROUTES[self._wire]
        base = base.rstrip("/").removesuffix(route)
        path = split_url(base)[1]
        if self._vendor.name == "bedrock" and path == "/":
            return base + _BEDROCK_PATHS[self._wire] + version + route
        is_classic = self._vendor.name == "anthropic" and self._classic_prefix
        if is_classic and self._config.is_set("claude.path"):
            return f"{split_url(base)[0]}/{self._config.text('claude.path').lstrip('/')}"
        if self._wire == "ollama":
            base = base.removesuffix("/v1").removesuffix("/api")
        # OpenAI-style gateways have any base path; the other SDKs take theirs without a version.
        elif path == "/" or not (self._wire.startswith("openai") or re.search(r"/v\d\w*$", path)):
            base += version
        return base + route + mark + query

    def _traits(self) -> Traits:
        key = self._key_of("capabilities", "llm.capabilities")
        added = [word.lower() for word in self._config.items(key)]
        if not set(added) <= set(CAPABILITIES):
            self._config.reject(key, "a list of " + ", ".join(CAPABILITIES))
        row, force = traits_of(self._model), "llm.require.first.tool.call"
        if not row.words and self._config.is_set(force) and self._config.flag(force):
            added.append("forced_tool")  # asked for by name, of a model that we know nothing about
        return row._replace(words=" ".join([row.words, self._vendor.quirks, *added]))

    def _key_source(self) -> tuple[Callable[[], str], str, str]:
        """How to get the key, where it is from, and what to do if it is rejected."""
        if login := LOGINS.get(self._vendor.name):
            return login.current_token, login.path(), login.advice
        key, source = self._find_key()
        if key and not (key.isascii() and key.isprintable()):
            raise AuthError(f"The key in {source} has a character that no key has. Copy it again.")
        variables = " or ".join(self._vendor.key_variables)
        advice = f"Set {variables}, or {self._vendor.key_setting} in {home_path('app.properties')}."
        if not key and self._at_vendor and self._vendor.needs_key:
            raise AuthError(f"There is no API key for {self._vendor.name}:{self._model}. {advice}")
        return (lambda: key), source, f"Check the key in {source}." if key else advice

    def _find_key(self) -> tuple[str, str]:
        if variable := self._profile_value("api_key_env"):
            if not os.environ.get(variable, "").strip():
                # Not quoted unless it looks like a name: people put the key itself there.
                shown = f"${variable}" if re.fullmatch(r"[A-Z0-9_]+", variable) else "The variable"
                setting = f"models.{self._choice.profile}.api_key_env"
                raise AuthError(f"{shown}, named in {setting}, is not set. Export it.")
            return os.environ[variable].strip(), f"${variable}"
        setting = self._key_of("api_key", self._vendor.key_setting)
        found = self._config.find(setting)
        # A blank key says "send none", which only a server of one's own can mean.
        if found and (found[0] or not self._at_vendor):
            return found[0], setting
        key, source = _first_variable(self._vendor.key_variables)
        if not key and self._vendor.name == "bedrock":
            return self._config.text("anthropic.api.key"), "anthropic.api.key"
        return key, source

    def _key_header(self) -> tuple[str, str]:
        if self._wire == "gemini":
            return "x-goog-api-key", ""
        if self._vendor.name != "anthropic":
            return "Authorization", "Bearer "
        header = self._config.text("anthropic.auth.header") if self._classic_prefix else "x-api-key"
        if not re.fullmatch(r"[A-Za-z0-9_-]+", header):
            self._config.reject("anthropic.auth.header", "a header's name, such as Authorization")
        return header, ""

    def _account_headers(self) -> tuple[tuple[str, str], ...]:
        name, key = ("openai-project", "openai.project")
        if self._wire == "anthropic":
            name, key = ("anthropic-workspace-id", "anthropic.workspace.id")
        value = self._header_value(key) if self._classic_prefix else ""
        if self._vendor.name == "bedrock":
            value = value or self._header_value("bedrock.project.id")
        return ((name, value),) if value else ()

    def _header_value(self, key: str) -> str:
        value = self._config.text(key)
        if not (value.isascii() and value.isprintable()):
            self._config.reject(key, "plain ASCII text on one line")
        return value

    def _max_tokens(self, traits: Traits) -> int:
        config, prefix = self._config, self._classic_prefix
        general = config.integer(self._key_of("max_tokens", "llm.max.tokens"))
        classic = config.integer(f"{prefix}.max.tokens") if prefix else 0
        usual = 4096 if self._vendor.name == "openai" and self._wire == "openai-chat" else 0
        return general or classic or traits.max_tokens or usual

    def _context_window(self) -> int:
        general = self._key_of("context_window", "llm.context.window")
        given = self._config.integer(self._key_of("anthropic_context_window_tokens", general))
        betas = self._config.text(self._key_of("anthropic_betas", "claude.betas"))
        return given or (1_000_000 if self._wire == "anthropic" and "context-1m" in betas else 0)

    def _claude_options(self) -> ClaudeOptions:
        config = self._config
        betas = self._key_of("anthropic_betas", "claude.betas")
        self._header_value(betas)
        # A gateway may not know cache marks, so there they are opt-in.
        caches = self._at_vendor and self._vendor.name in ("anthropic", "bedrock")
        caches = caches or config.is_set("claude.cache.ttl")
        return ClaudeOptions(
            self._header_value("anthropic.version"),
            config.flag(self._key_of("anthropic_cache_control", "claude.cache"), caches),
            config.text("claude.cache.ttl"),
            config.choice("claude.thinking", ("adaptive", "disabled")),
            config.text("claude.thinking.display"),
            config.choice("claude.effort", ("low", "medium", "high", "xhigh", "max")),
            tuple(config.items(betas)),
        )


def _first_variable(names: tuple[str, ...]) -> tuple[str, str]:
    found = ((os.environ.get(name, "").strip(), f"${name}") for name in names)
    return next((pair for pair in found if pair[0]), ("", ""))


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST is also the server's own setting, so it may be `0.0.0.0` or `:11434`."""
    if "://" not in host:
        address, slash, path = host.partition("/")
        port = "" if re.search(r":\d+$", address) else ":11434"
        host = f"http://{address}{port}{slash}{path}"
    return re.sub(r"://(0\.0\.0\.0)?(?=:|/|$)", "://127.0.0.1", host, count=1)
