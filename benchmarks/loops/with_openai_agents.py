from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from common import PROMPT, SYSTEM, TURNS, URL, finish, lookup
from openai import AsyncOpenAI

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI(base_url=URL, api_key="none"))
agent = Agent("bench", instructions=SYSTEM, model=model, tools=[function_tool(lookup)])
finish(Runner.run_sync(agent, PROMPT, max_turns=TURNS + 1).final_output)
