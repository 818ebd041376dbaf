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
    ZsmithError,
    __version__,
    current_scope,
    described_error,
    do_nothing,
    doubt_lines,
    stop_warning,
)

from ..fleet.loops import due_prompts
from ..terminal.editor import Editor, History
from ..terminal.keys import Key
from ..terminal.loop import BRACKETED_PASTE, TerminalLoop
from ..terminal.styles import styled
from .approval import Gate, Proposal
from .attachments import named_images
from .choices import Choice, Dialogue
from .coder import Coder
from .planning import PLAN_ACCEPTED
from .question import Question
from .shortcuts import Menu, edited_outside
from .slash.table import completion, is_slash_command, loaded_files, run_slash_command
from .slash.target import SlashCommand
from .suggestion import Suggestion
from .tally import Tally
from .view import TurnView

NO_MODEL = "There is no model yet. /configure lists the ways to get one."
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPINNER_FRAMES_PER_SECOND = 10
EDITOR_ROWS = 10
OUTPUT_ROWS = 4  # of the commands that are running
MARGIN = 2  # the columns of "> " before the editor's text

# How long to wait for a key before drawing again.
BUSY_SECONDS = 0.1
WATCHING_SECONDS = 0.5  # for a board, a loop or a suggestion
IDLE_SECONDS = 60

BELL = "\a"
BELL_AFTER_SECONDS = 10  # who waits less is still looking
WIND_DOWN_SECONDS = 3  # how long a cancelled turn may delay leaving


