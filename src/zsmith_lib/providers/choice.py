"""Which model an agent runs on, and why. Never a silent guess."""

from __future__ import annotations

import os
import re

from ..base.errors import ConfigError
from ..base.records import Record
from ..config.config import Config
from ..config.trust import running_script
from ..system.console import CONSOLE
from .local.engine.gguf import gguf_files
from .local.find.store import last_pulled_model
from .logins import CLOSED_LOGINS
from .model_table import full_claude_name
from .vendors import KEY_SEARCH_ORDER, VENDOR_ALIASES, VENDORS

# The key that holds a provider's model, where `llm.provider` names that provider.
_MODEL_KEYS = {
    "anthropic": "claude.model",
    "openai-chat": "openai.model",
    "openai-responses": "openai.model",
    "local": "local.model",
    "bedrock": "claude.model",
}
_BEDROCK_MODEL_ID = r"[a-z]+\.[a-z]"
_PROFILE_PROVIDER_KEY = r"(?m)^models\.(.+)\.provider$"
_NO_MODEL = """No model is configured. Do one of these:
  - export an API key: {variables}
  - run `zsmith pull` to fetch a local model, which needs no key
  - put one .gguf file beside your script
  - name a model with --model or the key `model`: sonnet, openai:gpt-6.1-sol, ollama:llama3.1,
    local:PATH or @profile
  - set llm.provider in ~/.zsmith/app.properties"""


class NoModelError(ConfigError):
    """Nothing says which model to use."""


class Choice(Record):
    """A provider and its model, with the reason for choosing them."""

    provider: str
    model: str  # empty for the provider's default
    reason: str
    profile: str = ""
    remark: str = ""

    def __str__(self) -> str:
        source = "@" + self.profile if self.profile else self.provider
        return f"{source}:{self.model}" if self.model else source


def choose_model(config: Config) -> Choice:
    """Return the choice of the first rule that applies, or raise ConfigError if none does."""
    rules = (
        _named_model,
        _file_beside_script,
        _named_provider,
        _named_host,
        _first_key,
        _pulled_model,
    )
    for rule in rules:
        if choice := rule(config):
            return choice
    variables = ", ".join(VENDORS[name].key_variables[0] for name in KEY_SEARCH_ORDER)
    raise NoModelError(_NO_MODEL.format(variables=variables))


def names_own_model(config: Config) -> bool:
    """Say whether this one agent's settings choose a model, not those that all agents share."""
    choosing = {"model", "llm.provider", "claude.host", *_MODEL_KEYS.values()}
    return not choosing.isdisjoint(config.own_keys())


def _because(config: Config, key: str) -> str:
    found = config.find(key)
    source = found[1] if found else "the defaults"
    return f"{key} is set in {source}"


def _provider_named(name: str) -> str | None:
    name = VENDOR_ALIASES.get(name.lower(), name.lower())
    return name if name in VENDORS or name == "local" else None


def _checked_provider(config: Config, key: str) -> str:
    """Return the provider that `llm.provider`, or a profile's `provider`, names."""
    # A login is used only when a model's prefix asks for it.
    known = [name for name, vendor in VENDORS.items() if not vendor.login] + ["local"]
    provider = _provider_named(config.text(key))
    if not provider or provider not in known:
        config.reject(key, "one of " + ", ".join(known))
    # As in the Java version, `openai` means Chat Completions under these keys.
    return "openai-chat" if provider == "openai" else provider


def _named_model(config: Config) -> Choice | None:
    spec = config.text("model")
    reason = _because(config, "model")
    if not spec:
        return None
    prefix, _, model = spec.partition(":")
    if prefix.startswith("@"):
        return _profile(config, prefix[1:].lower(), model, reason)
    if prefix.lower() in CLOSED_LOGINS:
        raise ConfigError(CLOSED_LOGINS[prefix.lower()])
    if provider := _provider_named(prefix):
        return Choice(provider, model.strip(), reason)
    if spec.lower().endswith(".gguf"):
        return Choice("local", spec, reason)
    return _bare_name(config, spec, reason)


def _bare_name(config: Config, name: str, reason: str) -> Choice:
    """Choose the provider for a model that was named without a prefix."""
    on_bedrock = config.text("llm.provider").lower() == "bedrock"
    if full_claude_name(name) or name.lower().startswith("claude-"):
        return Choice("bedrock" if on_bedrock else "anthropic", name, reason)
    if on_bedrock and re.match(_BEDROCK_MODEL_ID, name):
        return Choice("bedrock", name, reason)
    for vendor in VENDORS.values():
        is_claimed = vendor.bare_names and re.match(vendor.bare_names, name.lower())
        if is_claimed and "/" not in name:
            return Choice(vendor.name, name, reason)
    remark = (
        f"The name {name!r} was read as an Ollama model, since no other provider claims it; "
        "if you meant another, add its prefix, such as openai: or local:."
    )
    return Choice("ollama", name, reason, remark=remark)


def _profile(config: Config, name: str, model: str, reason: str) -> Choice:
    key = f"models.{name}.provider"
    if not config.is_set(key):
        known = re.findall(_PROFILE_PROVIDER_KEY, "\n".join(config.given_keys()))
        raise ConfigError(
            f"There is no profile @{name} (defined: {', '.join(known) or 'none'}). "
            f"Set {key} and models.{name}.model."
        )
    model = model.strip() or config.text(f"models.{name}.model")
    return Choice(_checked_provider(config, key), model, reason, name)


def _file_beside_script(config: Config) -> Choice | None:
    script = running_script()
    files = gguf_files(os.path.dirname(script)) if script else []
    if len(files) > 1 and not config.is_set("local.model"):
        CONSOLE.warn_once("Several .gguf files lie beside the script, so none is used. Set model.")
    if len(files) != 1:
        return None
    return Choice("local", files[0], "it lies beside the script")


def _named_provider(config: Config) -> Choice | None:
    """Choose by `llm.provider`, or else by the first provider whose own key names a model."""
    if config.is_set("llm.provider"):
        provider = _checked_provider(config, "llm.provider")
        model = config.text(_MODEL_KEYS[provider]) if provider in _MODEL_KEYS else ""
        return Choice(provider, model, _because(config, "llm.provider"))
    for provider, key in _MODEL_KEYS.items():
        if config.is_set(key):
            return Choice(provider, config.text(key), _because(config, key))
    return None


def _first_key(config: Config) -> Choice | None:
    for name in KEY_SEARCH_ORDER:
        vendor = VENDORS[name]
        if config.is_set(vendor.key_setting):
            return Choice(vendor.name, "", _because(config, vendor.key_setting))
        for variable in filter(None, (*vendor.key_variables, vendor.token_variable)):
            if os.environ.get(variable, "").strip():
                return Choice(vendor.name, "", f"${variable} is set")
    return None


def _named_host(config: Config) -> Choice | None:
    """Choose Claude if `claude.host` is set.

    Claude is the Java version's default provider, and a server of one's own needs no key.
    """
    if not config.is_set("claude.host"):
        return None
    return Choice("anthropic", "", _because(config, "claude.host"))


def _pulled_model(_config: Config) -> Choice | None:
    path = last_pulled_model()
    return Choice("local", path, "it was pulled last") if path else None
