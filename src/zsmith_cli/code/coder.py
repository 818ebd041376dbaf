"""The coding agent itself: its tools, its settings and its stored conversation."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence

from zsmith import (
    CONSOLE,
    OTHER_AGENTS_FOLDERS,
    PERMISSION_PREFIX,
    Agent,
    Approval,
    Cancelled,
    CancelToken,
    Config,
    ConfigError,
    Control,
    Conversation,
    FileChange,
    Message,
    Result,
    ShellTool,
    Tool,
    absolute_path,
    choose_model,
    conversation_of,
    default_skills,
    elide,
    is_guided,
    is_inside,
    new_task,
    one_line,
    sandbox_mechanism,
    text_block,
    typed_text,
    upwards,
    working_tree,
)

from ..agents.options import MODES
from ..browser.tools import BROWSER_TOOLS
from ..undo.dialogue import UndoDialogue
from ..undo.journal import Journal
from .attachments import images_for
from .briefing import SMALL_BRIEF, read_guides, usual_brief
from .sessions import Card, find_card, new_card, store_card
from .tools import (
    NotedEditTool,
    NotedShellTool,
    NotedStdinTool,
    PatchTool,
    ReadFileTool,
    ViewImageTool,
    edit_in,
    simplified,
)

DEFAULTS = {
    "agent.max.iterations": 1_000_000,
    "http.retry.patient": True,
    "tools.process.timeout": "PT2M",
}
# A result has as many characters as the window has tokens, so it fills about a quarter.
MOST_RESULT_CHARS = 60_000
LEAST_RESULT_CHARS = 8192
TRAINED_ON_PATCHES = r"gpt-(?!3|4o|4-|4$)|codex"
SIMPLE_SHELL = "Run a command in the project's folder."
SIMPLE_EDITOR = "Replace an exact text in a file. An empty old_string creates a new file."
OWN_COMMAND_CHARS = 8000  # what the model is told of the output of a user's command
OWN_COMMAND_SECONDS = 600
TITLE_CHARS = 60
NEWS_START = "[The user has "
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
        self.modes = [mode for mode in MODES if self.sandbox or mode != "workspace"]
        self.mode = "manual"
        self.switch_mode(config.choice("code.mode", MODES))
        self.journal = Journal(self.tree, config)
        self.editor = NotedEditTool(self.tree, self.journal)
        self.guides = read_guides(self.tree) if config.flag("code.guide") else []
        self.card = new_card(self.tree)
        self.is_in_fleet = False
        self._news = ""  # what the model is told before the next prompt
        self._shell = NotedShellTool(self.editor, self.journal)
        self._fitted_tools: list[Tool] = [self._shell, self.editor]  # they depend on the model
        self._fits_results = not config.is_set("tools.result.max.chars")
        self.with_tools(self._fitted_tools)
        if config.flag("code.skills"):
            self.with_skills(default_skills(config, *self._other_programs_skills()))

    def _other_programs_skills(self) -> list[str]:
        """List where they are kept: at home, then from the repository's root down to here."""
        root = working_tree(self.tree)
        within = [folder for folder in upwards(self.tree) if is_inside(folder, root)]
        folders = [absolute_path("~"), *reversed(within)]
        return [
            os.path.join(folder, name, "skills")
            for folder in folders
            for name in OTHER_AGENTS_FOLDERS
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

    def switch_mode(self, mode: str) -> None:
        if mode not in self.modes:
            raise ConfigError(
                f"The mode {mode} needs a sandbox, and there is none. See `zsmith doctor --test`."
            )
        self.mode = mode

    def switch_effort(self, effort: str) -> None:
        """Change how much the model reasons. If that cannot be, all stays as it was."""
        conversation = self.conversation
        before = conversation.definition
        config = self.config.overridden("llm.effort", effort)
        if profile := re.match("@([^:]+)", config.text("model")):
            config.set(f"models.{profile[1]}.effort", effort)
        conversation.definition = before._replace(config=config)
        try:
            self.open_model()
        except ConfigError:
            conversation.definition = before
            raise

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
        self.journal.open(card.id)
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
            self.journal.open(self.card.id)

    def work_on(
        self,
        prompt: str,
        typed: str | None = None,
        images: Sequence[bytes] = (),
        cancel: CancelToken | None = None,
    ) -> Result:
        """Run one turn. Only the `typed` part of a prompt can name images, not piped input."""
        if typed is None:
            typed = prompt
        named = images_for(typed, self.conversation.open_model(), self.config)
        title = self.card.title or one_line(prompt, TITLE_CHARS)
        self.card = Card(self.card.id, self.tree, title, self._model_to_resume())
        store_card(self.card, self.config)
        self.journal.open(self.card.id)
        self.with_session(self.card.id)._fit_to_model()
        task = new_task(self.conversation.definition, prompt, images=[*images, *named])
        if self._news:
            task = task._replace(prompt=[text_block(self._news.rstrip()), *task.prompt])
        before = self.last_content
        try:
            with self.journal.noting_turn(one_line(prompt, TITLE_CHARS)):
                return self.conversation.run(task, Control(cancel or CancelToken()))
        finally:
            if self.last_content is not before:  # else the prompt was withdrawn, with the news
                self._news = ""

    def _fit_to_model(self) -> None:
        """Choose the size of a result, the tools and the system prompt for the model of now."""
        conversation = self.conversation
        config = self.config
        model = conversation.open_model()
        if self._fits_results:
            with conversation.scope(takes_turn=False) as scope:
                window = model.context_window(scope) or config.integer("llm.context.window")
            config.set(
                "tools.result.max.chars", min(max(window, LEAST_RESULT_CHARS), MOST_RESULT_CHARS)
            )
        if is_guided(model, config):
            brief = SMALL_BRIEF
            fitted: list[Tool] = [
                ReadFileTool(self.tree),
                simplified(self._shell, SIMPLE_SHELL, "command"),
                simplified(
                    self.editor,
                    SIMPLE_EDITOR,
                    "path",
                    "old_string",
                    "new_string",
                    optional=["encoding"],
                ),
            ]
        else:
            patches = [PatchTool(self.editor)] if re.search(TRAINED_ON_PATCHES, model.name) else []
            editor = [*patches, self.editor][0].name
            brief = usual_brief(config, self.tree, self.sandbox, self.mode, editor)
            fitted = [self._shell, self.editor, *patches, NotedStdinTool(self.tree, self.journal)]
            fitted += BROWSER_TOOLS if sys.platform != "win32" else ()
        fitted += [ViewImageTool(self.tree)] if model.takes_images else []
        tools = conversation.definition.tools
        kept = {name: tool for name, tool in tools.items() if tool not in self._fitted_tools}
        self._fitted_tools = [tool for tool in fitted if tool.name not in kept]
        conversation.definition = conversation.definition._replace(tools=kept)
        self.with_tools(self._fitted_tools)
        self.with_system_prompt("\n\n".join([brief, *(guide.section for guide in self.guides)]))

    def run_own_command(self, line: str) -> str:
        """Run a command that the user has typed, with their rights. The next prompt tells of it."""
        try:
            with self.conversation.scope():
                output = ShellTool(self.tree).execute(line, OWN_COMMAND_SECONDS, unconfined=True)
        except Cancelled:
            return "Stopped."
        self._news += f"{NEWS_START}run `{line}`:\n{elide(output, OWN_COMMAND_CHARS, '')}]\n"
        return output

    def _model_to_resume(self) -> str:
        """Return the model to note on the card.

        That includes one that an API key chose. Otherwise a new key would send the conversation
        to another vendor.
        """
        choice = choose_model(self.config)
        if named := self.config.text("model"):
            return named
        return "" if choice.classic else str(choice)

    def undo_dialogue(self, is_redo: bool) -> UndoDialogue:
        """Begin to take back the last turn, or the last undo. The next prompt tells of it."""

        def tell_the_model(what_was_done: str) -> None:
            self._news += f"{NEWS_START}{what_was_done}.]\n"

        return UndoDialogue(self.journal, is_redo, tell_the_model)

    def task(self) -> str:
        """Return the end of what the user has asked for."""
        prompts = [_asked_in(message) for message in self.history if message.role == "user"]
        return "\n".join(prompt for prompt in prompts if prompt)[-TASK_CHARS:]

    def aside(self, brief: str) -> Agent:
        """Return a bare agent on the same model, for a question outside the conversation."""
        twin = self.fork()
        conversation_of(twin).definition = self.conversation.definition._replace(
            tools={}, sections={}, hooks=(), listeners=()
        )
        return twin.with_system_prompt(brief)

    def planned_changes(
        self, request: Approval, earlier: Sequence[FileChange] = ()
    ) -> list[FileChange]:
        """Return what an edit would do after earlier ones. Raises ToolError if it would fail."""
        edit = edit_in(request.tool, request.arguments)
        return self.editor.plan(edit, earlier)[0] if edit else []

    def running_output(self) -> str:
        """Return the end of what the commands that run now have printed."""
        scope = self.conversation.running
        if not scope:
            return ""
        calls = list(scope.calls.outputs)  # a copy, since the turn's threads change it
        return "\n".join(scope.calls.printed_by(call) for call in calls).strip("\n")

    def drop_steering(self) -> None:
        """Forget the prompts that were sent during a turn and never joined it."""
        self.conversation.history.steering.clear()


def _asked_in(message: Message) -> str:
    """Return what the user has typed. A command's output or a file has no say in the task."""
    return typed_text(x for x in message.content if not x.get("text", "").startswith(NEWS_START))
