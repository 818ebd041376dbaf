"""Finding a model's API key, and how it is sent."""

from __future__ import annotations

import os
import re

from ..base.errors import AuthError
from ..config.home import home_path
from .clouds import first_variable
from .endpoints import BEARER, ENDPOINTS
from .key_command import KeyCommand
from .model_settings import ModelSettings, fits_a_header
from .target import Target

_PLAUSIBLE_VARIABLE_NAME = r"[A-Z0-9_]+"


def with_api_key(target: Target, settings: ModelSettings) -> Target:
    """Add how to get the key and send it. `key_source` stays empty if there is none.

    A profile takes the vendor's key if it has none of its own.
    """
    vendor = settings.vendor
    if login := vendor.login:
        target = _with_key_header(target, settings, is_token=False)
        return target._replace(
            key=login.current_token, key_source=login.path(), key_advice=login.advice
        )
    command_setting = settings.key_of("api_key_command", f"{vendor.name}.api_key_command")
    if _uses_key_command(settings, command_setting):
        command = KeyCommand(settings.config.text(command_setting), command_setting)
        return _with_key_header(target, settings, is_token=True)._replace(
            key=command.token,
            forget_key=command.forget,
            key_source=command_setting,
            key_advice=f"Check what {command_setting} prints.",
        )
    key, source = _given_api_key(settings)
    is_token = False
    if vendor.token_variable and not source:
        key, source = first_variable([vendor.token_variable])
        is_token = bool(key)
    target = _with_key_header(target, settings, is_token)
    if not key:
        variables = " or ".join(vendor.key_variables) or command_setting
        place = f"{vendor.key_setting} in {home_path('app.properties')}"
        return target._replace(key_advice=f"Set {variables}, or {place}.")
    if not fits_a_header(key):
        raise AuthError(f"The key in {source} has a character that no key has. Copy it again.")
    advice = f"Check the key in {source}."
    return target._replace(key=lambda: key, key_source=source, key_advice=advice)


def _uses_key_command(settings: ModelSettings, command_setting: str) -> bool:
    """Say whether a command gives the key. A profile's own key outranks the vendor's command."""
    if settings.profile_value("api_key_command"):
        return True
    if settings.profile_value("api_key") or settings.profile_value("api_key_env"):
        return False
    return settings.config.is_set(command_setting)


def _with_key_header(target: Target, settings: ModelSettings, is_token: bool) -> Target:
    """Name the header that carries the key. A vendor that takes tokens gets one as a bearer."""
    if settings.key_header:
        header, prefix = settings.key_header, ""
    elif is_token and settings.vendor.token_variable:
        header, prefix = BEARER
    else:
        header, prefix = settings.vendor.key_header or ENDPOINTS[target.wire].key_header
    return target._replace(key_header=header, key_prefix=prefix)


def _given_api_key(settings: ModelSettings) -> tuple[str, str]:
    """Return the API key, which may be empty, and the name of the place that it is from."""
    vendor = settings.vendor
    if variable := settings.profile_value("api_key_env"):
        return _key_in_variable(variable, f"models.{settings.profile}.api_key_env"), f"${variable}"
    setting = settings.key_of("api_key", vendor.key_setting)
    if found := settings.config.find(setting):
        key, _ = found
        # A blank key says "send none", which only a server of one's own can mean.
        if key or not settings.is_at_vendor():
            return key, setting
    key, source = first_variable(vendor.key_variables)
    if vendor.spare_key_setting and not key:
        return settings.config.text(vendor.spare_key_setting), vendor.spare_key_setting
    return key, source


def _key_in_variable(variable: str, setting: str) -> str:
    if key := os.environ.get(variable, "").strip():
        return key
    # It is not quoted unless it looks like a name: people put the key itself there.
    is_name = re.fullmatch(_PLAUSIBLE_VARIABLE_NAME, variable)
    shown = f"${variable}" if is_name else "The variable"
    raise AuthError(f"{shown}, named in {setting}, is not set. Export it.")
