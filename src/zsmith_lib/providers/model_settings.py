"""The settings for one chosen model, whichever keys they were given under.

A profile has keys of its own, and the Java version has others for Claude and OpenAI. They are
translated here, once, so that the code which opens a model knows only `ModelSettings`.
"""

from __future__ import annotations

import re

from ..base.errors import ConfigError
from ..base.jsondata import Json, parse_json
from ..base.records import Record
from ..config.config import Config
from ..net.routes import split_url
from .choice import Choice
from .clouds import first_variable
from .endpoints import Endpoint
from .target import ClaudeOptions
from .vendors import VENDORS

_FRAMING_HEADERS = ("content-length", "transfer-encoding", "accept-encoding", "host")
_HEADER_NAME_SETTING = r"[A-Za-z0-9_-]+"
_REGION_NAME = r"[a-z0-9-]+"
_CLAUDE_LONG_CONTEXT = 1_000_000


class _JavaKeys(Record):
    """Those of the Java version's keys that one vendor heeds."""

    max_tokens: str = ""
    address: str = ""  # the prefix of `scheme`, `host` and `port`
    path: str = ""
    key_header: str = ""


_JAVA_KEYS = {
    "anthropic": _JavaKeys("claude.max.tokens", "claude", "claude.path", "anthropic.auth.header"),
    "openai": _JavaKeys("openai.max.tokens", "openai"),
    # It shares a file with Anthropic's keys, whose address is not meant for it.
    "bedrock": _JavaKeys("claude.max.tokens"),
}


