from common import PROMPT, SYSTEM, TURNS, URL, finish, lookup
from llm.default_plugins.openai_models import Chat

model = Chat("gpt-4o", key="none", api_base=URL, supports_tools=True)
finish(
    model.conversation(chain_limit=TURNS + 2).chain(PROMPT, system=SYSTEM, tools=[lookup]).text()
)
