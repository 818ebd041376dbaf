"""From a chosen model and the settings to something that answers."""

from __future__ import annotations

import os
import re

from ..base.errors import AuthError, ConfigError
from ..base.jsondata import Json, parse_json
from ..config.config import Config
from ..config.home import home_path
from ..core.model import Model
from ..core.prices import FREE, configured_price
from ..net.routes import split_url
from .choice import Choice, choose_model
from .clouds import CLOUDS, bedrock_region, first_variable
from .endpoints import BEARER, ENDPOINTS
from .key_command import KeyCommand
from .local.model import LocalModel
from .logins import LOGINS
from .model_table import MODEL_TABLE_DATE, ModelFacts, facts_of
from .remote import WIRES, RemoteModel
from .target import EFFORTS, ClaudeOptions, Target
from .traits import CAPABILITIES, Traits, full_claude_name, traits_of
from .vendors import VENDORS, ClassicKeys

BUILT_IN_MODELS = (RemoteModel, LocalModel)
_FRAMING_HEADERS = ("content-length", "transfer-encoding", "accept-encoding", "host")
_REGION_NAME = r"[a-z0-9-]+"
_ENDS_IN_API_VERSION = r"/v\d\w*$"
_PLAUSIBLE_VARIABLE_NAME = r"[A-Z0-9_]+"
_KEY_HEADER_NAME = r"[A-Za-z0-9_-]+"
_CLAUDE_LONG_CONTEXT = 1_000_000
_MODEL_SETTING = (
    r"(anthropic|claude|openai|bedrock|azure|vertex|local|models|http|llm(?!\.require))\."
    r"|.*\.api(\.key|_key_command)"
)


def open_model(choice: Choice, config: Config) -> Model:
    """Make the chosen model, with its fallback for overloads if it has one."""
    if choice.provider == "local":
        return LocalModel(choice.model, config)
    target = _TargetBuilder(choice, config).build()
    spare = config.text("claude.fallback") or target.traits.fallback
    if not VENDORS[choice.provider].has_fallback or spare.lower() in ("", "none"):
        return RemoteModel(target, config)
    fallback = _TargetBuilder(choice._replace(model=spare), config).build()
    return RemoteModel(target, config, fallback)


def inherited_model(model: Model, config: Config) -> Model:
    """Return a caller's model for its sub-agent, with whatever that sets for itself, as a key."""
    own = [key for key in config.own_keys() if re.match(_MODEL_SETTING, key)]
    if not (own and isinstance(model, BUILT_IN_MODELS)):
        return model
    merged = model.config
    for key in own:
        merged = merged.overridden(key, config.text(key))
    return open_model(choose_model(merged), merged)


