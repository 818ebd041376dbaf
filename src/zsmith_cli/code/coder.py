"""The coding agent itself: its tools, its settings and its stored conversation."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Mapping

from zsmith import (
    CONSOLE,
    PERMISSION_PREFIX,
    Agent,
    Approval,
    Config,
    ConfigError,
    Conversation,
    FileChange,
    Message,
    Result,
    ShellTool,
    WriteStdinTool,
    absolute_path,
    choose_model,
    conversation_of,
    default_skills,
    is_inside,
    one_line,
    sandbox_mechanism,
    upwards,
    working_tree,
)

from ..browser.tools import BROWSER_TOOLS
from .attachments import images_for
from .briefing import briefing
from .sessions import Card, find_card, new_card, store_card
from .undo import UndoableEditTool

DEFAULTS = {
    "agent.max.iterations": 1_000_000,
    "tools.result.max.chars": 8192,
    "tools.process.timeout": "PT2M",
}
OTHER_PROGRAMS = (".codex", ".agents", ".claude")
TITLE_CHARS = 60
TASK_CHARS = 4000
TAKEOVER_TRIES = 100
TAKEOVER_PAUSE_SECONDS = 0.05


class Coder(Agent):
    """An agent that edits and runs code in one folder, its `tree`."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        super().__init__("code", config=settings)
        self.settings = settings
        config = self.config
        for key, value in DEFAULTS.items():
            config.set_default(key, value)
        config.set("llm.require.first.tool.call", False)
        default_permission = PERMISSION_PREFIX + "default"
        if config.text(default_permission).lower() in ("allow", "confirm"):
            config.set(default_permission, "")  # here the mode decides
        self.tree = os.path.realpath(config.folder)
        self.sandbox = sandbox_mechanism(config)
        self.editor = UndoableEditTool(self.tree)
        self.card = new_card(self.tree)
        self.is_in_fleet = False
        self._news = ""  # what the model is told before the next prompt
        self.with_system_prompt(briefing(config, self.tree, self.sandbox))
        self.with_tools(ShellTool(self.tree), WriteStdinTool(self.tree), self.editor)
        self.with_tools(BROWSER_TOOLS if sys.platform != "win32" else ())
        if config.flag("code.skills"):
            self.with_skills(default_skills(config, *self._other_programs_skills()))

    def _other_programs_skills(self) -> list[str]:
        """List where they are kept: at home, then from the repository's root down to here."""
        root = working_tree(self.tree)
        within = [folder for folder in upwards(self.tree) if is_inside(folder, root)]
        folders = [absolute_path("~"), *reversed(within)]
        return [
            os.path.join(folder, name, "skills") for folder in folders for name in OTHER_PROGRAMS
        ]

    @property
    def conversation(self) -> Conversation:
        return conversation_of(self)

    @property
    def config(self) -> Config:
        return self.conversation.definition.config

    @property
    def history(self) -> list[Message]:
        return self.conversation.history.messages

    @property
    def last_content(self) -> object:
        return self.history[-1].content if self.history else None

    def open_model(self) -> None:
        """Open the model now, so that a missing one fails at the start, not at the first prompt."""
        self.conversation.open_model()

    @property
    def model_name(self) -> str:
        model = self.conversation.opened_model
        name = model.name if model else "no model yet"
        spec = self.config.text("model")
        if spec.startswith("@"):
            profile = spec.partition(":")[0]
            return f"{profile}:{name}"
        return name

    def switch_model(self, spec: str, for_good: bool = False) -> None:
        """Change the model, and with `for_good` the default. If it is unusable, the old stays."""
        with self.fork().with_model(spec) as trial:
            conversation_of(trial).open_model()
        if for_good:
            Config(self.name, self.settings).remember("model", spec)
        self.with_model(spec).open_model()
        if self.card.title:
            store_card(self.card._replace(model=spec), self.config)

    def take_up(self, start_of_id: str, keep_model: bool) -> None:
        """Go on with a stored conversation, and unless `keep_model`, with the model it had."""
        card = find_card(self.config, self.tree, start_of_id)
        self.with_session(card.id)
        self.card = card
        if card.folder not in ("", self.tree):
            CONSOLE.warn(f"This conversation began in {card.folder}, and goes on in {self.tree}.")
        if card.model and not keep_model:
            self.with_model(card.model)

    def take_session(self, name: str) -> None:
        """Take over the conversation of a fleet's session.

        The process before us may still hold it, so this tries for a few seconds.
        """
        self.card = new_card(self.tree)._replace(id=name)
        self.is_in_fleet = True
        for _ in range(TAKEOVER_TRIES):
            with contextlib.suppress(ConfigError):
                self.with_session(name)
                break
            time.sleep(TAKEOVER_PAUSE_SECONDS)
        with contextlib.suppress(ConfigError):
            self.take_up(name, keep_model=False)

    def reset(self) -> None:
        """Start a new conversation.

        The old one stays on disk, except in the fleet: there the id must stay, so it is emptied.
        """
        self._news = ""
        if self.is_in_fleet:
            self.conversation.resources.close()
            self.clear_memory()
        else:
            self.conversation.start_over()
            self.card = new_card(self.tree)

    def work_on(self, prompt: str, typed: str | None = None) -> Result:
        """Run one turn. Only the `typed` part of a prompt can name images, not piped input."""
        if typed is None:
            typed = prompt
        images = images_for(typed, self.conversation.open_model(), self.config)
        title = self.card.title or one_line(prompt, TITLE_CHARS)
        self.card = Card(self.card.id, self.tree, title, self._model_to_resume())
        store_card(self.card, self.config)
        self.editor.begin_turn()
        result = self.with_session(self.card.id).run(self._news + prompt, images=images)
        self._news = ""
        return result

    def _model_to_resume(self) -> str:
        """Return the model to note on the card.

        That includes one that an API key chose. Otherwise a new key would send the conversation
        to another vendor.
        """
        choice = choose_model(self.config)
        if named := self.config.text("model"):
            return named
        return "" if choice.classic else str(choice)

    def undo(self) -> list[str]:
        """Take back the last turn's edits, and name the files. The next prompt tells the model."""
        if names := self.editor.undo():
            self._news += f"[The user has undone your last edits to {', '.join(names)}.]\n"
        return names

    def task(self) -> str:
        """Return the end of what the user has asked for."""
        prompts = [message.text for message in self.history if message.role == "user"]
        return "\n".join(prompt for prompt in prompts if prompt)[-TASK_CHARS:]

    def aside(self, brief: str) -> Agent:
        """Return a bare agent on the same model, for a question outside the conversation."""
        twin = self.fork()
        conversation_of(twin).definition = self.conversation.definition._replace(
            tools={}, sections={}, hooks=(), listeners=()
        )
        return twin.with_system_prompt(brief)

    def planned_changes(self, request: Approval) -> list[FileChange]:
        """Return what a call to `edit_file` would do. Raises ToolError if it would fail."""
        if request.tool != self.editor.name:
            return []
        changes, _ = self.editor.plan(request.arguments)
        return changes

    def running_output(self) -> str:
        """Return the end of what the commands that run now have printed."""
        scope = self.conversation.running
        if not scope:
            return ""
        progress = scope.progress
        calls = list(progress.outputs)  # a copy, since the turn's threads change it
        return "\n".join(progress.printed_by(call) for call in calls).strip("\n")

    def drop_steering(self) -> None:
        """Forget the prompts that were sent during a turn and never joined it."""
        self.conversation.history.steering.clear()