class ModelSettings:
    """What the user has set for one chosen model.

    A profile ignores the vendor's URL variables and the Java version's keys.

    Attributes:
        base_url: Where the model is. It has been checked.
        route_path: A path that replaces the wire's whole route, or "".
        key_header: The name of the header that carries the key, or "" for the usual one.
        max_tokens: The output limit, or 0.
    """

    def __init__(self, choice: Choice, config: Config) -> None:
        self.config = config
        self.profile = choice.profile
        self.vendor = VENDORS[choice.provider]
        self._java = _JavaKeys()
        if not choice.profile:
            self._java = _JAVA_KEYS.get(self.vendor.name, self._java)
        self.base_url = self._checked_base_url()
        self.route_path = self._given_text(self._java.path)
        self.key_header = self._given_text(self._java.key_header)
        if self.key_header and not re.fullmatch(_HEADER_NAME_SETTING, self.key_header):
            config.reject(self._java.key_header, "a header's name, such as Authorization")
        self.max_tokens = config.integer(self.key_of("max_tokens", "llm.max.tokens"))
        if self._java.max_tokens and not self.max_tokens:
            self.max_tokens = config.integer(self._java.max_tokens)

    def key_of(self, profile_option: str, general_key: str) -> str:
        """Name the profile's own key where it is set, else the general one."""
        if self.profile_value(profile_option):
            return f"models.{self.profile}.{profile_option}"
        return general_key

    def profile_value(self, option: str) -> str:
        """Return one of the profile's own settings, or "" if there is no profile."""
        if not self.profile:
            return ""
        return self.config.text(f"models.{self.profile}.{option}")

    def _given_text(self, key: str) -> str:
        """Return a key's value if the user has set it, and never its default."""
        return self.config.text(key) if key and self.config.is_set(key) else ""

    def _checked_base_url(self) -> str:
        url, source = self._given_base_url()
        try:
            split_url(url)
            if "@" in url.split("/")[2]:
                raise ValueError("a login belongs in the API key, not in the URL")
        except ValueError as error:
            raise ConfigError(f"The URL from {source} cannot be used: {error}.") from None
        return url

    def _given_base_url(self) -> tuple[str, str]:
        """Return the base URL, and the name of the setting or variable that it is from."""
        if self.profile:
            url = self.profile_value("base_url") or self._vendors_url()
            return url, f"models.{self.profile}.base_url"
        if prefix := self._java.address:
            keys = [f"{prefix}.{part}" for part in ("scheme", "host", "port")]
            if any(map(self.config.is_set, keys)):
                return self._url_in_parts(prefix), f"{prefix}.host and {prefix}.port"
        url, variable = first_variable(self.vendor.url_variables)
        if url:
            return self.vendor.url_of_variable(url), variable
        return self._vendors_url(), "the vendor's table"

    def _vendors_url(self) -> str:
        vendor = self.vendor
        if not vendor.region_setting:
            return vendor.base_url
        if vendor.find_region:
            region = vendor.find_region(self.config)
        else:
            region = self.config.text(vendor.region_setting)
        if not re.fullmatch(_REGION_NAME, region):
            self.config.reject(vendor.region_setting, vendor.region_example)
        return vendor.base_url.format(region=region)

    def _url_in_parts(self, prefix: str) -> str:
        """Put a URL together from the keys `scheme`, `host` and `port` under a prefix."""
        config = self.config
        host = config.text(f"{prefix}.host")
        if not host:
            address, _ = split_url(self._vendors_url())
            host = address.host
        if "/" in host:
            config.reject(f"{prefix}.host", f"a host name alone, and use {prefix}.scheme and .port")
        is_bare_ipv6 = host.count(":") > 1 and "[" not in host
        if is_bare_ipv6:
            host = f"[{host}]"
        scheme = config.choice(f"{prefix}.scheme", ("https", "http")) or "https"
        port = config.integer(f"{prefix}.port")
        return f"{scheme}://{host}:{port}" if port else f"{scheme}://{host}"

    def is_at_vendor(self) -> bool:
        """Say whether the base URL is the vendor's own host, in any of its regions."""
        own_address, _ = split_url(self.vendor.base_url.format(region="region"))
        address, _ = split_url(self.base_url)
        before, _, after = str(own_address).partition("region")
        if not after:
            return address == own_address
        in_any_region = f"{re.escape(before)}[^.]+{re.escape(after)}"
        return bool(re.fullmatch(in_any_region, str(address)))

    def account_headers(self, endpoint: Endpoint) -> tuple[tuple[str, str], ...]:
        """Return the header that names a workspace or a project, if one is set."""
        value = ""
        if any(self._java):
            value = self._header_value(endpoint.account_setting)
        if self.vendor.project_setting and not value:
            value = self._header_value(self.vendor.project_setting)
        return ((endpoint.account_header, value),) if value else ()

    def _header_value(self, key: str) -> str:
        """Return a setting's text, and reject it if a header cannot carry it."""
        value = self.config.text(key)
        if not fits_a_header(value):
            self.config.reject(key, "plain ASCII text on one line")
        return value

    def own_headers(self) -> tuple[tuple[str, str], ...]:
        """Return the headers that the user adds. A profile's replace the general ones."""
        prefixes = ["llm.headers."]
        if self.profile:
            prefixes.append(f"models.{self.profile}.headers.")
        headers = {}
        for prefix in prefixes:
            for name in self.config.names_under(prefix):
                value = self.config.text(prefix + name)
                if not re.fullmatch(_HEADER_NAME_SETTING, name) or name in _FRAMING_HEADERS:
                    raise ConfigError(f"{prefix}{name} names no header that can be set. Remove it.")
                if not fits_a_header(value):  # it is not quoted, since it may be a secret
                    raise ConfigError(f"Set {prefix}{name} to plain ASCII text on one line.")
                headers[name] = value
        return tuple((name, value) for name, value in headers.items() if value)

    def own_body(self, history_field: str) -> Json | None:
        """Return the fields that the user adds to each request."""
        key = self.key_of("body", "llm.body")
        try:
            body = parse_json(self.config.text(key) or "{}")
        except ValueError:
            body = None
        if not isinstance(body, dict) or body.keys() & {"stream", history_field}:
            example = '{"top_p": 0.9}'
            self.config.reject(key, f"a JSON object such as {example}, without stream or messages")
        return body or None

    def context_window(self, endpoint: Endpoint) -> int:
        """Return the window that the user has set, also by asking for Claude's long one, or 0."""
        general = self.key_of("context_window", "llm.context.window")
        if given := self.config.integer(self.key_of("anthropic_context_window_tokens", general)):
            return given
        betas = self.config.text(self.key_of("anthropic_betas", "claude.betas"))
        if endpoint.takes_claude_options and "context-1m" in betas:
            return _CLAUDE_LONG_CONTEXT
        return 0

    def claude_options(self, caches_by_default: bool) -> ClaudeOptions:
        config = self.config
        betas_key = self.key_of("anthropic_betas", "claude.betas")
        self._header_value(betas_key)  # only for its check
        cache_key = self.key_of("anthropic_cache_control", "claude.cache")
        return ClaudeOptions(
            version=self._header_value("anthropic.version"),
            cache=config.flag(cache_key, caches_by_default or config.is_set("claude.cache.ttl")),
            cache_ttl=config.text("claude.cache.ttl"),
            thinking=config.choice("claude.thinking", ("adaptive", "disabled")),
            thinking_display=config.text("claude.thinking.display"),
            effort=config.choice("claude.effort", ("low", "medium", "high", "xhigh", "max")),
            betas=tuple(config.items(betas_key)),
        )


def fits_a_header(value: str) -> bool:
    return value.isascii() and value.isprintable()