class _TargetBuilder:
    """Works out a `Target` from a choice and the settings.

    A profile ignores the vendor's URL variables and classic keys. It takes the vendor's API key
    if it has none of its own.
    """

    def __init__(self, choice: Choice, config: Config) -> None:
        self._choice = choice
        self._config = config
        self._vendor = VENDORS[choice.provider]
        self._classic = ClassicKeys() if choice.profile else self._vendor.classic
        self._model = self._model_name()
        self._base_url = self._checked_base_url()
        self._at_vendor = self._is_vendors_host()
        self._wire = self._wire_name()
        self._endpoint = ENDPOINTS[self._wire]

    def build(self) -> Target:
        traits = self._traits()
        facts = self._facts()
        target = Target(
            vendor=self._vendor.name,
            wire=self._wire,
            url=self._route(),
            model=self._model,
            traits=traits,
            facts=facts,
            headers=self._account_headers(),
            own_headers=self._own_headers(),
            body=self._own_body(),
            effort=self._config.choice(self._key_of("effort", "llm.effort"), EFFORTS),
            max_tokens=self._max_tokens(traits),
            context_window=self._context_window(),
            claude=self._claude_options(),
            advice_if_gone=self._advice_if_gone(facts),
            remark=self._choice.remark,
        )
        target = self._with_key(target)
        if on_cloud := CLOUDS.get(self._vendor.name):
            target = on_cloud(target, self._config)
        has_way_in = target.key_source or target.own_headers
        if self._at_vendor and self._vendor.needs_key and not has_way_in:
            name = f"{self._vendor.name}:{self._model}"
            raise AuthError(f"There is no API key for {name}. {target.key_advice}")
        return target

    def _facts(self) -> ModelFacts:
        facts = facts_of(self._model, self._vendor.name)
        if self._vendor.name == "ollama":  # whatever its name, the model is the user's own copy
            is_own = self._at_vendor and not self._model.endswith("cloud")
            facts = ModelFacts(price=FREE if is_own else None)
        price = configured_price(self._config, self._key_of("price", "llm.price"))
        return facts._replace(price=price or facts.price)

    def _advice_if_gone(self, facts: ModelFacts) -> str:
        choice = self._choice
        if facts.successor:
            publisher, slash, _ = self._model.rpartition("/")  # as a gateway names its models
            successor = choice._replace(model=publisher + slash + facts.successor)
            return (
                f"Its retirement date is {facts.retires}. For its successor, set model={successor}."
            )
        if choice.is_default or not choice.model:
            current = choice._replace(model="NAME")
            return (
                f"That was zsmith's default on {MODEL_TABLE_DATE}. Name a current model with "
                f"model={current}, or upgrade zsmith."
            )
        return ""

    def _own_headers(self) -> tuple[tuple[str, str], ...]:
        prefixes = ["llm.headers."]
        if self._choice.profile:
            prefixes.append(f"models.{self._choice.profile}.headers.")
        headers = {}
        for prefix in prefixes:
            for name in self._config.names_under(prefix):
                value = self._config.text(prefix + name)
                if not re.fullmatch(_KEY_HEADER_NAME, name) or name in _FRAMING_HEADERS:
                    raise ConfigError(f"{prefix}{name} names no header that can be set. Remove it.")
                if not (value.isascii() and value.isprintable()):  # not quoted: it may be a secret
                    raise ConfigError(f"Set {prefix}{name} to plain ASCII text on one line.")
                headers[name] = value
        return tuple((name, value) for name, value in headers.items() if value)

    def _own_body(self) -> Json | None:
        key = self._key_of("body", "llm.body")
        try:
            body = parse_json(self._config.text(key) or "{}")
        except ValueError:
            body = None
        if not isinstance(body, dict) or body.keys() & {"stream", WIRES[self._wire].history_field}:
            example = '{"top_p": 0.9}'
            self._config.reject(key, f"a JSON object such as {example}, without stream or messages")
        return body or None

    def _key_of(self, profile_option: str, general_key: str) -> str:
        """Name the profile's own key where it is set, else the general one."""
        own = f"models.{self._choice.profile}.{profile_option}"
        return own if self._choice.profile and self._config.is_set(own) else general_key

    def _profile_value(self, option: str) -> str:
        profile = self._choice.profile
        return self._config.text(f"models.{profile}.{option}") if profile else ""

    def _model_name(self) -> str:
        name = self._choice.model or self._vendor.default_model
        if not name:
            raise ConfigError(f"Name the model too, as in model={self._choice}:NAME.")
        if self._vendor.serves_claude:
            name = full_claude_name(name) or name
        return name if "." in name else self._vendor.namespace + name

    def _vendor_url(self) -> str:
        vendor = self._vendor
        if not vendor.region_setting:
            return vendor.base_url
        region = self._config.text(vendor.region_setting)
        if vendor.name == "bedrock":
            region = bedrock_region(self._config)
        if not re.fullmatch(_REGION_NAME, region):
            self._config.reject(vendor.region_setting, vendor.region_example)
        return vendor.base_url.format(region=region)

    def _is_vendors_host(self) -> bool:
        own_address, _ = split_url(self._vendor.base_url.format(region="region"))
        address, _ = split_url(self._base_url)
        in_any_region = re.escape(str(own_address)).replace("region", "[^.]+")
        return bool(re.fullmatch(in_any_region, str(address)))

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
        """Return the base URL, and the name of the setting or variable that it is from."""
        if url := self._profile_value("base_url"):
            return url, f"models.{self._choice.profile}.base_url"
        prefix = self._classic.prefix
        if prefix and self._classic.has_address:
            keys = (f"{prefix}.{part}" for part in ("scheme", "host", "port"))
            if any(map(self._config.is_set, keys)):
                return self._classic_url(prefix), f"{prefix}.host and {prefix}.port"
        variables = () if self._choice.profile else self._vendor.url_variables
        url, source = first_variable(variables)
        if url:
            return self._vendor.url_of_variable(url), source
        return self._vendor_url(), source

    def _classic_url(self, prefix: str) -> str:
        config = self._config
        host = config.text(f"{prefix}.host")
        if not host:
            address, _ = split_url(self._vendor_url())
            host = address.host
        if "/" in host:
            config.reject(f"{prefix}.host", f"a host name alone, and use {prefix}.scheme and .port")
        is_bare_ipv6 = host.count(":") > 1 and "[" not in host
        if is_bare_ipv6:
            host = f"[{host}]"
        scheme = config.choice(f"{prefix}.scheme", ("https", "http")) or "https"
        port = config.integer(f"{prefix}.port")
        return f"{scheme}://{host}:{port}" if port else f"{scheme}://{host}"

    def _wire_name(self) -> str:
        vendor = self._vendor
        if vendor.wire_of_model:
            return vendor.wire_of_model(self._model)
        if vendor.wire_at_own_host and self._at_vendor and not self._choice.classic:
            return vendor.wire_at_own_host
        return vendor.wire

    def _route(self) -> str:
        """Return the wire's full URL, from a base URL that may or may not hold parts of it."""
        endpoint = self._endpoint
        base, mark, query = self._base_url.partition("?")
        base = base.rstrip("/").removesuffix(endpoint.route)
        address, path = split_url(base)
        if path == "/" and self._wire in self._vendor.wire_paths:
            base += self._vendor.wire_paths[self._wire] + endpoint.version
            return base + endpoint.route + mark + query
        if self._classic.path and self._config.is_set(self._classic.path):
            return f"{address}/{self._config.text(self._classic.path).lstrip('/')}"
        for suffix in endpoint.stray_suffixes:
            base = base.removesuffix(suffix)
        is_complete = endpoint.takes_any_base_path or re.search(_ENDS_IN_API_VERSION, path)
        if path == "/" or not is_complete:
            base += endpoint.version
        return base + endpoint.route + mark + query

    def _traits(self) -> Traits:
        key = self._key_of("capabilities", "llm.capabilities")
        added = [word.lower() for word in self._config.items(key)]
        if not set(added) <= set(CAPABILITIES):
            self._config.reject(key, "a list of " + ", ".join(CAPABILITIES))
        row = traits_of(self._model)
        force = "llm.require.first.tool.call"
        if not row.words and self._config.is_set(force) and self._config.flag(force):
            added.append("forced_tool")  # asked for by name, of a model that we know nothing about
        return row._replace(words=" ".join([row.words, self._vendor.quirks, *added]))

    def _with_key(self, target: Target) -> Target:
        """Add how to get the key and send it. `key_source` stays empty if there is none."""
        header, prefix = self._key_header()
        target = target._replace(key_header=header, key_prefix=prefix)
        if login := LOGINS.get(self._vendor.name):
            return target._replace(
                key=login.current_token, key_source=login.path(), key_advice=login.advice
            )
        as_bearer = target
        if self._vendor.token_variable and not self._config.is_set("anthropic.auth.header"):
            as_bearer = target._replace(key_header=BEARER[0], key_prefix=BEARER[1])
        setting = self._key_of("api_key_command", f"{self._vendor.name}.api_key_command")
        has_own_key = self._profile_value("api_key") or self._profile_value("api_key_env")
        if self._config.is_set(setting) and (setting.startswith("models.") or not has_own_key):
            command = KeyCommand(self._config.text(setting), setting)
            return as_bearer._replace(
                key=command.token,
                forget_key=command.forget,
                key_source=setting,
                key_advice=f"Check what {setting} prints.",
            )
        key, source = self._find_key()
        if not source and self._vendor.token_variable:
            key, source = first_variable([self._vendor.token_variable])
            target = as_bearer if key else target
        if not key:
            variables = " or ".join(self._vendor.key_variables) or setting
            place = f"{self._vendor.key_setting} in {home_path('app.properties')}"
            return target._replace(key_advice=f"Set {variables}, or {place}.")
        if not (key.isascii() and key.isprintable()):
            raise AuthError(f"The key in {source} has a character that no key has. Copy it again.")
        advice = f"Check the key in {source}."
        return target._replace(key=lambda: key, key_source=source, key_advice=advice)

    def _find_key(self) -> tuple[str, str]:
        """Return the API key, which may be empty, and the name of the place that it is from."""
        if variable := self._profile_value("api_key_env"):
            if not os.environ.get(variable, "").strip():
                # Not quoted unless it looks like a name: people put the key itself there.
                is_name = re.fullmatch(_PLAUSIBLE_VARIABLE_NAME, variable)
                shown = f"${variable}" if is_name else "The variable"
                setting = f"models.{self._choice.profile}.api_key_env"
                raise AuthError(f"{shown}, named in {setting}, is not set. Export it.")
            return os.environ[variable].strip(), f"${variable}"
        setting = self._key_of("api_key", self._vendor.key_setting)
        found = self._config.find(setting)
        # A blank key says "send none", which only a server of one's own can mean.
        if found and (found[0] or not self._at_vendor):
            return found[0], setting
        key, source = first_variable(self._vendor.key_variables)
        spare = self._vendor.spare_key_setting
        if spare and not key:
            return self._config.text(spare), spare
        return key, source

    def _key_header(self) -> tuple[str, str]:
        """Return the header that carries the key, and what stands before the key in it."""
        setting = self._classic.auth_header
        if not setting:
            return self._vendor.key_header or self._endpoint.key_header
        header = self._config.text(setting)
        if not re.fullmatch(_KEY_HEADER_NAME, header):
            self._config.reject(setting, "a header's name, such as Authorization")
        return header, ""

    def _account_headers(self) -> tuple[tuple[str, str], ...]:
        value = self._header_value(self._endpoint.account_setting) if self._classic.prefix else ""
        if not value and self._vendor.project_setting:
            value = self._header_value(self._vendor.project_setting)
        return ((self._endpoint.account_header, value),) if value else ()

    def _header_value(self, key: str) -> str:
        """Return a setting's text, and reject it if a header cannot carry it."""
        value = self._config.text(key)
        if not (value.isascii() and value.isprintable()):
            self._config.reject(key, "plain ASCII text on one line")
        return value

    def _max_tokens(self, traits: Traits) -> int:
        config = self._config
        prefix = self._classic.prefix
        general = config.integer(self._key_of("max_tokens", "llm.max.tokens"))
        classic = config.integer(f"{prefix}.max.tokens") if prefix else 0
        usual = self._vendor.max_tokens.get(self._wire, 0)
        return general or classic or traits.max_tokens or usual

    def _context_window(self) -> int:
        general = self._key_of("context_window", "llm.context.window")
        given = self._config.integer(self._key_of("anthropic_context_window_tokens", general))
        betas = self._config.text(self._key_of("anthropic_betas", "claude.betas"))
        has_long_context = self._endpoint.takes_claude_options and "context-1m" in betas
        if has_long_context and not given:
            return _CLAUDE_LONG_CONTEXT
        return given

    def _claude_options(self) -> ClaudeOptions:
        if not (self._endpoint.takes_claude_options or "claude" in self._model.lower()):
            return ClaudeOptions()
        config = self._config
        betas = self._key_of("anthropic_betas", "claude.betas")
        self._header_value(betas)  # only for its check
        # A gateway may not know cache marks, so there they are opt-in.
        caches = self._at_vendor and (self._vendor.serves_claude or self._vendor.caches_claude)
        caches = caches or config.is_set("claude.cache.ttl")
        return ClaudeOptions(
            version=self._header_value("anthropic.version"),
            cache=config.flag(self._key_of("anthropic_cache_control", "claude.cache"), caches),
            cache_ttl=config.text("claude.cache.ttl"),
            thinking=config.choice("claude.thinking", ("adaptive", "disabled")),
            thinking_display=config.text("claude.thinking.display"),
            effort=config.choice("claude.effort", ("low", "medium", "high", "xhigh", "max")),
            betas=tuple(config.items(betas)),
        )
