"""Who may use a server of ours."""

from __future__ import annotations

import hmac
import re
from collections.abc import Collection

from zsmith import Config, ConfigError, is_loopback

from .exchange import Exchange, Refusal

PORT_SUFFIX = r":\d*$"
BEARER_PREFIX = r"(?i)^bearer +"
PAGE_API = "/api/"  # starts the routes that our own page calls


class Guard:
    """Checks each request's Host, Origin and token. The routes in `open_paths` need no token.

    Making one raises ConfigError if other machines could use the server without a token.
    """

    def __init__(self, host: str, config: Config, open_paths: Collection[str]) -> None:
        self._open_paths = open_paths
        self._token = config.text("serve.token")
        self._origins = config.items("serve.origins")
        is_local = is_loopback(host) and not host.startswith("0.")  # 0.0.0.0 is every interface
        if not (self._token or is_local):
            raise ConfigError(
                f"Anyone who reaches {host or 'this machine'} could use the agent. "
                "Set serve.token, or $ZSMITH_SERVE_TOKEN."
            )

    def check(self, exchange: Exchange) -> None:
        """Raise a Refusal for a request that may not be served.

        Without a token, a web page must not reach us: neither by its own name nor by ours.
        """
        self._check_host(exchange)
        self._check_origin(exchange)
        self._check_token(exchange)

    def _check_host(self, exchange: Exchange) -> None:
        host = re.sub(PORT_SUFFIX, "", exchange.header("Host")).strip("[]").lower()
        if not (self._token or is_loopback(host)):
            raise Refusal(421, "Without serve.token, the Host must be a loopback name.")

    def _check_origin(self, exchange: Exchange) -> None:
        """Refuse a web page that is not listed, and let one that is listed read the answer."""
        origin = exchange.header("Origin")
        if not origin:
            return
        is_for_our_page = exchange.path.startswith(PAGE_API) or exchange.path in self._open_paths
        if is_for_our_page and _is_same_origin(exchange):
            return
        if origin not in self._origins:
            raise Refusal(403, "This Origin is not in serve.origins.")
        headers = exchange.answer_headers
        headers["Access-Control-Allow-Origin"] = origin
        headers["Access-Control-Expose-Headers"] = "*"
        headers["Access-Control-Allow-Headers"] = "*, Authorization"
        headers["Access-Control-Allow-Methods"] = "*"

    def _check_token(self, exchange: Exchange) -> None:
        is_open = exchange.path in self._open_paths or exchange.method == "OPTIONS"
        if is_open or not self._token:
            return
        bearer = re.sub(BEARER_PREFIX, "", exchange.header("Authorization"))
        offered = (bearer, exchange.header("X-Api-Key"))
        expected = self._token.encode()
        if not any(hmac.compare_digest(token.encode(), expected) for token in offered):
            advice = "Send serve.token as `Authorization: Bearer TOKEN`."
            raise Refusal(401, advice, {"WWW-Authenticate": "Bearer"})


def _is_same_origin(exchange: Exchange) -> bool:
    """Say whether a request comes from a page that this server has served."""
    if exchange.header("Sec-Fetch-Site") == "same-origin":  # holds behind a proxy too
        return True
    _, _, origin_host = exchange.header("Origin").partition("://")
    return bool(origin_host) and origin_host.lower() == exchange.header("Host").lower()
