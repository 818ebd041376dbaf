"""The coding agent itself: its tools, its settings and its stored conversation."""

from __future__ import annotations

import contextlib
import os
import re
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
    Denied,
    Event,
    FileChange,
    Hooks,
    Json,
    Message,
    Result,
    ShellTool,
    Skill,
    Tool,
    absolute_path,
    choose_model,
    conversation_of,
    default_skills,
    elide,
    is_inside,
    is_user_prompt,
    new_task,
    one_line,
    result_without_a_run,
    sandbox_mechanism,
    text_block,
    upwards,
    working_tree,
)

from ..agents.options import MODES
from ..undo.dialogue import UndoDialogue
from ..undo.journal import Journal
from .attachments import images_for
from .guides import read_guides
from .named import spelt_out
from .news import as_news, asked_in
from .planning import refuse_changes
from .prompts import read_prompts
from .sessions import find_card, new_card, store_card
from .situation import Situation
from .subfolders import SubfolderGuides
from .tools import NotedEditTool, NotedShellTool, edit_in
from .toolset import brief_and_tools

DEFAULTS = {
    "agent.max.iterations": 1_000_000,
    "http.retry.patient": True,
    "llm.effort": "auto",
    "tools.process.timeout": "PT2M",
}
# A result has as many characters as the window has tokens, so it fills about a quarter.
MOST_RESULT_CHARS = 60_000
LEAST_RESULT_CHARS = 8192
OWN_COMMAND_CHARS = 8000  # what the model is told of the output of a user's command
OWN_COMMAND_SECONDS = 600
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
        self.modes = [mode for mode in MODES if self.sandbox or mode != "workspace"]
        self.mode = "manual"
        self.mode_after_planning = "manual"
        self.switch_mode(config.choice("code.mode", MODES))
        self.journal = Journal(self.tree, config)
        self.editor = NotedEditTool(self.tree, self.journal)
        self.guides = read_guides(self.tree, config) if config.flag("code.guide") else []
        self.card = new_card(self.tree)
        self.is_in_fleet = False
        self.mcp_servers: dict[str, str] = {}  # by name, the state that /mcp shows
        self.news = ""  # what the model is told with the next prompt
        self.shell = NotedShellTool(self.editor, self.journal)
        self.shell.only_reads = lambda: self.mode == "plan"
        self._situation = Situation(self)
        self._fitted_tools: list[Tool] = [self.shell, self.editor]  # they depend on the model
        self._fits_results = not config.is_set("tools.result.max.chars")
        self.with_tools(self._fitted_tools)
        self.with_hook("before_tool", self._refuse_changes_in_a_plan)
        if config.flag("code.guide"):
            self.with_listener(SubfolderGuides(self))
        self._skills: list[Skill] = []
        if config.flag("code.skills"):
            store = default_skills(config, *self._other_programs_skills())
            self._skills = list(store.skills.values())
            self.with_skills(store)
        self.prompts = read_prompts(self.tree, self._skills, config)

    def _other_programs_skills(self) -> list[str]:
        """List other agents' skill folders: at home, then from the repository's root to here."""
        root = working_tree(self.tree)
        within = [folder for folder in upwards(self.tree) if is_inside(folder, root)]
        paths = []
        for folder in [absolute_path("~"), *reversed(within)]:
            for name in OTHER_AGENTS_FOLDERS:
                paths.append(os.path.join(folder, name, "skills"))
        return paths

    @property
    def conversation(self) -> Conversation:
        return conversation_of(self)

    @property
    def config(self) -> Config:
        return self.conversation.config

    @property
    def history(self) -> list[Message]:
        return self.conversation.history.messages

    @property
    def last_content(self) -> object:
        """The last message's content, whose identity shows whether a turn has added anything."""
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
        if mode == "plan" and self.mode != "plan":
            self.mode_after_planning = self.mode
        self.mode = mode

    def switch_effort(self, effort: str) -> None:
        """Change how much the model reasons. If the model refuses, nothing changes."""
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
            self.card = self.card._replace(model=spec)
            store_card(self.card, self.config)

    def take_up(self, start_of_id: str, keep_model: bool) -> None:
        """Go on with a stored conversation, and unless `keep_model`, with the model it had."""
        card = find_card(self.config, self.tree, start_of_id)
        self.with_session(card.id)
        self.conversation.resources.close()
        self.news = ""
        self.card = card
        self.journal.open(card.id)
        if card.folder not in ("", self.tree):
            CONSOLE.warn(f"This conversation began in {card.folder}, and goes on in {self.tree}.")
            self.journal.note_other_folder(card.folder)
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
        self.news = ""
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
        files: Sequence[bytes] = (),
        cancel: CancelToken | None = None,
        may_be_named: bool = False,
    ) -> Result:
        """Run one turn.

        Args:
            typed: The part of the prompt that the user has typed, if it is not all. Only that can
                name images.
            files: Images and documents to send along.
            may_be_named: Whether `typed` may be a command such as `/fix 12`. Text from another
                agent or from a server must never be.
        """
        if typed is None:
            typed = prompt
        cancel = cancel or CancelToken()
        title = one_line(prompt, TITLE_CHARS)
        images = images_for(typed, self.conversation.open_model(), self.config)
        try:
            if may_be_named:
                line = typed.strip()
                prompt = prompt.replace(line, spelt_out(self, line, cancel), 1)
            self._store_conversation(title)
            self._fit_to_model()
            situation = self._situation.news(cancel)
        except Cancelled:
            return result_without_a_run("cancelled")
        task = new_task(self.conversation.definition, prompt, images=images, files=files)
        news = [text_block(each.rstrip()) for each in (situation, self.news) if each]
        control = Control(cancel, self._note_opening_prompt)
        earlier = list(self.history)
        try:
            with self.journal.noting_turn(title):
                result = self.conversation.run(task._replace(prompt=task.prompt + news), control)
        finally:
            self._note_other_prompts(earlier)
        if result.doubts:
            self.card = self.card.with_doubts(self.history, result.doubt_lines())
            store_card(self.card, self.config)
        return result

    def _note_opening_prompt(self, event: Event) -> None:
        if event.kind == "run_start" and not event.depth:
            self.journal.note_prompt(event.text, opens_the_turn=True)

    def _note_other_prompts(self, earlier: list[Message]) -> None:
        """Keep the journal's list of prompts in step with the history, for /rewind.

        The user may have sent more during the turn, or the turn's own may have been withdrawn.
        """
        known = {id(message.content) for message in earlier}
        prompts = []
        for message in self.history:
            if id(message.content) in known or not is_user_prompt(message):
                continue
            if asked := asked_in(message):
                prompts.append(asked)
        if not prompts:
            self.journal.forget_prompts()
            return
        self.news = ""
        for text in prompts[1:]:
            self.journal.note_prompt(text, opens_the_turn=False)

    def _store_conversation(self, first_title: str) -> None:
        """Write the card, and open the journal and the session. A title, once given, stays."""
        title = self.card.title or first_title
        self.card = self.card._replace(folder=self.tree, title=title, model=self._model_to_resume())
        store_card(self.card, self.config)
        self.journal.open(self.card.id)
        self.with_session(self.card.id)

    def reread_prompts(self) -> None:
        self.prompts = read_prompts(self.tree, self._skills, self.config)

    def _refuse_changes_in_a_plan(self, tool: str, arguments: Json) -> None:
        if self.mode == "plan":
            refuse_changes(self.conversation.definition.tools[tool], arguments, self.tree)

    def _fit_to_model(self) -> None:
        """Choose the size of a result, the tools and the system prompt for the current model."""
        conversation = self.conversation
        config = self.config
        model = conversation.open_model()
        if self._fits_results:
            with conversation.scope(takes_turn=False) as scope:
                window = model.context_window(scope) or config.integer("llm.context.window")
            result_chars = min(max(window, LEAST_RESULT_CHARS), MOST_RESULT_CHARS)
            config.set("tools.result.max.chars", result_chars)
        brief, fitted = brief_and_tools(self, model)
        tools = conversation.definition.tools
        kept = {name: tool for name, tool in tools.items() if tool not in self._fitted_tools}
        self._fitted_tools = [tool for tool in fitted if tool.name not in kept]
        conversation.definition = conversation.definition._replace(tools=kept)
        self.with_tools(self._fitted_tools)
        sections = [guide.section for guide in self.guides]
        self.with_system_prompt("\n\n".join([brief, *sections]))

    def run_own_command(self, line: str) -> str:
        """Run a command that the user has typed, with their rights.

        The next prompt tells of it, as far as the prompt hooks allow.
        """
        try:
            with self.conversation.scope() as scope:
                output = ShellTool(self.tree).execute(line, OWN_COMMAND_SECONDS, unconfined=True)
                report = f"run `{line}`:\n{elide(output, OWN_COMMAND_CHARS, '')}"
                hooks = Hooks(self.conversation.definition.hooks, scope)
                self.tell_of(hooks.apply("prompt", report))
        except Cancelled:
            return "Stopped."
        except Denied as refusal:
            return f"{output}\nThe model is not told of this. {refusal}"
        return output

    def tell_of(self, what_the_user_has_done: str) -> None:
        """Have the next prompt tell the model of something."""
        self.news += as_news(what_the_user_has_done)

    def _model_to_resume(self) -> str:
        """Return the model to note on the card.

        That includes one that an API key chose. Otherwise a new key would send the conversation
        to another vendor.
        """
        choice = choose_model(self.config)
        return self.config.text("model") or str(choice)

    def undo_dialogue(self, is_redo: bool) -> UndoDialogue:
        """Begin to take back the last turn, or the last undo. The next prompt tells of it."""
        return UndoDialogue(self.journal, is_redo, lambda what: self.tell_of(f"{what}."))

    def task(self) -> str:
        """Return the end of what the user has asked for."""
        prompts = [asked_in(message) for message in self.history if message.role == "user"]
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
        if not edit:
            return []
        changes, _ = self.editor.plan(edit, earlier)
        return changes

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
