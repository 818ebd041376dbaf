"""From a chosen model and the settings to something that answers."""

from __future__ import annotations

import re

from ..base.errors import AuthError, ConfigError
from ..config.config import Config
from ..core.model import Model
from ..core.prices import FREE, configured_price
from ..net.routes import split_url
from .choice import Choice, choose_model
from .credentials import with_api_key
from .endpoints import ENDPOINTS
from .local.model import LocalModel
from .model_settings import ModelSettings
from .model_table import MODEL_TABLE_DATE, ModelFacts, facts_of, family_facts, full_claude_name
from .remote import WIRES, RemoteModel
from .target import EFFORTS, ClaudeOptions, Target
from .tariffs import Tariff
from .traits import CAPABILITIES, Traits
from .vendors import VENDORS

BUILT_IN_MODELS = (RemoteModel, LocalModel)
_ENDS_IN_API_VERSION = r"/v\d\w*$"
_MODEL_SETTING = (
    r"(anthropic|claude|openai|bedrock|azure|vertex|local|models|http|llm(?!\.require))\."
    r"|.*\.api(\.key|_key_command)"
)


def open_model(choice: Choice, config: Config) -> Model:
    """Make the chosen model, with its stand-in for overloads if it has one."""
    if choice.provider == "local":
        return LocalModel(choice.model, config)
    builder = _TargetBuilder(choice, config)
    target = builder.build()
    if stand_in := builder.stand_in():
        fallback = _TargetBuilder(choice._replace(model=stand_in), config).build()
        return RemoteModel(target, config, fallback)
    return RemoteModel(target, config)


def inherited_model(model: Model, config: Config) -> Model:
    """Return a caller's model for its sub-agent, with the sub-agent's own settings applied."""
    own = [key for key in config.own_keys() if re.match(_MODEL_SETTING, key)]
    if not (own and isinstance(model, BUILT_IN_MODELS)):
        return model
    merged = model.config
    for key in own:
        merged = merged.overridden(key, config.text(key))
    return open_model(choose_model(merged), merged)


def remote_model_name(choice: Choice) -> str:
    """Return the name under which its vendor knows a chosen model."""
    vendor = VENDORS[choice.provider]
    name = choice.model or vendor.default_model
    if not name:
        raise ConfigError(f"Name the model too, as in model={choice}:NAME.")
    if vendor.serves_claude:
        name = full_claude_name(name) or name
    return name if "." in name else vendor.namespace + name


