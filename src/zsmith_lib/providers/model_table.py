"""The vendors' models: their limits, prices and retirement. `traits.py` adds what each takes.

Before a release, `scripts/compare_models.py` shows where other projects' tables differ.
"""

from __future__ import annotations

import re

from ..base.records import Record
from ..core.prices import Price

MODEL_TABLE_DATE = "2026-12-26"
# The window holds the input alone. Prices are US dollars for a million tokens, in the lowest tier:
# input, output, and input that is read from or written to the cache. An open model has the window
# and the price of its host, whose name stands before it.
MODEL_TABLE = """
name                      window  output   in  out  read write  retires    successor
claude-fable-5-2         1000000  128000    8   40   0.2    10
claude-mythos-5-2        1000000  128000    8   40   0.2    10
claude-opus-5-5          1000000  128000    4   20   0.2     5
claude-sonnet-5-5        1000000  128000    2   10   0.1   2.5
claude-haiku-5-5         1000000  128000  0.1  0.5  0.01 0.125
claude-fable-5-1         1000000  128000   10   50  0.25  12.5
claude-mythos-5-1        1000000  128000   10   50  0.25  12.5
claude-opus-5            1000000  128000    5   25   0.5  6.25
claude-sonnet-5          1000000  128000    2   10   0.2   2.5
claude-fable-5           1000000  128000   10   50     1  12.5
claude-mythos-5          1000000  128000   10   50     1  12.5
claude-opus-4-8          1000000  128000    5   25   0.5  6.25
claude-opus-4-7          1000000  128000    5   25   0.5  6.25
claude-opus-4-6          1000000  128000    5   25   0.5  6.25
claude-sonnet-4-6        1000000  128000    3   15   0.3  3.75
claude-opus-4-5           200000   64000    5   25   0.5  6.25  2027-01-22 claude-opus-5-5
claude-sonnet-4-5         200000   64000    3   15   0.3  3.75  2026-11-30 claude-sonnet-5-5
claude-haiku-4-5          200000   64000    1    5   0.1  1.25
gpt-6.3-astra             922000  128000    8   40   0.4    10
gpt-6.2-astra             922000  128000    8   40   0.4    10
gpt-6.2-sol               922000  128000    2   10   0.1   2.5
gpt-6.1-sol               922000  128000    2   10   0.1   2.5
gpt-6.1-terra             922000  128000    1    5  0.05  1.25
gpt-6-astra               922000  128000   10   50     1  12.5
gpt-6-sol                 922000  128000    2   10   0.2   2.5
gpt-6-luna                922000  128000  0.1  0.5  0.01 0.125
gpt-5.6                   922000  128000    5   30   0.5  6.25
gpt-5.6-sol               922000  128000    5   30   0.5  6.25
gpt-5.6-terra             922000  128000    2   12   0.2   2.5
gpt-5.6-luna              922000  128000  0.2  1.2  0.02  0.25
gpt-5.5                   922000  128000    5   30   0.5     -
gpt-5.4                   922000  128000  2.5   15  0.25     -
gpt-5.4-mini              272000  128000 0.75  4.5 0.075     -
gpt-5.4-nano              272000  128000  0.2 1.25  0.02     -  2027-04-01 gpt-6-luna
gpt-5.3-codex             272000  128000 1.75   14 0.175     -  2027-04-01 gpt-6-sol
gpt-5.2                   272000  128000 1.75   14 0.175     -
gpt-5.1                   272000  128000 1.25   10 0.125     -  2027-04-01 gpt-6-sol
gpt-5                     272000  128000 1.25   10 0.125     -  2026-12-11 gpt-6.1-sol
gpt-5-mini                272000  128000 0.25    2 0.025     -  2026-12-11 gpt-6.1-terra
gpt-5-nano                272000  128000 0.05  0.4 0.005     -  2026-12-11 gpt-6-luna
gpt-4.1                  1047576   32768    2    8   0.5     -  2027-01-14 gpt-6-luna
gpt-4.1-mini             1047576   32768  0.4  1.6   0.1     -  2027-01-14 gpt-6-luna
gpt-4o                    128000   16384  2.5   10  1.25     -  2027-01-14 gpt-6-luna
gpt-4o-mini               128000   16384 0.15  0.6 0.075     -  2027-01-14 gpt-6-luna
gpt-4-turbo               128000    4096   10   30     -     -  2026-10-23 gpt-5.6-sol
gpt-4                       8192    4096   30   60     -     -  2026-10-23 gpt-5.6-sol
gpt-3.5-turbo              16385    4096  0.5  1.5     -     -  2026-10-23 gpt-5.6-terra
o4-mini                   200000  100000  1.1  4.4 0.275     -  2026-10-23 gpt-5.6-terra
o3                        200000  100000    2    8   0.5     -  2026-12-11 gpt-6.1-sol
o3-mini                   200000  100000  1.1  4.4  0.55     -  2026-10-23 gpt-5.6-sol
o1                        200000  100000   15   60   7.5     -  2026-10-23 gpt-5.6-sol
gemini-4-carbon          1048576 1048576    4   20   0.2     -
gemini-4-hydrogen        1048576 1048576  1.5  7.5 0.075     -
gemini-4-neon            1048576 1048576    3   15  0.15     -
gemini-3.8-flash         1048576   65536 0.75 3.75 0.075     -
gemini-3.5-flash         1048576   65536  1.5    9  0.15     -
gemini-3.5-flash-lite    1048576   65536  0.3  2.5  0.03     -
gemini-3.1-pro-preview   1048576   65536    2   12   0.2     -
gemini-2.5-pro           1048576   65536 1.25   10 0.125     -  2026-12-01 gemini-3.8-flash
gemini-2.5-flash         1048576   65536  0.3  2.5  0.03     -  2026-12-01 gemini-3.5-flash-lite
grok-4.7                  500000  500000    2    6   0.5     -
grok-4.6                  500000  500000    2    6   0.5     -
grok-4.5                  500000  500000    2    6   0.3     -
grok-4.3                 1000000 1000000 1.25  2.5   0.2     -
deepseek-v4-pro          1000000  393216 1.32 3.96 0.044     -
deepseek-v4-flash        1000000  393216  0.3  1.2 0.006     -
deepseek-flash           1000000  393216  0.3  1.2 0.006     -
deepseek-chat             131072    8192 0.28 0.42 0.028     -  2026-07-24 deepseek-flash
deepseek-reasoner         131072   65536 0.28 0.42 0.028     -  2026-07-24 deepseek-flash
muse-spark-1.3           1048576  131072 1.25 4.25  0.15     -
muse-spark-1.2           1048576  131072 1.25 4.25  0.15     -
muse-spark-1.1           1048576  131072 1.25 4.25  0.15     -
groq/openai/gpt-oss-120b  131072   65536 0.33 0.71 0.165     -
groq/openai/gpt-oss-20b   131072   65536 0.17 0.36  0.09     -
groq/qwen/qwen3.8-27b     131072   16384  0.8    4     -     -
"""
_HOSTED_PREFIX = r"^((us|eu|apac|global)\.)?(anthropic|openai|google)\."
_SNAPSHOT_SUFFIX = r"([-@]\d{8}|-\d{4}-\d\d-\d\d|-latest)?(-v\d(:\d)?)?$"


