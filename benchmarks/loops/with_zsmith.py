"""zsmith with its defaults: streamed, checked and logged."""

import sys

from common import PROMPT, SYSTEM, TURNS, URL, finish, lookup

from zsmith import Agent, tool

provider, model = sys.argv[3].split(":")
config = {"models.bench.provider": provider, "models.bench.base_url": URL, "claude.cache": True}
config["llm.context.window"] = 10_000_000  # so that nothing is compacted
agent = Agent("bench", SYSTEM, model="@bench:" + model, config=config, max_iterations=TURNS + 1)
finish(agent.with_tool(tool(lookup, safe=True)).chat(PROMPT))
