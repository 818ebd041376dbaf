#!/usr/bin/env python3
"""Print where zsmith's model table differs from litellm, genai-prices and pydantic-ai.

It compares with the installed versions. Before a release, take the newest, in an empty venv:

    pip install -U genai-prices && pip install -U --no-deps litellm pydantic-ai-slim

Prices are compared for short and long prompts, through the table's week and on days up to a year
after it. It exits with 1 if anything differs. It also lists the current models that have no row,
which is no failure: most are made for one trade. litellm and pydantic-ai are only read.
"""

import ast
import datetime
import importlib.util
import itertools
import json
import math
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from zsmith import EFFORT_LEVELS, MODEL_TABLE, MODEL_TABLE_DATE, Usage, counted, facts_of

TABLE_DAY = datetime.datetime.fromisoformat(MODEL_TABLE_DATE + "T00:00:00+00:00")
THIS_WEEK = [TABLE_DAY + datetime.timedelta(hours=hours) for hours in range(0, 120, 5)]
LATER = [TABLE_DAY + datetime.timedelta(weeks=weeks, hours=2) for weeks in range(1, 53, 4)]
PROMPT_SIZES = (1_000, 150_000, 250_000, 400_000)  # on both sides of each tier
LITELLM_PRICES = {
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
}
# By how a model's name starts: its prefix in litellm, and its provider in genai-prices.
VENDORS = {
    "claude": ("", "anthropic"),
    "gemini": ("gemini/", "google"),
    "grok": ("xai/", "x-ai"),
    "muse": ("meta/", "meta"),
    "deepseek": ("", "deepseek"),
    "groq/": ("", "none"),
    "": ("", "openai"),
}
CURRENT_FAMILIES = r"claude-[a-z]+-[5-9]|gpt-[6-9]|gemini-[3-9]|grok-[4-9]\.|deepseek-v[4-9]|muse-"
NOT_FOR_CHAT = r"audio|embed|image|live|realtime|speech|transcribe|tts|video|voice"


def vendor_of(name):
    return next(names for start, names in VENDORS.items() if name.startswith(start))


def package_file(package, path):
    return (Path(importlib.util.find_spec(package).origin).parent / path).read_text()


def litellm_differences():
    table = json.loads(package_file("litellm", "model_prices_and_context_window_backup.json"))
    for name, facts in MODEL_TABLE.items():
        prefix, _ = vendor_of(name)
        if theirs := table.get(prefix + name):
            for what, our_value, their_value in litellm_row_differences(facts, theirs):
                yield name, what, our_value, their_value


def litellm_row_differences(facts, theirs):
    window, output = theirs["max_input_tokens"], theirs["max_output_tokens"]
    if facts.window not in (window, window - output):  # some of its windows hold the output too
        yield "window", facts.window, window
    if facts.traits.max_tokens > output:
        yield "output limit", facts.traits.max_tokens, output
    if theirs.get("deprecation_date", facts.retires) != facts.retires:
        yield "retirement", facts.retires, theirs["deprecation_date"]
    for field, key in LITELLM_PRICES.items():
        ours = getattr(facts.tariff.price, field)
        if theirs.get(key) and not math.isclose(theirs[key] * 1e6, ours):
            yield f"{field} price", ours, round(theirs[key] * 1e6, 6)
    for level in EFFORT_LEVELS if facts.traits.reasoning else ():
        is_taken = level in facts.traits.efforts
        if theirs.get(f"supports_{level}_reasoning_effort", is_taken) != is_taken:
            yield f"taking the effort {level}", str(is_taken), not is_taken


def genai_prices_differences():
    for name, facts in MODEL_TABLE.items():
        # One difference is enough for a model, since it shows again at each later moment.
        yield from itertools.islice(cost_differences(name, facts), 1)


def cost_differences(name, facts):
    import genai_prices

    _, provider = vendor_of(name)
    for moment, size in itertools.product(THIS_WEEK + LATER, PROMPT_SIZES):
        is_retired = facts.retires and facts.retires <= moment.date().isoformat()
        is_weekend = moment.weekday() >= 5  # genai-prices knows hours, but no days of the week
        if is_retired or is_weekend or size > facts.window:
            continue
        usage = genai_prices.Usage(input_tokens=size, output_tokens=1000)
        try:
            theirs = genai_prices.calc_price(
                usage, name, provider_id=provider, genai_request_timestamp=moment
            )
        except LookupError:
            return
        ours = facts.tariff.price_at(moment.timestamp(), size).of(Usage(size, 1000))
        if not math.isclose(theirs.total_price, ours):
            what = f"cost for {size:,} tokens on {moment:%Y-%m-%d at %H:%M}"
            yield name, what, round(ours, 6), round(theirs.total_price, 6)


def missing_models():
    """List the current chat models of genai-prices that have no row."""
    from genai_prices.data import providers

    missing = []
    for provider in providers:
        for model in provider.models:
            is_own = vendor_of(model.id)[1] == provider.id
            is_current = re.match(CURRENT_FAMILIES, model.id) and not model.deprecated
            if not (is_own and is_current) or re.search(NOT_FOR_CHAT, model.id):
                continue
            if not facts_of(model.id).tariff:
                missing.append(model.id)
    return missing


def pydantic_ai_retirements():
    """Yield each model that its vendor's own API retires, with the date and the successor."""
    tree = ast.parse(package_file("pydantic_ai", "providers/_model_deprecations.py"))
    for node in ast.walk(tree):
        pairs = []
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values)
        elif isinstance(node, ast.Tuple) and len(node.elts) == 2:
            pairs = [node.elts]
        for names, call in pairs:
            given = {keyword.arg: keyword.value for keyword in getattr(call, "keywords", ())}
            if isinstance(given.get("retirement_date"), ast.Call) and "replacement" in given:
                year, month, day = map(ast.literal_eval, given["retirement_date"].args)
                listed = ast.literal_eval(names)
                for name in [listed] if isinstance(listed, str) else listed:
                    yield name, f"{year}-{month:02}-{day:02}", given["replacement"].value


def pydantic_ai_differences():
    for name, retires, successor in pydantic_ai_retirements():
        facts = MODEL_TABLE.get(name)
        if facts and (facts.retires, facts.successor) != (retires, successor):
            yield name, "retirement", (facts.retires, facts.successor), (retires, successor)


SOURCES = {
    "litellm": litellm_differences,
    "genai-prices": genai_prices_differences,
    "pydantic-ai": pydantic_ai_differences,
}


def main():
    count = 0
    for source, differences in SOURCES.items():
        for name, what, ours, theirs in differences():
            print(f"{name}: its {what} is {ours or 'not given'} here, and {theirs} in {source}")
            count += 1
    print(f"{counted(count, 'difference')}. The table is of {MODEL_TABLE_DATE}.")
    if missing := missing_models():
        print("Without a row:", ", ".join(missing))
    return bool(count)


if __name__ == "__main__":
    sys.exit(main())
