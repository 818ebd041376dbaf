"""Everything that a request to one model at one endpoint depends on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal

from ..base.jsondata import Json
from ..base.records import Record
from .tariffs import Tariff
from .traits import EFFORT_LEVELS, Traits

EFFORTS = ("auto", *EFFORT_LEVELS)  # the values of `llm.effort`
# The kinds of block that a request can do without, if a service refuses them.
Withheld = Literal["images", "pdfs", "thinking"]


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
    """One model at one endpoint."""

    vendor: str
    wire: str
    url: str  # the wire's route
    model: str
    traits: Traits = Traits()
    tariff: Tariff | None = None
    context_window: int = 0  # as the user has set it
    usual_window: int = 0  # as the model table has it
    has_model_in_url: bool = False  # where its wire would put the model into the body

    key: Callable[[], str] = str  # asked before each request, since logins expire
    forget_key: Callable[[], object] | None = None  # makes `key` fetch a new one
    sign: Callable[[str, Sequence[bytes]], dict[str, str]] | None = None  # URL and body to headers
    key_header: str = "Authorization"
    key_prefix: str = "Bearer "
    key_source: str = ""
    headers: tuple[tuple[str, str], ...] = ()

    max_tokens: int = 0
    effort: str = ""
    claude: ClaudeOptions = ClaudeOptions()
    own_headers: tuple[tuple[str, str], ...] = ()  # the user's additions to each request
    body: Json | None = None  # likewise
    withheld: tuple[Withheld, ...] = ()  # from the whole history, for one more attempt

    key_advice: str = "Check the API key."
    advice_if_gone: str = ""
    remark: str = ""  # added to every error: how a name was read, where that may surprise

    @property
    def issuer(self) -> str:
        """The wire, host and model. Opaque state goes back only where all three are the same."""
        authority = self.url.split("/")[2]
        host = authority.rpartition("@")[2]
        return f"{self.wire} {host} {self.model}"
