from common import PROMPT, SYSTEM, URL, finish, lookup
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=URL, api_key="none"))
Agent.instrument_all(False)
agent = Agent(model, instructions=SYSTEM, tools=[lookup])
finish(agent.run_sync(PROMPT, usage_limits=UsageLimits(request_limit=None)).output)
