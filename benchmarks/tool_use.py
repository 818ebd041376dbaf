#!/usr/bin/env python3
"""How well a model uses tools, scored against seeded ground truth. One Markdown row a run.

loop         follow a chain of pointers, one call after another
parallelism  look up independent values; `Turns` shows whether the calls were batched
recovery     follow a chain in which every third hop fails once
"""

import argparse
import re
import sys
import time
from typing import NamedTuple

from measure import ROOT, heading, row

sys.path.insert(0, str(ROOT))

from zsmith import Agent, ZsmithError, tool

CHAIN_TASK = """Call follow_pointer with the key {key}. Each result has a fragment and the next key.
Go on calling it with the next key until that is END.
Then reply with all the fragments joined in order, and nothing else."""
LOOKUP_TASK = """Call lookup once for each of these ids: {ids}. They do not depend on each other.
Then reply with the values, separated by spaces, and nothing else."""


class JavaRandom:
    """java.util.Random's generator, so that the tasks are those of the Java zsmith."""

    def __init__(self, seed):
        self.state = seed ^ 0x5DEECE66D

    def bits(self, count):
        self.state = (self.state * 0x5DEECE66D + 0xB) % 2**48
        return self.state >> (48 - count)

    def item(self):
        high, low = self.bits(32), self.bits(32)
        key = ((high << 32) + low - (low >> 31 << 32)) % 2**63  # the low half is signed
        while (draw := self.bits(31)) - draw % 100 + 99 >= 2**31:
            pass
        return str(key), f"{draw % 100:02}"


class Task(NamedTuple):
    prompt: str
    tool: object
    most_turns: int
    passes: object


def items(count):
    dice = JavaRandom(0xC0FFEE)
    return [dice.item() for _ in range(count)]


def chain_task(length, most_turns, failing_hops=()):
    keys, values = zip(*reversed(items(length)))
    hops = dict(zip(keys, zip(values, [*keys[1:], "END"])))
    will_fail = {keys[hop] for hop in failing_hops}

    def follow_pointer(key: str) -> str:
        """Get the fragment that is stored under a key, and the next key."""
        if key in will_fail:
            will_fail.remove(key)
            return "ERROR: a passing fault. Call again with the same key."
        return "fragment={} next={}".format(*hops[key]) if key in hops else "ERROR: no such key."

    def passes(answer):
        return "".join(answer.split()) == "".join(values)

    return Task(CHAIN_TASK.format(key=keys[0]), tool(follow_pointer, safe=True), most_turns, passes)


def lookup_task(size):
    values = dict(items(size))

    def lookup(id: str) -> str:
        """Get the value that is stored under an id."""
        time.sleep(0.02)
        return f"value={values[id]}" if id in values else "ERROR: no such id."

    def passes(answer):
        return sorted(re.findall(r"\d+", answer)) == sorted(values.values())

    prompt = LOOKUP_TASK.format(ids=", ".join(values))
    return Task(prompt, tool(lookup, safe=True, parallel=True), size + 20, passes)


# Each benchmark's usual size, and its task for a size.
BENCHMARKS = {
    "loop": (50, lambda size: chain_task(size, size + 20)),
    "parallelism": (8, lookup_task),
    "recovery": (3, lambda size: chain_task(3 * size, 4 * size + 20, range(1, 3 * size, 3))),
}


def score(name, size, model=None, config=()):
    """The cells of one row. `Turns` counts those that asked for tools."""
    task, events = BENCHMARKS[name][1](size), []
    settings = {"log.sink": "none", "tools.permissions.default": "allow", **dict(config)}
    agent = Agent("benchmark", model=model, config=settings, max_iterations=task.most_turns)
    agent.with_system_prompt(task.prompt).with_tool(task.tool).with_listener(events.append)
    try:
        result = agent.run("go")
        why = "wrong answer" if result.stop_reason == "end_turn" else result.stop_reason
        verdict = "PASS" if task.passes(result.text) else f"FAIL ({why})"
    except ZsmithError as error:
        if not events:  # it is not the model that failed
            raise
        verdict = f"FAIL ({type(error).__name__})"
    asked = [e.meta["tool_calls"] for e in events if e.kind == "turn_end" and e.meta["tool_calls"]]
    return name, events[0].meta["model"], size, sum(asked), len(asked), verdict


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmarks", nargs="*", metavar="NAME", help="default: all three")
    parser.add_argument(
        "--sizes", type=lambda text: [*map(int, text.split(","))], help="such as 2,4,8"
    )
    parser.add_argument("--model", help="as for `zsmith run`")
    parser.add_argument("-D", action="append", default=[], metavar="key=value", help="a setting")
    options = parser.parse_args()
    if not set(options.benchmarks) <= BENCHMARKS.keys() or min(options.sizes or [1]) < 1:
        parser.error(f"the benchmarks are {', '.join(BENCHMARKS)}, and sizes start at 1")
    heading("Benchmark", "Model", "Size", "Calls", "Turns", "Result")
    try:
        for name in options.benchmarks or BENCHMARKS:
            for size in options.sizes or [BENCHMARKS[name][0]]:
                row(*score(name, size, options.model, [x.partition("=")[::2] for x in options.D]))
    except ZsmithError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
