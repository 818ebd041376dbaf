"""List the models that were pulled, and those of Ollama, LM Studio and the Hugging Face cache.

Use one with --model local:NAME.
"""

from __future__ import annotations

import argparse
import os

from zsmith import CONSOLE, home_path, last_pulled_model, local_models, readable_size


def configure(_parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def main(_options: argparse.Namespace) -> int:
    models = [model for model in local_models() if os.path.exists(model.path)]
    if not models:
        CONSOLE.note(f"There are no models in {home_path('models')}. `zsmith pull` fetches one.")
    last = last_pulled_model()
    width = max((len(model.name) for model in models), default=0)
    for model in models:
        size = readable_size(os.path.getsize(model.path))
        remark = "pulled last" if model.path == last else model.holder
        CONSOLE.answer(f"local:{model.name:<{width}}  {size:>8}  {remark}".rstrip())
    return 0
