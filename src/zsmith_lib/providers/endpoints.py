"""The wires' endpoints, as data: where each API lies below a base URL, and what it calls a key."""

from __future__ import annotations

from ..base.records import Record

BEARER = ("Authorization", "Bearer ")


class Endpoint(Record):
    version: str  # added to a base URL that has none
    route: str  # below the version
    key_header: tuple[str, str] = BEARER  # its name and its prefix
    account_header: str = "openai-project"
    account_setting: str = "openai.project"
    takes_any_base_path: bool = False  # gateways put it anywhere, so a given path is complete
    stray_suffixes: tuple[str, ...] = ()  # that users paste from other clients' settings
    takes_claude_options: bool = False


ENDPOINTS = {
    "anthropic": Endpoint(
        "/v1",
        "/messages",
        account_header="anthropic-workspace-id",
        account_setting="anthropic.workspace.id",
        takes_claude_options=True,
    ),
    "openai-chat": Endpoint("/v1", "/chat/completions", takes_any_base_path=True),
    "openai-responses": Endpoint("/v1", "/responses", takes_any_base_path=True),
    "gemini": Endpoint("/v1beta", "/models", key_header=("x-goog-api-key", "")),
    "ollama": Endpoint("", "/api/chat", stray_suffixes=("/v1", "/api")),
}
