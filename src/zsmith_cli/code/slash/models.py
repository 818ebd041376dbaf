"""The commands that choose the model, and how much it reasons."""

from __future__ import annotations

import os
import re

from zsmith import (
    EFFORTS,
    KEY_SEARCH_ORDER,
    VENDORS,
    Config,
    ConfigError,
    choose_model,
    local_models,
)

from .target import CommandTarget

PROFILE_KEY = r"models\.(.+)\.provider"


def model_command(chat: CommandTarget, spec: str) -> str:
    if spec:
        chat.coder.switch_model(spec)
    elif profiles := _profiles(chat.coder.config):
        return f"The model is {chat.coder.model_name}. Profiles: {', '.join(profiles)}"
    remark = choose_model(chat.coder.config).remark
    return f"The model is {chat.coder.model_name}. {remark}"


def _profiles(config: Config) -> list[str]:
    """Return the model profiles in the settings, each as "@name"."""
    profiles = []
    for key in config.given_keys():
        if found := re.fullmatch(PROFILE_KEY, key):
            profiles.append(f"@{found[1]}")
    return profiles


def configure_command(chat: CommandTarget, choice: str) -> str:
    numbered, rows = model_menu(chat.coder.config)
    if not choice:
        return "\n".join([*rows, "", "/configure NUMBER, or /configure MODEL, sets the default."])
    spec = numbered.get(choice, choice)
    if spec.isdigit():
        raise ConfigError(f"There is no number {spec}. /configure lists them.")
    chat.coder.switch_model(spec, for_good=True)
    return f"The model is {chat.coder.model_name}, now and at the next start."


def model_menu(config: Config) -> tuple[dict[str, str], list[str]]:
    """Return the model specs to choose from, by their numbers, and the rows that list them."""
    ways = _ways_to_a_model(config)
    numbered = {str(number): spec for number, spec in enumerate(ways, 1)}
    rows = [f"{number:>2}  {spec:<14} {ways[spec]}" for number, spec in numbered.items()]
    return numbered, rows


def _ways_to_a_model(config: Config) -> dict[str, str]:
    """Return each model spec that /configure offers, with a note on its state."""
    ways = {}
    for name in KEY_SEARCH_ORDER:
        vendor = VENDORS[name]
        is_in_environment = any(os.environ.get(variable) for variable in vendor.key_variables)
        if is_in_environment or config.is_set(vendor.key_setting):
            ways[vendor.name] = "has a key"
        else:
            ways[vendor.name] = f"needs {vendor.key_variables[0]}"
    for name, vendor in VENDORS.items():
        if vendor.login:
            ways[name] = "uses the login of the vendor's own program"
    for profile in _profiles(config):
        ways[profile] = "a profile"
    for model in local_models():
        ways[f"local:{model.name}"] = "on disk"
    ways["ollama"] = "name the model: /configure ollama:NAME"
    return ways


def effort_command(chat: CommandTarget, effort: str) -> str:
    if effort:
        if effort not in EFFORTS:
            raise ConfigError(f"The efforts are {', '.join(EFFORTS)}.")
        chat.coder.switch_effort(effort)
    return f"The effort is {chat.coder.config.text('llm.effort')}."
