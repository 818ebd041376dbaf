"""Asking for a run's next reply: within the context window, and of whichever model has the run."""

from __future__ import annotations

from ..base.errors import ContextOverflowError, ModelError, NetworkError
from ..base.jsondata import Json
from ..core.messages import Message, text_of
from ..core.model import Model, Reply, Request, ask_of
from ..core.progress import hide_all
from ..core.scope import RunScope
from ..documents.answers.grounded import GroundedModel
from ..documents.offer import documents_of
from ..guidance.facts import Assignment
from ..guidance.guide import GuidedModel, is_guided
from ..teaching.taught import TaughtModel, example_texts
from .attachments import with_scans_as_text
from .context import ContextKeeper
from .ending import Ending
from .escalation import Escalation
from .history import History
from .permissions import permission_for
from .task import Task

_MOST_OVERFLOWS = 2


class Asker:
    """Makes one run's requests. It wraps the model in whatever the definition and settings ask for.

    Attributes:
        prompts: The task, and what steering has added.
        context: Keeps the history inside the window, from `set_up` on.
    """

    context: ContextKeeper

    def __init__(self, task: Task, history: History, ending: Ending, scope: RunScope) -> None:
        self.prompts: list[Message] = []
        self._task = task
        self._history = history
        self._ending = ending
        self._scope = scope
        self._specs = sorted(task.definition.tool_specs(), key=lambda spec: spec.name)
        self._temperature = scope.config.number("agent.temperature")
        self._escalation = Escalation(scope)
        self._is_guided = bool(self._specs) and is_guided(scope.model, scope.config)
        self._system = ""
        self._has_read_scans = False
        self._is_opening = not history.messages and task.decisions is None
        for tool in task.definition.tools.values():
            permission_for(tool, "", scope.config)  # a misspelt level fails before a token is spent

    def set_up(self, prompt: list[Json]) -> None:
        """Settle the system prompt and the model's wrappers, for a prompt that is about to come."""
        history = self._history
        definition = self._task.definition
        base = definition.prompt_for(self._scope)
        self._system = history.system_prompt(base, definition.sections, self._scope)
        history.continue_under((self._system, self._specs, *example_texts(definition.examples)))
        self._wrap_model([*history.messages, Message("user", prompt)])

    def _wrap_model(self, messages: list[Message]) -> None:
        """Wrap the run's current model, and start keeping the history within its window."""
        definition = self._task.definition
        model: Model = self._scope.model
        shown = Request(self._system, messages, self._specs)  # as the model will get it
        if definition.examples:
            model = TaughtModel(model, definition.examples)
        if self._is_guided:
            required = []
            if self._ending.tool:
                required = [*self._ending.missing, self._ending.tool]
            assignment = Assignment(definition.tools, self.prompts, required, self._task.is_driven)
            model = GuidedModel(model, assignment, self._scope)
            shown = model.shown(shown)
        if collection := documents_of(definition.tools):
            model = GroundedModel(model, collection, self.prompts, self._is_guided, self._scope)
        self._model = model
        prefix = shown.system, shown.tools, *example_texts(definition.examples)
        self.context = ContextKeeper(self._history, prefix, self.prompts, self._scope)

    def ask(self) -> Reply:
        """Return the next reply. If it is stuck or doubted, any second model is asked instead."""
        scope = self._scope
        if not self._escalation.is_open:
            return self._escalation.without_repeated_actions(self._ask_within_the_window())
        with scope.reply.behind(hide_all):  # it may yet be dropped
            reply = self._ask_within_the_window()
        if reply.doubts or reply.stop == "stuck":
            self.hand_over(" ".join(reply.doubts) or "It is stuck.")
            try:
                return self.ask()
            except (ModelError, NetworkError) as error:
                scope.notice("not_escalated", f"{scope.model.name} could not take over. {error}")
                self._escalation.take_back()
                self._wrap_model(self._history.messages)
        scope.show("text", text_of(reply.content))
        return reply

    def hand_over(self, reason: str) -> bool:
        """Let the second model take over the run, and say whether there was one left to do so."""
        if not self._escalation.is_open:
            return False
        self._escalation.hand_over(reason)
        self._ending.corrections = 0
        self._wrap_model(self._history.messages)
        return True

    def _ask_within_the_window(self) -> Reply:
        """Ask, and shorten the history first if it is nearly too long or proves to be."""
        self.context.make_room()
        for _ in range(_MOST_OVERFLOWS):
            try:
                return self._ask_once()
            except ContextOverflowError as error:
                if error._is_guess:
                    return self._ask_with_less(error)
                if not (self._turn_scans_into_text() or self.context.recover_from(error)):
                    raise
        return self._ask_once()

    def _turn_scans_into_text(self) -> bool:
        """Put their text in the place of scanned PDFs, which are large, and say if any was."""
        if self._has_read_scans or not self._scope.model.takes_pdfs:
            return False
        self._has_read_scans = True
        before = self._history.messages
        after = [with_scans_as_text(message, self._scope) for message in before]
        if after == before:
            return False
        for old, new in zip(before, after):
            for index, prompt in enumerate(self.prompts):
                if prompt.content is old.content:
                    self.prompts[index] = new
        self._history.replace(after)
        return True

    def _ask_with_less(self, error: ContextOverflowError) -> Reply:
        """Try whether a shorter history helps. If not, the error had another cause: put it back."""
        messages = list(self._history.messages)
        if not self.context.recover_from(error):
            raise error
        try:
            return self._ask_once()
        except BaseException as failure:
            self._history.replace(messages)
            self._history.meter.guessed_window = 0
            if isinstance(failure, ModelError):
                raise error from None
            raise

    def _ask_once(self) -> Reply:
        tool_choice = "any" if self._must_open_with_a_call() else self._ending.tool_choice()
        request = Request(
            system=self._system,
            messages=self._history.messages,
            tools=self._specs,
            tool_choice=tool_choice,
            temperature=self._temperature,
            output_schema=self._ending.schema,
        )
        return ask_of(self._model, request, self._scope)

    def _must_open_with_a_call(self) -> bool:
        """Say whether this request must force a tool call.

        Only the opening turn is forced: forcing each would leave the loop no way to end.
        """
        is_first_turn = self._is_opening and self._scope.budget.turns == 1
        if not is_first_turn or not self._specs:
            return False
        # A model under constraints chooses at each step whether to call, and a forced call would
        # spoil a question that needs none.
        if self._is_guided and self._scope.model.takes_constraints:
            return self._task.first_call == "needed"
        return self._task.first_call != "free"
