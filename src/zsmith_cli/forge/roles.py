"""The six roles. Each question starts a conversation of its own, so steps share nothing."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from zsmith import (
    PERMISSION_PREFIX,
    Agent,
    Config,
    Conversation,
    Model,
    OutputError,
    UserInterface,
    choose_model,
    conversation_of,
    current_scope,
    is_guided,
    open_model,
    permission_for,
    web_search_tool,
)

from .calls import call_tool

ROLES = ("supervisor", "router", "coder", "tester", "searcher", "assistant")


class Roles(Agent):
    """The agent from which each role is forked.

    Models are opened at their first use, so that a replay needs none.
    """

    def __init__(self, settings: Mapping[str, object]) -> None:
        super().__init__("forge", config=settings)
        self.config: Config = conversation_of(self).config
        self.config.set("llm.require.first.tool.call", False)
        self.config.set_default("log.sink", "none")
        self._may_search = permission_for(web_search_tool, "safe", self.config) != "deny"
        # Running its tools is what forge is asked to do, so only a tool's own key can forbid it.
        self.config.set(PERMISSION_PREFIX + "default", "")
        self._models: dict[str, Model] = {}
        self._opening = threading.Lock()

    def model_of(self, role: str) -> Model:
        spec = self.config.text(f"forge.{role}.model") or self.config.text("model")
        with self._opening:
            if spec not in self._models:
                config = self.config.overridden("model", spec)
                self._models[spec] = open_model(choose_model(config), config)
            return self._models[spec]

    def is_small(self, role: str) -> bool:
        """Say whether a role's model is a small one, which needs simpler questions."""
        return is_guided(self.model_of(role), self.config)

    def agent_for(self, role: str, brief: str) -> Agent:
        return self.fork().with_model(self.model_of(role)).with_system_prompt(brief)

    def ask(self, role: str, brief: str, prompt: str, output_type: Any = None) -> Any:
        """Return a role's answer to one prompt: text, or a value of `output_type`."""
        return answer_of(self.agent_for(role, brief), prompt, output_type)

    @property
    def can_search(self) -> bool:
        if not self._may_search:
            return False
        return self.config.is_set("search.url") or self.model_of("searcher").can_search

    def search(self, query: str) -> str:
        """Search the web. The router has written the query, so no call is spent on deciding to."""
        searcher = conversation_of(self.fork().with_model(self.model_of("searcher")))
        with searcher.scope():
            return str(call_tool(web_search_tool, {"query": query}))

    def conversation_for(self, user: UserInterface) -> Conversation:
        """Start the conversation whose scope is above all the roles' runs."""
        return conversation_of(self.fork().with_user(user))


def answer_of(agent: Agent, prompt: str, output_type: Any) -> Any:
    """Return an agent's answer. Raises OutputError if it stopped before it had finished."""
    result = agent.run(prompt, output_type=output_type)
    current_scope().cancel.check()
    if result.stop_reason != "end_turn":
        raise OutputError(result.stop_warning())
    return result.text if output_type is None else result.output
