from common import PROMPT, SYSTEM, TURNS, URL, finish, lookup
from smolagents import LogLevel, OpenAIModel, ToolCallingAgent, tool

model = OpenAIModel("gpt-4o", api_base=URL, api_key="none")
agent = ToolCallingAgent([tool(lookup)], model, instructions=SYSTEM, verbosity_level=LogLevel.OFF)
finish(agent.run(PROMPT, max_steps=TURNS + 1))
