"""The environment that a child process gets."""

from __future__ import annotations

import os
import re

from .config import Config

_SECRET_VARIABLE = (
    r".*_API_KEY|HF_TOKEN|AWS_BEARER_TOKEN_BEDROCK|ANTHROPIC_AUTH_TOKEN|AZURE_OPENAI_AD_TOKEN"
    r"|ZSMITH_.*(TOKEN|HEADERS.*)"
)
# Nobody is there to page, edit or type a password. An editor that fails stops an interactive
# rebase, where one that succeeded would let it run unedited.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
    "GIT_SEQUENCE_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",  # or a script that is stopped takes its output with it
}


def child_environment(config: Config | None = None) -> dict[str, str]:
    """Return our environment without any model's key, and set up for running unattended."""
    # A profile may name any variable as the one that holds its key.
    key_holders = {value for name, value in os.environ.items() if name.endswith("_API_KEY_ENV")}
    if config:
        for key in config.given_keys():
            if key.endswith(".api_key_env"):
                key_holders.add(config.text(key))
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in key_holders and not re.fullmatch(_SECRET_VARIABLE, name)
    }
    return {**kept, **_UNATTENDED}