class Chat:
    """Joins a coder to the terminal. Other threads reach it only through `post`."""

    def __init__(self, coder: Coder) -> None:
        self.coder = coder
        self.gate = Gate(coder, self.ask)
        self.tally: Tally = Tally()
        self.editor = Editor(History(coder.config.agent_path("history.jsonl")))
        self.own_commands: dict[str, SlashCommand] = {}  # besides the usual ones
        self._menu = Menu(self)
        self._loop = TerminalLoop()
        self._view = TurnView(lambda: self._loop.screen.size[0])
        self._worker: threading.Thread | None = None
        self.question: Question | None = None
        self.dialogue: Dialogue | None = None  # such as an /undo that waits for an answer
        self._suggestion: Suggestion | None = None
        self.queued: list[str] = []
        self._started = 0.0
        self._last_typed = 0.0
        self._is_stopping = False
        self._has_a_plan = False  # the last turn ran in the mode plan
        self._hint = ""  # shown in place of the status until the next key
        self._taken_back = ""  # a prompt that came to nothing, and returns to the editor
        self.post = self._loop.post
        self.loops: list[Json] = []  # of /loop, outside the fleet
        self.board: Callable[[int], list[str]] | None = None  # gives so many rows to show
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
        view = self._view
        coder = self.coder
        view.say(f"zsmith code {__version__} in {coder.tree}. /help lists the commands.", "dim")
        if loaded := loaded_files(coder):
            view.say(f"Loaded {loaded}.", "dim")
        if not coder.conversation.opened_model:
            view.say(NO_MODEL, "yellow")
        self.show_conversation()
        with self._loop.running(lambda line: view.say(line, "yellow")):
            try:
                self._submit(first_prompt)
                with contextlib.suppress(EOFError):
                    while True:
                        self._step()
            finally:
                self._wind_down()

    def show_conversation(self, clears_screen: bool = False) -> None:
        """Show the end of the conversation that has just been taken up."""
        if clears_screen:
            self._view.take_lines()
            self._loop.screen.clear()
        self._view.replay(self.coder.history)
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
        self._draw()
        for key in self._loop.wait(self._seconds_between_draws()):
            self._press(key)
        if self._is_stopping:  # again and again: the run may not have begun at the first try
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
        self._view.add("", styled(self.resume_hint(), "dim"))
        self._loop.screen.show(self._view.take_lines())

    def _draw(self) -> None:
        width, height = self._loop.screen.size
        most_rows = min(EDITOR_ROWS, height // 2)
        rows, cursor_row, cursor_column = self.editor.layout(width - MARGIN, most_rows)
        if suggested := self._suggested_prompt():
            rows = [styled(f"{suggested}  (Tab)", "dim")]
        board = self.board(height // 2 - 2) if self.board else []
        lines = self._view.take_lines()
        above = [*self._view.preview(), *board, "", *self._activity(width)]
        below = [styled(row, "dim") for row in self._menu.rows() or [self._hint or self._status()]]
        live = [*above, *_with_margin(rows), *below]
        cursor = (len(above) + cursor_row, MARGIN + cursor_column)
        self._loop.screen.show(lines, live, cursor)

    def _suggested_prompt(self) -> str:
        """Return the suggestion that is on offer, which it is only while nothing is typed."""
        if self._suggestion and not self.editor.text:
            return self._suggestion.text
        return ""

    def _activity(self, width: int) -> list[str]:
        """Return the rows that show the open question, or what the turn is doing."""
        queued = [styled("queued: " + " ".join(text.split()), "dim") for text in self.queued]
        if self.question:
            return [*queued, *self.question.rows(width)]
        if not self.is_busy:
            return []
        seconds = time.monotonic() - self._started
        doing = "stopping" if self._is_stopping else self._view.activity
        frame = int(seconds * SPINNER_FRAMES_PER_SECOND) % len(SPINNER)
        wheel = styled(SPINNER[frame], "cyan")
        progress = wheel + styled(f" {doing} · {seconds:.0f} s · Ctrl-C stops", "dim")
        printed = self.coder.running_output().split("\n")[-OUTPUT_ROWS:]
        output = [styled("  " + line, "dim") for line in printed if line]
        return [*output, *queued, progress]

    def _status(self) -> str:
        sandbox = self.coder.sandbox or "no sandbox"
        if self.coder.sandbox and self.coder.config.flag("confine.network"):
            sandbox += " + network"
        return " · ".join([self.coder.mode, sandbox, self.tally.context(), self.coder.model_name])

    def _press(self, key: Key) -> None:
        had_hint = bool(self._hint)
        self._hint = ""
        actions = self._actions()
        if self._menu.press(key):
            return
        if self.question and key.name in ("escape", "ctrl-g"):
            self.answer("n")
        elif key.name == "ctrl-c" or (key.name == "escape" and self.is_busy):
            self._interrupt(is_repeated=had_hint)
        elif key.name == "ctrl-d" and not self.editor.text:
            raise EOFError
        elif key.name in actions:
            actions[key.name]()
        else:
            self._last_typed = time.monotonic()
            self.editor.press(key)

    def _actions(self) -> dict[str, Callable[[], object]]:
        return {
            "enter": self._enter,
            "tab": self._complete,
            "shift-tab": self._switch_mode,
            "ctrl-v": lambda: self._command("/paste"),
            "ctrl-l": self._loop.screen.clear,
            "ctrl-z": self._loop.suspend,
            "ctrl-o": self._view.expand,
            "ctrl-g": self._edit_outside,
        }

    def _switch_mode(self) -> None:
        modes = self.coder.modes
        self.coder.mode = modes[(modes.index(self.coder.mode) + 1) % len(modes)]
        self.coder.mode_after_planning = "manual"  # the modes on the way were not chosen

    def _edit_outside(self) -> None:
        with self._loop.lent():
            self.editor.replace(edited_outside(self.editor.whole_text))

    def _ring(self) -> None:
        if self.coder.config.flag("code.bell"):
            self._loop.screen.write(BELL)

    def _interrupt(self, is_repeated: bool) -> None:
        """Stop the turn, or else empty the editor, or else leave at the second try."""
        if self.is_busy:
            self._is_stopping = True
        elif self.editor.text:
            self.editor.take()
        elif is_repeated:
            raise EOFError
        else:
            self._hint = "Ctrl-C again, or Ctrl-D, leaves."

    def _complete(self) -> None:
        self.editor.insert(self._suggested_prompt() or completion(self, self.editor.before_cursor))

    def _enter(self) -> None:
        if self.editor.before_cursor.endswith("\\"):
            self.editor.press(Key("backspace"))
            self.editor.insert("\n")
        elif self.question and not is_slash_command(self.editor.text, self.coder):
            self._try_to_answer()
        else:
            self._submit(self.editor.take().strip())

    def _try_to_answer(self) -> None:
        """Answer the open question if the editor's text settles it. A message is queued."""
        if not self.question:
            return
        choice, message = self.question.read(self.editor.whole_text, self._last_typed)
        if message:
            self.editor.take()
            self.send_prompt(message)
        if choice:
            self.editor.replace("")
            self.answer(choice)

    def answer(self, choice: str) -> None:
        """Close the open question, if there is one, with the letter of one of its choices."""
        question = self.question
        self.question = None
        if question:
            question.answer(choice)

    def stop_turn(self) -> None:
        self._is_stopping = self.is_busy

    def redraw(self) -> None:
        """Draw the conversation afresh, for a terminal that has seen nothing so far."""
        self._loop.screen.clear()
        self._loop.screen.write(BRACKETED_PASTE)
        self._view.say("Ctrl-] detaches.", "dim")
        self._view.replay(self.coder.history, with_open_calls=not self.question)
        if self.question:
            self._view.asked_about.clear()
            self.question.show(self._view)

    def _submit(self, text: str) -> None:
        if text and self._suggestion:
            self._suggestion.cancel()
            self._suggestion = None
        dialogue = self.dialogue
        if text:
            self.dialogue = None
        if dialogue and dialogue.question and dialogue.takes(text):
            self._view.show_prompt(text)
            self.dialogue = dialogue
            self._reply_with(lambda: dialogue.answer(text))
        elif is_slash_command(text, self.coder):
            self._view.show_prompt(text)
            self._command(text)
        elif text.startswith("!") and not text.startswith("!["):
            self._run_own_command(text)
        elif text:
            self.send_prompt(text)

    def _run_own_command(self, typed: str) -> None:
        def run() -> str:
            output = self.coder.run_own_command(typed[1:].strip())
            self.post(lambda: self._view.say(output))
            return ""

        if self.is_busy:
            self.editor.replace(typed)
            self._hint = "A command must wait for the turn to end. Ctrl-C stops it."
        else:
            self._view.show_prompt(typed)
            self.start(run, "running")

    def show(self, *lines: str) -> None:
        """Print lines that are styled already."""
        self._view.add(*lines)

    def send_prompt(self, text: str) -> None:
        """Start a turn with a prompt, or queue it to join the turn that is running."""
        if self.is_busy:
            self.queued.append(text)
            if not named_images("\n".join(self.queued)):  # else it waits for a turn of its own
                self.coder.steer(text)
        else:
            self._view.show_prompt(text)
            self.start(lambda: self.work_on(text))

    def _command(self, text: str) -> None:
        self._reply_with(lambda: run_slash_command(self, text))

    def _reply_with(self, command: Callable[[], str]) -> None:
        try:
            if answer := command():
                self._view.say(answer)
        except (ZsmithError, OSError) as error:
            self._view.say(str(error), "red")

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
        self._started = time.monotonic()
        self._view.doing = doing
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
        if result.stop_reason == "cancelled":
            return "Stopped."
        if result.stop_reason != "end_turn":
            return "\n".join([*doubt_lines(result), stop_warning(result)])
        return (
            "\n".join(doubt_lines(result)) if result.text.strip() else "The model gave no answer."
        )

    def _finish(self, remark: str, style: str) -> None:
        """Show how the work ended, and send or hand back the prompts that it did not take."""
        self._worker = None
        self.question = None
        self._is_stopping = False
        self._view.end_turn()
        if time.monotonic() - self._started > BELL_AFTER_SECONDS:
            self._ring()
        if remark:
            self._view.say(f"\n{remark}", style)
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
        elif not remark and self._has_a_plan:
            self._offer_the_plan()
        elif not remark and self.coder.history and self.coder.config.flag("code.suggest"):
            self._suggestion = Suggestion(self.coder, self.tally)

    def _offer_the_plan(self) -> None:
        mode = self.coder.mode_after_planning

        def accept() -> str:
            if self.coder.mode == "plan":  # else the user has chosen another meanwhile
                self.coder.mode = mode
            self.send_prompt(PLAN_ACCEPTED)
            return ""

        def decline() -> str:
            return "Nothing was done. Say what to change, or leave the mode with Shift-Tab."

        question = f"Carry out this plan, in the mode {mode}? [y]es / [n]o, or say what to change."
        self.dialogue = Choice(question, {"y": accept, "yes": accept, "n": decline, "no": decline})
        self._view.say(f"\n{question}", "yellow")

    def _return_to_editor(self, prompt: str) -> None:
        """Put a prompt above whatever is being typed."""
        if not prompt:
            return
        typed = self.editor.text
        self.editor.replace(f"{prompt}\n{typed}" if typed else prompt)

    def _pose(self, question: Question) -> None:
        question.show(self._view)
        self.question = question
        self._ring()

    def _show_joined(self, text: str) -> None:
        """Show a queued prompt, now that it has joined the turn."""
        if text in self.queued:
            self.queued.remove(text)
            self._view.show_prompt(text)

    def _show_edit(self, call_id: str, changes: list[FileChange]) -> None:
        if call_id not in self._view.asked_about:
            self._view.show_changes(changes)

    # What follows is called on the turn's threads.

    def _on_event(self, event: Event) -> None:
        self.tally.observe(event)
        self.post(lambda: self._view.observe(event))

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


def _with_margin(rows: list[str]) -> list[str]:
    """Return the editor's rows with "> " before the first, and the others indented to match."""
    first, *others = rows
    return [styled("> ", "cyan") + first, *(" " * MARGIN + row for row in others)]
