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
from .logins import CLOSED_LOGINS, LOGINS
from .traits import full_claude_name
from .vendors import KEY_SEARCH_ORDER, VENDOR_ALIASES, VENDORS

# The Java manual's providers, and the key that holds each one's model.
_MODEL_KEYS = {
    "anthropic": "claude.model",
    "openai": "openai.model",
    "local": "local.model",
    "bedrock": "claude.model",
}
_CHAT_DEFAULT_MODEL = "gpt-6-luna"  # unlike the usual default, it takes tools on Chat Completions
_BEDROCK_MODEL_ID = r"[a-z]+\.[a-z]"
_PROFILE_PROVIDER_KEY = r"models\.(.+)\.provider"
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
    classic: bool = False  # chosen by the Java manual's keys, where `openai` means Chat
    is_default: bool = False  # the user has not named this model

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
    provider = _provider_named(config.text(key))
    if not provider or provider in LOGINS:  # a login is used only when a model's prefix asks
        known = [name for name in (*VENDORS, "local") if name not in LOGINS]
        config.reject(key, "one of " + ", ".join(known))
    return provider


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
        if vendor.bare_names and "/" not in name and re.match(vendor.bare_names, name.lower()):
            return Choice(vendor.name, name, reason)
    remark = (
        f"The name {name!r} was read as an Ollama model, since no other provider claims it; "
        "if you meant another, add its prefix, such as openai: or local:."
    )
    return Choice("ollama", name, reason, remark=remark)


def _profile(config: Config, name: str, model: str, reason: str) -> Choice:
    key = f"models.{name}.provider"
    if not config.is_set(key):
        matches = (re.fullmatch(_PROFILE_PROVIDER_KEY, given) for given in config.given_keys())
        known = [match[1] for match in matches if match]
        raise ConfigError(
            f"There is no profile @{name} (defined: {', '.join(known) or 'none'}). "
            f"Set {key} and models.{name}.model."
        )
    model = model.strip() or config.text(f"models.{name}.model")
    return Choice(_checked_provider(config, key), model, reason, name, classic=True)


def _file_beside_script(config: Config) -> Choice | None:
    script = running_script()
    files = gguf_files(os.path.dirname(script)) if script else []
    if len(files) > 1 and not config.is_set("local.model"):
        CONSOLE.warn_once("Several .gguf files lie beside the script, so none is used. Set model.")
    return Choice("local", files[0], "it lies beside the script") if len(files) == 1 else None


def _named_provider(config: Config) -> Choice | None:
    if config.is_set("llm.provider"):
        key = "llm.provider"
        provider = _checked_provider(config, key)
    else:
        named = ((name, setting) for name, setting in _MODEL_KEYS.items() if config.is_set(setting))
        provider, key = next(named, ("", ""))
    if not provider:
        return None
    model_key = _MODEL_KEYS.get(provider.removesuffix("-responses"))
    model = config.text(model_key) if model_key else ""
    choice = Choice(provider, model, _because(config, key), classic=True)
    if provider == "openai" and not model:
        return choice._replace(model=_CHAT_DEFAULT_MODEL, is_default=True)
    return choice


def _first_key(config: Config) -> Choice | None:
    for vendor in (VENDORS[name] for name in KEY_SEARCH_ORDER):
        if config.is_set(vendor.key_setting):
            return Choice(vendor.name, "", _because(config, vendor.key_setting))
        for variable in filter(None, (*vendor.key_variables, vendor.token_variable)):
            if os.environ.get(variable, "").strip():
                return Choice(vendor.name, "", f"${variable} is set")
    return None


def _named_host(config: Config) -> Choice | None:
    """Choose Claude if `claude.host` is set.

    Claude is the Java manual's default provider, and a server of one's own needs no key.
    """
    if not config.is_set("claude.host"):
        return None
    return Choice("anthropic", "", _because(config, "claude.host"))


def _pulled_model(_config: Config) -> Choice | None:
    path = last_pulled_model()
    return Choice("local", path, "it was pulled last") if path else None
