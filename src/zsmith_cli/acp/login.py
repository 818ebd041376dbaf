"""`zsmith acp --login`, which an editor runs in a terminal when there is no model or no key."""

from __future__ import annotations

import getpass
import sys
from collections.abc import Mapping

from zsmith import (
    CONSOLE,
    VENDORS,
    CancelToken,
    Config,
    ConfigError,
    home_path,
    is_terminal,
    store_property,
)

from ..code.coder import Coder
from ..code.slash.models import model_menu

LOGIN_METHOD = {
    "id": "login",
    "name": "Choose a model",
    "description": "Choose a provider or a local model, and enter its key",
    "type": "terminal",
    "args": ["--login"],
}


def log_in(settings: Mapping[str, object]) -> int:
    """Ask for a model and its key, and store both."""
    if not is_terminal(sys.stdin):
        raise ConfigError("--login needs a terminal. Or set a key such as ANTHROPIC_API_KEY.")
    numbered, rows = model_menu(Config("code", settings))
    for row in rows:
        CONSOLE.note(row)
    answer = CONSOLE.read_line("Give a number, or a model: ", CancelToken()) or ""
    spec = numbered.get(answer, answer)
    if not spec or spec.isdigit():
        raise ConfigError("No model was chosen, and nothing has changed.")
    vendor = VENDORS.get(spec.partition(":")[0])
    if vendor and vendor.key_variables:
        path = home_path("app.properties")
        if key := getpass.getpass(f"Its API key, to keep in {path} (Enter skips): ").strip():
            store_property(path, vendor.key_setting, key)
    with Coder(settings) as coder:
        coder.switch_model(spec, for_good=True)
        CONSOLE.note(f"The model is {coder.model_name}. Start a new session in your editor.")
    return 0
