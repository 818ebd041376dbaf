"""The interactive program: keys on this thread, and one turn at a time on another."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

from zsmith import (
    CALL_IN_PROGRESS,
    Event,
    FileChange,
    Json,
    NoModelError,
    Result,
    ZsmithError,
    __version__,
    current_scope,
    described_error,
    do_nothing,
)

from ..fleet.loops import due_prompts
from ..terminal.editor import Editor, History
from ..terminal.loop import BRACKETED_PASTE, TerminalLoop
from ..terminal.styles import styled
from .approval import Gate, Proposal
from .attachments import named_images
from .choices import Dialogue
from .coder import Coder
from .display import draw_chat
from .keyboard import Keyboard
from .planning import plan_offer
from .question import Question
from .shortcuts import Menu
from .slash.table import is_slash_command, loaded_files, run_slash_command
from .slash.target import SlashCommand
from .suggestion import Suggestion
from .tally import Tally
from .view import TurnView

NO_MODEL = "There is no model yet. /configure lists the ways to get one."

# How long to wait for a key before drawing again.
BUSY_SECONDS = 0.1
WATCHING_SECONDS = 0.5  # for a board, a loop or a suggestion
IDLE_SECONDS = 60

BELL = "\a"
BELL_AFTER_SECONDS = 10  # after a shorter turn, the user is still looking
WIND_DOWN_SECONDS = 3  # how long a cancelled turn may delay leaving


class Chat:
    """Joins a coder to the terminal. Other threads reach it only through `post`."""

    def __init__(self, coder: Coder) -> None:
        self.coder = coder
        self.gate = Gate(coder, self.ask)
        self.tally: Tally = Tally()
        self.editor = Editor(History(coder.config.agent_path("history.jsonl")))
        self.own_commands: dict[str, SlashCommand] = {}  # besides the usual ones
        self.menu = Menu(self)
        self._loop = TerminalLoop()
        self.view = TurnView(lambda: self._loop.screen.size[0])
        self._keyboard = Keyboard(self, self._loop)
        self._worker: threading.Thread | None = None
        self.question: Question | None = None
        self.dialogue: Dialogue | None = None  # such as an /undo that waits for an answer
        self._suggestion: Suggestion | None = None
        self.queued: list[str] = []  # prompts that were sent during the turn
        self.turn_started = 0.0
        self.is_stopping = False
        self._has_a_plan = False  # the last turn ran in the mode plan
        self.hint = ""  # shown in place of the status until the next key
        self._taken_back = ""  # a prompt that came to nothing, and returns to the editor
        self.post = self._loop.post
        self.loops: list[Json] = []  # of /loop, outside the fleet
        self.board: Callable[[int], list[str]] | None = None  # the fleet's, in so many rows
        self.on_step: list[Callable[[], object]] = []
        self.on_remark: Callable[[str], object] = do_nothing
        coder.config.set_default("log.sink", "none")
        coder.with_user(self.gate)
        coder.with_listener(self._on_event)
        coder.with_hook("prompt", self._on_prompt)
        coder.editor.on_change = self._on_change

    @property
    def is_busy(self) -> bool:
        return self._worker is not None

    def resume_hint(self) -> str:
        """Return how to come back to this conversation, or "" if it cannot be resumed."""
        if not self.coder.history or self.coder.is_in_fleet:
            return ""
        return f"To go back: zsmith code --resume {self.coder.card.id}"

    def run(self, first_prompt: str) -> None:
        """Take over the terminal until the user leaves."""
        view = self.view
        coder = self.coder
        view.say(f"zsmith code {__version__} in {coder.tree}. /help lists the commands.", "dim")
        if loaded := loaded_files(coder):
            view.say(f"Loaded {loaded}.", "dim")
        if not coder.conversation.opened_model:
            view.say(NO_MODEL, "yellow")
        self.show_conversation()
        with self._loop.running(lambda line: view.say(line, "yellow")):
            try:
                self.submit(first_prompt)
                with contextlib.suppress(EOFError):
                    while True:
                        self._step()
            finally:
                self._wind_down()

    def show_conversation(self, clears_screen: bool = False) -> None:
        """Show the end of the conversation that has just been taken up."""
        if clears_screen:
            self.view.take_lines()
            self._loop.screen.clear()
        self.view.replay(self.coder.history, self.coder.card)
        self.tally.start_from(self.coder.history)

    def write(self, codes: str) -> None:
        """Send control codes to the terminal."""
        self._loop.screen.write(codes)

    def _step(self) -> None:
        """Draw the screen, then wait for keys or posted work and act on them."""
        for prompt in due_prompts(self.loops):
            if prompt not in self.queued:
                self.send_prompt(prompt)
        for observer in self.on_step:
            observer()
        draw_chat(self, self._loop.screen)
        for key in self._loop.wait(self._seconds_between_draws()):
            self._keyboard.press(key)
        if self.is_stopping:  # again and again: the run may not have begun at the first try
            self.coder.cancel()

    def _seconds_between_draws(self) -> float:
        if self.is_busy:
            return BUSY_SECONDS
        if self.board or self.loops or self._suggestion:
            return WATCHING_SECONDS
        return IDLE_SECONDS

    def _wind_down(self) -> None:
        self.coder.cancel()
        if self._worker:
            self._worker.join(WIND_DOWN_SECONDS)
        self.view.add("", styled(self.resume_hint(), "dim"))
        self._loop.screen.show(self.view.take_lines())

    def suggested_prompt(self) -> str:
        """Return the suggested next prompt, or "" if there is none or something is typed."""
        if self._suggestion and not self.editor.text:
            return self._suggestion.text
        return ""

    def _ring(self) -> None:
        if self.coder.config.flag("code.bell"):
            self._loop.screen.write(BELL)

    def answer(self, choice: str) -> None:
        """Close the open question, if there is one, with the letter of one of its choices."""
        question = self.question
        self.question = None
        if question:
            question.answer(choice)

    def stop_turn(self) -> None:
        self.is_stopping = self.is_busy

    def redraw(self) -> None:
        """Draw the conversation afresh, for a terminal that has seen nothing so far."""
        self._loop.screen.clear()
        self._loop.screen.write(BRACKETED_PASTE)
        self.view.say("Ctrl-] detaches.", "dim")
        self.view.replay(self.coder.history, self.coder.card, with_open_calls=not self.question)
        if self.question:
            self.view.asked_about.clear()
            self.question.show(self.view)

    def submit(self, text: str) -> None:
        """Act on an entered line: an answer to a dialogue, a /command, a !command or a prompt."""
        if text and self._suggestion:
            self._suggestion.cancel()
            self._suggestion = None
        dialogue = self.dialogue
        if text:
            self.dialogue = None
        if dialogue and dialogue.question and dialogue.takes(text):
            self.view.show_prompt(text)
            self.dialogue = dialogue
            self._reply_with(lambda: dialogue.answer(text))
        elif text.lower() in ("exit", "quit"):
            self.run_command("/quit")
        elif is_slash_command(text, self.coder):
            self.view.show_prompt(text)
            self.run_command(text)
        elif text.startswith("!") and not text.startswith("!["):  # that is an image in Markdown
            self._run_own_command(text)
        elif text:
            self.send_prompt(text)

    def _run_own_command(self, typed: str) -> None:
        def run() -> str:
            output = self.coder.run_own_command(typed[1:].strip())
            self.post(lambda: self.view.say(output))
            return ""

        if self.is_busy:
            self.editor.replace(typed)
            self.hint = "A command must wait for the turn to end. Ctrl-C stops it."
        else:
            self.view.show_prompt(typed)
            self.start(run, "running")

    def show(self, *lines: str) -> None:
        """Print lines that are styled already."""
        self.view.add(*lines)

    def send_prompt(self, text: str) -> None:
        """Start a turn with a prompt, or queue it to join the turn that is running."""
        if self.is_busy:
            self.queued.append(text)
            if not named_images("\n".join(self.queued)):  # else it waits for a turn of its own
                self.coder.steer(text)
        else:
            self.view.show_prompt(text)
            self.start(lambda: self.work_on(text))

    def run_command(self, text: str) -> None:
        """Run a slash command, and show its reply."""
        self._reply_with(lambda: run_slash_command(self, text))

    def _reply_with(self, command: Callable[[], str]) -> None:
        """Call a function, and show what it returns or why it has failed."""
        try:
            if answer := command():
                self.view.say(answer)
        except (ZsmithError, OSError) as error:
            self.view.say(str(error), "red")

    def start(self, work: Callable[[], str], doing: str = "thinking") -> None:
        """Do the work on another thread. What it returns is shown as a warning."""

        def perform() -> None:
            try:
                remark = work()
                style = "yellow"
            except Exception as error:
                remark = described_error(error)
                style = "red"
            self.post(lambda: self._finish(remark, style))

        self.dialogue = None  # as when a loop's prompt comes: the question is about another turn
        self._has_a_plan = False
        self.turn_started = time.monotonic()
        self.view.doing = doing
        self._worker = threading.Thread(target=perform, daemon=True)
        self._worker.start()

    def work_on(self, prompt: str, may_be_named: bool = False) -> str:
        """Work on a prompt, and return a warning, or "" if the turn ended well."""
        before = self.coder.last_content
        try:
            result = self.coder.work_on(prompt, may_be_named=may_be_named)
        except NoModelError:
            return NO_MODEL
        finally:
            if self.coder.last_content is before:  # nothing came of it, so it was taken back
                self._taken_back = prompt
        self._has_a_plan = self.coder.mode == "plan"
        return _warning_about(result)

    def _finish(self, remark: str, style: str) -> None:
        """Show how the work ended, and send or hand back the prompts that it did not take."""
        self._worker = None
        self.question = None
        self.is_stopping = False
        self.view.end_turn()
        if time.monotonic() - self.turn_started > BELL_AFTER_SECONDS:
            self._ring()
        if remark:
            self.view.say(f"\n{remark}", style)
            self.on_remark(remark)
        unsent = "\n".join(self.queued)
        self.queued = []
        self.coder.drop_steering()
        # After a stop the user decides again, but in the fleet nobody may be watching.
        goes_on = not remark or self.coder.is_in_fleet
        if not goes_on:
            self._return_to_editor(unsent)
        self._return_to_editor(self._taken_back)
        self._taken_back = ""
        if unsent and goes_on:
            self.send_prompt(unsent)
        elif not remark:
            self._offer_next_step()

    def _offer_next_step(self) -> None:
        """Offer to carry out the turn's plan, or else have a next prompt suggested."""
        if self._has_a_plan:
            self.dialogue = plan_offer(self.coder, self.send_prompt)
            self.view.say(f"\n{self.dialogue.question}", "yellow")
        elif self.coder.history and self.coder.config.flag("code.suggest"):
            self._suggestion = Suggestion(self.coder, self.tally)

    def _return_to_editor(self, prompt: str) -> None:
        """Put a prompt above whatever is being typed."""
        if not prompt:
            return
        typed = self.editor.text
        self.editor.replace(f"{prompt}\n{typed}" if typed else prompt)

    def _pose(self, question: Question) -> None:
        question.show(self.view)
        self.question = question
        self._ring()

    def _show_joined(self, text: str) -> None:
        """Show a queued prompt, now that it has joined the turn."""
        if text in self.queued:
            self.queued.remove(text)
            self.view.show_prompt(text)

    def _show_edit(self, call_id: str, changes: list[FileChange]) -> None:
        if call_id not in self.view.asked_about:
            self.view.show_changes(changes)

    # What follows is called on the turn's threads.

    def _on_event(self, event: Event) -> None:
        self.tally.observe(event)
        self.post(lambda: self.view.observe(event))

    def _on_prompt(self, text: str) -> None:
        self.post(lambda: self._show_joined(text))

    def _on_change(self, changes: list[FileChange]) -> None:
        call_id = CALL_IN_PROGRESS.get()
        self.post(lambda: self._show_edit(call_id, changes))

    def ask(self, proposal: Proposal) -> str:
        """Put a question to the user, and wait for the letter of the answer."""
        question = Question(proposal, self.coder.modes)
        self.post(lambda: self._pose(question))
        return question.wait(current_scope().cancel)


def _warning_about(result: Result) -> str:
    """Return what the user should know about how a turn ended, or "" if it ended well."""
    if result.stop_reason == "cancelled":
        return "Stopped."
    if result.stop_reason != "end_turn":
        return "\n".join([*result.doubt_lines(), result.stop_warning()])
    if not result.text.strip():
        return "The model gave no answer."
    return "\n".join(result.doubt_lines())
