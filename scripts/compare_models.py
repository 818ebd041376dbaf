#!/usr/bin/env python3
"""Print where zsmith's model table differs from litellm, genai-prices and pydantic-ai.

It compares with the installed versions. Before a release, take the newest, in an empty venv:

    pip install -U genai-prices && pip install -U --no-deps litellm pydantic-ai-slim

litellm and pydantic-ai are only read, not imported. It exits with 1 if anything differs.
"""

import ast
import datetime
import functools
import importlib.util
import json
import math
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import zsmith

PRICE_FIELDS = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
# By how a model's name starts: its prefix in litellm, and its provider in genai-prices.
VENDORS = {
    "claude": ("", "anthropic"),
    "gemini": ("gemini/", "google"),
    "grok": ("xai/", "x-ai"),
    "muse": ("meta/", ""),
    "deepseek": ("", "deepseek"),
    "groq/": ("", ""),
    "": ("", "openai"),
}


def our_rows():
    for line in zsmith.MODEL_TABLE.strip().splitlines()[1:]:
        name = line.split()[0]
        vendor, _, model = name.partition("/") if "/" in name else ("", "", name)
        yield name, zsmith.facts_of(model, vendor)


def vendor_of(name):
    return next(names for start, names in VENDORS.items() if name.startswith(start))


def package_file(package, path):
    return (Path(importlib.util.find_spec(package).origin).parent / path).read_text()


def litellm_differences():
    table = json.loads(package_file("litellm", "model_prices_and_context_window_backup.json"))
    for name, facts in our_rows():
        theirs = table.get(vendor_of(name)[0] + name)
        if not theirs:
            continue
        whole_window = facts.window + facts.output_limit
        if theirs["max_input_tokens"] not in (facts.window, whole_window):
            yield name, "window", facts.window, theirs["max_input_tokens"]
        if theirs["max_output_tokens"] != facts.output_limit:
            yield name, "output limit", facts.output_limit, theirs["max_output_tokens"]
        if theirs.get("deprecation_date", facts.retires) != facts.retires:
            yield name, "retirement", facts.retires, theirs["deprecation_date"]
        for field, key in PRICE_FIELDS.items():
            ours = getattr(facts.price, field)
            if theirs.get(key) and not math.isclose(theirs[key] * 1e6, ours):
                yield name, f"{field} price", ours, round(theirs[key] * 1e6, 6)


def genai_prices_differences():
    """Some prices change with the hour and the weekday. The table has the highest."""
    import genai_prices

    usage = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    end = datetime.datetime.fromisoformat(zsmith.MODEL_TABLE_DATE + "T00:00:00+00:00")
    week = [end - datetime.timedelta(hours=hours) for hours in range(0, 168, 5)]
    for name, facts in our_rows():
        price_at = functools.partial(
            genai_prices.calc_price, usage, name, provider_id=vendor_of(name)[1] or "none"
        )
        try:
            prices = [price_at(genai_request_timestamp=moment) for moment in week]
        except LookupError:
            continue
        is_retired = facts.retires and facts.retires < zsmith.MODEL_TABLE_DATE
        for field in () if is_retired else ("input", "output"):
            ours = getattr(facts.price, field)
            theirs = max(float(getattr(price, f"{field}_price")) for price in prices) * 1000
            if not math.isclose(theirs, ours):
                yield name, f"{field} price", ours, round(theirs, 6)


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
    ours = dict(our_rows())
    for name, retires, successor in pydantic_ai_retirements():
        if name in ours and (ours[name].retires, ours[name].successor) != (retires, successor):
            yield name, "retirement", ours[name][3:], (retires, successor)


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
    print(f"{zsmith.counted(count, 'difference')}. The table is of {zsmith.MODEL_TABLE_DATE}.")
    return bool(count)


if __name__ == "__main__":
    sys.exit(main())
