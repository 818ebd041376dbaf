"""Tokens from a vendor's own command-line login. They are read, never refreshed or written.

Refreshing would mean posing as the vendor's program, and would log that program out.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from ..base.errors import MALFORMED, AuthError
from ..base.files import absolute_path, read_config_file
from ..base.jsondata import parse_json
from ..base.records import Record
from ..base.timestamps import parse_instant


class Login(Record):
    """One vendor's login: the command that makes it, its file, and how to read that."""

    command: str
    path: Callable[[], str]
    tokens: Callable[[Any], list[tuple[float, str]]]  # (expiry, token) from the file's JSON

    @property
    def advice(self) -> str:
        return f"Run `{self.command}`."

    def current_token(self) -> str:
        """Return the token that expires last, or raise AuthError if none can be used."""
        path = absolute_path(self.path())
        text = read_config_file(path)
        if text is None:
            raise AuthError(f"There is no login at {path}. {self.advice}")
        unusable = AuthError(f"{path} holds no usable token. {self.advice}")
        try:
            expiry, token = max(self.tokens(parse_json(text)))
            if not (token and token.isascii() and token.isprintable()):
                raise unusable
        except MALFORMED:
            raise unusable from None
        if expiry <= time.time():
            raise AuthError(
                f"The token in {path} has expired, and zsmith never renews it. {self.advice}"
            )
        return token


def _grok_login_path() -> str:
    return os.path.join(os.environ.get("GROK_HOME") or "~", ".grok", "auth.json")


def _grok_tokens(entries: Any) -> list[tuple[float, str]]:
    keyed = [entry for entry in entries.values() if isinstance(entry, dict) and entry.get("key")]
    return [(_login_expiry(entry), entry["key"]) for entry in keyed]


def _kimi_login_path() -> str:
    home = os.environ.get("KIMI_CODE_HOME") or "~/.kimi-code"
    return os.path.join(home, "credentials", "kimi-code.json")


def _kimi_tokens(login: Any) -> list[tuple[float, str]]:
    return [(_login_expiry(login), login["access_token"])]


def _login_expiry(entry: Any) -> float:
    expiry = entry.get("expires_at") or float("inf")
    return parse_instant(expiry) if isinstance(expiry, str) else float(expiry)


GROK_LOGIN = Login("grok login", _grok_login_path, _grok_tokens)
KIMI_LOGIN = Login("kimi login", _kimi_login_path, _kimi_tokens)
_CLAUDE_SUBSCRIPTION = (
    "A Claude subscription serves only Anthropic's own program, and zsmith does not pose as it. "
    "Use an API key (ANTHROPIC_API_KEY, model=sonnet), Bedrock (llm.provider=bedrock), or a local "
    "model (`zsmith pull`)."
)
CLOSED_LOGINS = {
    "claude-oauth": _CLAUDE_SUBSCRIPTION,
    "claude-code-oauth": _CLAUDE_SUBSCRIPTION,
    "codex-oauth": (
        "A ChatGPT subscription serves only OpenAI's own program, and zsmith does not pose as it. "
        "Use an API key (OPENAI_API_KEY, model=openai) or a local model (`zsmith pull`)."
    ),
}
