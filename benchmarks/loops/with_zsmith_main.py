"""zsmith as a script that ends in `main()`, which also reads its options."""

import atexit
import sys

from common import PROMPT, SYSTEM, TURNS, URL, lookup, report_memory

from zsmith import Agent, tool

config = {"models.bench.provider": "openai", "models.bench.base_url": URL}
config["llm.context.window"] = 10_000_000  # so that nothing is compacted
agent = Agent(
    "bench", SYSTEM, model="@bench:" + sys.argv[3], config=config, max_iterations=TURNS + 1
)
atexit.register(report_memory)
agent.with_tool(tool(lookup, safe=True)).main([PROMPT])
