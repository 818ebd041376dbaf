"""LightMetal's own properties file, as a fallback for the `local.` keys."""

from __future__ import annotations

import os

from ....base.files import absolute_path
from ....config.config import Config
from ....config.properties import read_properties

_LIGHTMETAL_KEYS = {
    "max-tokens": "local.max.tokens",
    "top-k": "local.top.k",
    "top-p": "local.top.p",
    "min-p": "local.min.p",
    "temperature": "local.temperature",
    "seed": "local.seed",
    "context.length": "local.context.length",
    "context.batch.size": "local.batch.size",
    "gemma4.enable_thinking": "local.thinking",
}


def with_lightmetal_defaults(config: Config) -> Config:
    """Return the settings with LightMetal's values, its model too, for keys that are not set."""
    folder = absolute_path("~/.lightmetal")
    theirs = read_properties(os.path.join(folder, "app.properties"))
    given = {ours: theirs.get(name) for name, ours in _LIGHTMETAL_KEYS.items()}
    if model := theirs.get("model"):
        models = os.path.expanduser(theirs.get("models.directory") or "models")
        given["local.model"] = os.path.join(folder, models, os.path.expanduser(model))
    for key, value in given.items():
        if value and not config.is_set(key):
            config = config.overridden(key, value)
    return config
