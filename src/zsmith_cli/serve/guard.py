"""Who may use a server of ours."""

from __future__ import annotations

import hmac
import re

from zsmith import Config, ConfigError, is_loopback

from .exchange import Exchange, Refusal


class Guard:
    def __init__(self, host: str, config: Config) -> None:
        self._token = config.text("serve.token")
        self._origins = config.items("serve.origins")
        if not (self._token or (is_loopback(host) and not host.startswith("0."))):
            raise ConfigError(
                f"Anyone who reaches {host or 'this machine'} could use the agent. "
                "Set serve.token, or $ZSMITH_SERVE_TOKEN."
            )

    def check(self, exchange: Exchange) -> None:
        """Without a token, a web page must not reach us: neither by its own name nor by ours."""
        host = re.sub(r":\d*$", "", exchange.header("Host")).strip("[]").lower()
        if not (self._token or is_loopback(host)):
            raise Refusal(421, "Without serve.token, the Host must be a loopback name.")
        if origin := exchange.header("Origin"):
            if origin not in self._origins:
                raise Refusal(403, "This Origin is not in serve.origins.")
            shared = {"Allow-Origin": origin, "Expose-Headers": "*"}
            shared["Allow-Headers"] = "*, Authorization"
            exchange.answer_headers.update({f"Access-Control-{k}": x for k, x in shared.items()})
        given = re.sub(r"(?i)^bearer +", "", exchange.header("Authorization"))
        tokens = (text.encode() for text in (given, exchange.header("X-Api-Key")))
        is_known = any(hmac.compare_digest(token, self._token.encode()) for token in tokens)
        is_open = not self._token or exchange.path == "/ping" or exchange.method == "OPTIONS"
        if not (is_known or is_open):
            advice = "Send serve.token as `Authorization: Bearer TOKEN`."
            raise Refusal(401, advice, {"WWW-Authenticate": "Bearer"})
