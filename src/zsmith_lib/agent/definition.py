"""What an agent is made of, apart from any conversation with it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Union

from ..base.errors import ConfigError
from ..base.records import Record
from ..base.text import well_formed
from ..config.config import Config
from ..core.events import Listener
from ..core.model import Model
from ..core.run_context import RunContext, run_context
from ..core.scope import RunScope
from ..core.tool import Tool, ToolSpec
from ..core.user import NOBODY, UserInterface
from ..providers.connect import BUILT_IN_MODELS
from ..skills.offer import SkillOffer
from ..teaching.example import Example
from .history import PromptSection
from .hooks import Hook

SystemPrompt = Union[str, Callable[["RunContext[Any]"], str]]


class FinalTool(Record):
    """The tool whose return ends a run."""

    name: str
    after: tuple[str, ...]  # the tools that must have succeeded before it


class Definition(Record):
    """An agent's settings, prompt, tools and hooks. Each `with_` method replaces it.

    Forks share it, so neither it nor its mappings ever change. Only `config` does: it keeps a
    user's "always" for all conversations that share it.
    """

    config: Config
    system_prompt: SystemPrompt = ""
    sections: Mapping[str, PromptSection] = {}  # follow the system prompt
    tools: Mapping[str, Tool] = {}
    skills: SkillOffer = SkillOffer()
    hooks: tuple[Hook, ...] = ()
    listeners: tuple[Listener, ...] = ()
    user: UserInterface | None = None  # None: the caller's, or else the terminal
    model: Model | None = None  # None: the one that `config` chooses
    was_given_model: bool = False  # as a sub-agent, it then keeps that model
    final: FinalTool | None = None
    examples: tuple[Example, ...] = ()
    defers: bool = False  # a call that needs confirmation pauses the run

    def prompt_for(self, scope: RunScope) -> str:
        """Return the system prompt of one run, without its sections."""
        if isinstance(self.system_prompt, str):
            return self.system_prompt
        text = self.system_prompt(run_context(scope, in_call=False))
        if not isinstance(text, str):
            raise ConfigError("A system prompt's function must be plain, and return a str.")
        return well_formed(text)

    def tool_specs(self) -> list[ToolSpec]:
        """List the tools as a model sees them, in the order in which they were added."""
        return [tool._spec for tool in self.tools.values()]

    def for_another_process(self) -> Definition:
        """Return a copy to pickle, without listeners, the user, or a model that holds a key."""
        model = None if isinstance(self.model, BUILT_IN_MODELS) else self.model
        return self._replace(listeners=(), user=NOBODY, model=model)

    def __deepcopy__(self, memo: dict[int, Any]) -> Definition:
        """Copy the settings and the tools. Listeners, the user and connections stay shared."""
        import copy

        for shared in (*self.listeners, self.user):
            memo[id(shared)] = shared
        if isinstance(self.model, BUILT_IN_MODELS):
            memo[id(self.model)] = self.model
        return Definition(**copy.deepcopy(self._asdict(), memo))
