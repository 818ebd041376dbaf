"""Everything that a request to one model at one endpoint depends on."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..base.jsondata import Json
from ..base.records import Record
from .model_table import ModelFacts
from .traits import Traits

EFFORTS = ("auto", "none", "minimal", "low", "medium", "high", "xhigh", "max")


class ClaudeOptions(Record):
    """Claude's settings. Chat Completions reads only those for the cache."""

    version: str = "2023-06-01"
    cache: bool = False
    cache_ttl: str = ""
    thinking: str = ""
    thinking_display: str = ""
    effort: str = ""
    betas: tuple[str, ...] = ()


class Target(Record):
    """One model at one endpoint.

    `url` is the wire's route. `key` is asked before each request, since logins expire, and
    `forget_key` makes it fetch a new one. `sign` gets a URL and a body, and returns headers.
    `own_headers` and `body` are the user's additions to each request.
    """

    vendor: str
    wire: str
    url: str
    model: str
    traits: Traits = Traits()
    key: Callable[[], str] = str
    key_header: str = "Authorization"
    key_prefix: str = "Bearer "
    key_source: str = ""
    key_advice: str = "Check the API key."
    headers: tuple[tuple[str, str], ...] = ()
    max_tokens: int = 0
    context_window: int = 0
    claude: ClaudeOptions = ClaudeOptions()
    facts: ModelFacts = ModelFacts()
    effort: str = ""
    own_headers: tuple[tuple[str, str], ...] = ()
    body: Json | None = None
    forget_key: Callable[[], object] | None = None
    sign: Callable[[str, Sequence[bytes]], dict[str, str]] | None = None
    advice_if_gone: str = ""
    remark: str = ""  # added to every error: how a name was read, where that may surprise

    @property
    def issuer(self) -> str:
        """The wire, host and model. Opaque state goes back only where all three are the same."""
        authority = self.url.split("/")[2]
        host = authority.rpartition("@")[2]
        return f"{self.wire} {host} {self.model}"
