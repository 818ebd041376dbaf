"""List the models in ~/.zsmith/models. Use one with --model local:NAME."""

from __future__ import annotations

import argparse
import os

from zsmith import CONSOLE, gguf_files, home_path, last_pulled_model, model_name, readable_size


def configure(_parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def main(_options: argparse.Namespace) -> int:
    paths, last = list(filter(os.path.exists, gguf_files(home_path("models")))), last_pulled_model()
    if not paths:
        CONSOLE.note(f"There are no models in {home_path('models')}. `zsmith pull` fetches one.")
    width = max((len(model_name(path)) for path in paths), default=0)
    for path in paths:
        size, mark = readable_size(os.path.getsize(path)), "  pulled last" if path == last else ""
        CONSOLE.answer(f"local:{model_name(path):<{width}}  {size:>8}{mark}")
    return 0
