"""Taking the `agent` out of a user's script."""

from __future__ import annotations

from collections.abc import Mapping

from zsmith import NOBODY, Agent, ConfigError, conversation_of

from ..agents.scripts import load_script


def served_agent(path: str | None, settings: Mapping[str, object]) -> Agent:
    """Return the script's agent, or else a plain one, ready to be forked for each request."""
    agent = _defined_agent(path) if path else Agent(config=settings)
    agent = agent.with_user(NOBODY)
    config = conversation_of(agent).config
    for key, value in {**settings, "llm.require.first.tool.call": False}.items():
        config.set(key, value)
    if "model" in settings:
        agent.with_model(str(settings["model"]))
    conversation_of(agent).open_model()
    return agent


def _defined_agent(path: str) -> Agent:
    agent = getattr(load_script(path), "agent", None)
    if not isinstance(agent, Agent):
        raise ConfigError(f"{path} defines no `agent`. Write agent = Agent(...) at its top level.")
    return agent