class ModelFacts(Record):
    """One row of the table. What is not known is 0, None or empty."""

    window: int = 0
    output_limit: int = 0
    price: Price | None = None
    retires: str = ""
    successor: str = ""


def plain_model_name(model: str) -> str:
    """Return a model's name without what gateways and clouds put before it."""
    name = re.sub(_HOSTED_PREFIX, "", model.lower().rpartition("/")[2])
    return name.replace(".", "-") if name.startswith("claude") else name


def facts_of(model: str, vendor: str = "") -> ModelFacts:
    """Return the row of a model, or of the one that it is a dated snapshot of."""
    undated = re.sub(_SNAPSHOT_SUFFIX, "", plain_model_name(model), count=1)
    for name in (f"{vendor}/{model.lower()}", undated):
        start = MODEL_TABLE.find(f"\n{name} ")
        if start > 0:  # the first line is the heading
            return _facts_in(MODEL_TABLE[start + 1 :].partition("\n")[0])
    return ModelFacts()


def _facts_in(row: str) -> ModelFacts:
    _, window, output_limit, sent, received, read, written, *retirement = row.split()
    prices = (sent if figure == "-" else figure for figure in (sent, received, read, written))
    return ModelFacts(int(window), int(output_limit), Price(*map(float, prices)), *retirement)