class _TargetBuilder:
    """Works out a `Target` from a choice, the vendor's row, the model's row and the settings."""

    def __init__(self, choice: Choice, config: Config) -> None:
        self._choice = choice
        self._config = config
        self._settings = ModelSettings(choice, config)
        self._vendor = self._settings.vendor
        self._at_vendor = self._settings.is_at_vendor()
        self._model = remote_model_name(choice)
        self._facts = self._known_facts()
        self._wire = self._wire_name()
        self._endpoint = ENDPOINTS[self._wire]

    def build(self) -> Target:
        settings = self._settings
        vendor = self._vendor
        traits = self._traits()
        claude = self._claude_options(traits)
        usual_max_tokens = traits.max_tokens or vendor.max_tokens.get(self._wire, 0)
        target = Target(
            vendor=vendor.name,
            wire=self._wire,
            url=self._route(),
            model=self._model,
            traits=traits,
            tariff=self._tariff(claude),
            context_window=settings.context_window(self._endpoint),
            usual_window=self._facts.window,
            headers=settings.account_headers(self._endpoint),
            max_tokens=settings.max_tokens or usual_max_tokens,
            effort=self._config.choice(settings.key_of("effort", "llm.effort"), EFFORTS),
            claude=claude,
            own_headers=settings.own_headers(),
            body=settings.own_body(WIRES[self._wire].history_field),
            advice_if_gone=self._advice_if_gone(),
            remark=self._choice.remark,
        )
        target = with_api_key(target, settings)
        if vendor.on_cloud:
            target = vendor.on_cloud(target, self._config)
        needs_key = self._at_vendor and vendor.needs_key
        has_way_in = target.key_source or target.own_headers
        if needs_key and not has_way_in:
            name = f"{vendor.name}:{self._model}"
            raise AuthError(f"There is no API key for {name}. {target.key_advice}")
        return target

    def stand_in(self) -> str:
        """Name the model that takes a turn while this one is overloaded, or return ""."""
        if not self._vendor.has_stand_ins:
            return ""
        name = self._config.text("claude.fallback") or self._facts.stand_in
        return "" if name.lower() == "none" else name

    def _known_facts(self) -> ModelFacts:
        if not self._vendor.runs_own_copies:
            return facts_of(self._model, self._vendor.name)
        is_free = self._at_vendor and not self._model.endswith("cloud")
        return family_facts(self._model)._replace(tariff=Tariff(FREE) if is_free else None)

    def _tariff(self, claude: ClaudeOptions) -> Tariff | None:
        if price := configured_price(self._config, self._settings.key_of("price", "llm.price")):
            return Tariff(price)
        tariff = self._facts.tariff
        if not tariff:
            return None
        has_cheap_hours = self._at_vendor and self._vendor.has_cheap_hours
        return tariff._replace(
            peak_hours=tariff.peak_hours if has_cheap_hours else (),
            caches_for_an_hour=claude.cache_ttl == "1h",
        )

    def _advice_if_gone(self) -> str:
        choice = self._choice
        facts = self._facts
        if facts.successor:
            publisher, slash, _ = self._model.rpartition("/")  # as a gateway names its models
            successor = choice._replace(model=publisher + slash + facts.successor)
            return (
                f"Its retirement date is {facts.retires}. For its successor, set model={successor}."
            )
        if choice.model:
            return ""
        current = choice._replace(model="NAME")
        return (
            f"That was zsmith's default on {MODEL_TABLE_DATE}. Name a current model with "
            f"model={current}, or upgrade zsmith."
        )

    def _wire_name(self) -> str:
        vendor = self._vendor
        if vendor.wire_of_model:
            return vendor.wire_of_model(self._model)
        if vendor.wire_at_own_host and self._at_vendor:
            return vendor.wire_at_own_host
        return vendor.wire

    def _route(self) -> str:
        """Return the wire's full URL, from a base URL that may or may not hold parts of it."""
        endpoint = self._endpoint
        base, mark, query = self._settings.base_url.partition("?")
        base = base.rstrip("/").removesuffix(endpoint.route)
        address, path = split_url(base)
        if path == "/" and self._wire in self._vendor.wire_paths:
            base += self._vendor.wire_paths[self._wire] + endpoint.version
            return base + endpoint.route + mark + query
        if self._settings.route_path:
            return f"{address}/{self._settings.route_path.lstrip('/')}"
        for suffix in endpoint.stray_suffixes:
            base = base.removesuffix(suffix)
        is_complete = endpoint.takes_any_base_path or re.search(_ENDS_IN_API_VERSION, path)
        if path == "/" or not is_complete:
            base += endpoint.version
        return base + endpoint.route + mark + query

    def _traits(self) -> Traits:
        config = self._config
        traits = self._facts.traits.filled_from(self._vendor.traits)
        key = self._settings.key_of("capabilities", "llm.capabilities")
        for word in config.items(key):
            if word.lower() not in CAPABILITIES:
                config.reject(key, "a list of " + ", ".join(CAPABILITIES))
            traits = traits.with_capability(word.lower())
        # What the user asks for by name is tried on a model that is not known to refuse it.
        if traits.forced_tool is None and config.is_set("llm.require.first.tool.call"):
            traits = traits._replace(forced_tool=config.flag("llm.require.first.tool.call"))
        return traits

    def _claude_options(self, traits: Traits) -> ClaudeOptions:
        if not (self._endpoint.takes_claude_options or traits.cache_marks):
            return ClaudeOptions()
        # A gateway may not know cache marks, so there they are opt-in.
        caches_by_default = self._at_vendor and self._vendor.takes_cache_marks
        return self._settings.claude_options(caches_by_default)
