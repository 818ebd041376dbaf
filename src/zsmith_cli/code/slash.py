"""The commands that start with a slash."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import NamedTuple, Protocol

from zsmith import (
    EFFORTS,
    KEY_SEARCH_ORDER,
    LOGINS,
    VENDORS,
    ConfigError,
    Json,
    McpPromptTool,
    choose_model,
    counted,
    did_you_mean,
    local_models,
    one_line,
    split_result,
)

from ..agents.options import MODES
from ..fleet.loops import described_loop, loop_in, new_loop
from ..fleet.wire import ask, own_session
from ..fleet.worktrees import changes_since
from ..terminal.editor import Editor
from ..terminal.styles import coloured_diff
from ..undo.dialogue import UndoDialogue
from .approval import Gate
from .attachments import clipboard_image
from .coder import Coder
from .tally import Tally

KEYS = """\
Enter sends, also during a turn. Alt-Enter or Ctrl-J starts a new line.
Ctrl-C or Esc stops the turn. Shift-Tab changes the mode. Ctrl-D leaves.
Up and Down go through the history, and Ctrl-R searches it. Tab completes.
@ finds a file. ! runs a command of your own, outside the sandbox.
Ctrl-O shows what was last cut. Ctrl-G opens the prompt in $EDITOR."""
REVIEW_PROMPT = """\
Review {subject}. Change nothing. Look for bugs, then for missing tests. List what you find, the \
worst first, each with its file and line and the input that would show it. If you find nothing, \
say so."""
INIT_PROMPT = """\
Look through this project, and write an AGENTS.md for the coding agents that will work on it, or \
improve the one that is there. In under 40 lines, give the commands to build, test and lint it, \
where things are, and the conventions that the code does not make plain. State only what you have \
seen."""
ALIASES = {"/exit": "/quit", "/reset": "/new", "/?": "/help"}
COMMAND_WORD = r"/([A-Za-z?]*|[\w-]+:[\w.-]+)(?=\s|$)"
PROFILE_KEY = r"models\.(.+)\.provider"
OPTIONAL_COUNT = "[0-9]{0,6}"
LONGEST_SUMMARY = 60
KEPT_PROMPTS = 4  # by /compact without a number


class CommandTarget(Protocol):
    """What a command may use of the chat that it is typed into."""

    coder: Coder
    gate: Gate
    tally: Tally
    editor: Editor
    loops: list[Json]
    own_commands: dict[str, SlashCommand]
    dialogue: UndoDialogue | None

    @property
    def is_busy(self) -> bool: ...

    def resume_hint(self) -> str: ...

    def start(self, work: Callable[[], str]) -> None: ...

    def work_on(self, prompt: str) -> str: ...

    def show(self, *lines: str) -> None: ...


class SlashCommand(NamedTuple):
    """A command and its row in /help. `run` gets the text after the name, and returns the reply."""

    run: Callable[[CommandTarget, str], str]
    operand: str
    summary: str
    during_a_turn: bool = False


def commands_of(chat: CommandTarget) -> dict[str, SlashCommand]:
    """Return the built-in commands, and `/server:prompt` for each prompt of an MCP server."""
    commands = {**SLASH_COMMANDS, **chat.own_commands}
    for tool in chat.coder.conversation.definition.tools.values():
        if isinstance(tool, McpPromptTool):
            for name, prompt in tool.prompts.items():
                run = functools.partial(_send_server_prompt, tool, name)
                operands = " ".join(tool.argument_names(name)).upper()
                summary = one_line(str(prompt.get("description") or ""), LONGEST_SUMMARY)
                server = tool.name.removesuffix("_get_prompt")
                commands[f"/{server}:{name}"] = SlashCommand(run, operands, summary)
    return commands


def _send_server_prompt(tool: McpPromptTool, name: str, chat: CommandTarget, operand: str) -> str:
    """Fetch a prompt and send it. Each word is one argument, and the last takes the rest."""
    names = tool.argument_names(name)
    arguments = dict(zip(names, operand.split(None, len(names) - 1)))

    def fetch_and_send() -> str:
        with chat.coder.conversation.scope():
            text, _ = split_result(tool.execute(name, arguments))
        return chat.work_on(text)

    chat.start(fetch_and_send)
    return ""


def _help(chat: CommandTarget, _operand: str) -> str:
    rows = []
    for name, command in commands_of(chat).items():
        usage = f"{name} {command.operand}"
        rows.append(f"{usage:<15} {command.summary}")
    return "\n".join([*rows, "", KEYS])


def _model(chat: CommandTarget, spec: str) -> str:
    if spec:
        chat.coder.switch_model(spec)
        profiles = ""
    else:
        profiles = ", ".join(_profiles(chat))
    remark = f"Profiles: {profiles}" if profiles else choose_model(chat.coder.config).remark
    return f"The model is {chat.coder.model_name}. {remark}"


def _profiles(chat: CommandTarget) -> list[str]:
    """Return the model profiles in the settings, each as "@name"."""
    profiles = []
    for key in chat.coder.config.given_keys():
        if found := re.fullmatch(PROFILE_KEY, key):
            profiles.append(f"@{found[1]}")
    return profiles


def _configure(chat: CommandTarget, choice: str) -> str:
    ways = _ways_to_a_model(chat)
    numbered = {str(number): spec for number, spec in enumerate(ways, 1)}
    if not choice:
        rows = [f"{number:>2}  {spec:<14} {ways[spec]}" for number, spec in numbered.items()]
        return "\n".join([*rows, "", "/configure NUMBER, or /configure MODEL, sets the default."])
    spec = numbered.get(choice, choice)
    if spec.isdigit():
        raise ConfigError(f"There is no number {spec}. /configure lists them.")
    chat.coder.switch_model(spec, for_good=True)
    return f"The model is {chat.coder.model_name}, now and at the next start."


def _ways_to_a_model(chat: CommandTarget) -> dict[str, str]:
    """Return each model spec that /configure offers, with a note on its state."""
    ways = {}
    for name in KEY_SEARCH_ORDER:
        vendor = VENDORS[name]
        is_in_environment = any(os.environ.get(variable) for variable in vendor.key_variables)
        if is_in_environment or chat.coder.config.is_set(vendor.key_setting):
            ways[vendor.name] = "has a key"
        else:
            ways[vendor.name] = f"needs {vendor.key_variables[0]}"
    for login in LOGINS:
        ways[login] = "uses the login of the vendor's own program"
    for profile in _profiles(chat):
        ways[profile] = "a profile"
    for model in local_models():
        ways[f"local:{model.name}"] = "on disk"
    ways["ollama"] = "name the model: /configure ollama:NAME"
    return ways


def _mode(chat: CommandTarget, start_of_name: str) -> str:
    if start_of_name:
        fitting = [name for name in MODES if name.startswith(start_of_name)]
        if len(fitting) != 1:
            raise ConfigError(f"The modes are {', '.join(MODES)}.")
        chat.coder.switch_mode(fitting[0])
    return f"The mode is {chat.coder.mode}."


def _compact(chat: CommandTarget, operand: str) -> str:
    if not re.fullmatch(OPTIONAL_COUNT, operand):
        raise ConfigError("Give the number of prompts to keep word for word, as in /compact 2.")
    keep = operand or KEPT_PROMPTS

    def compact() -> str:
        if chat.coder.compact(int(keep)):
            return ""
        return f"Nothing was summed up: /compact keeps the last {keep} prompts."

    chat.start(compact)
    return ""


def _reset(chat: CommandTarget, _operand: str) -> str:
    hint = chat.resume_hint()
    chat.coder.reset()
    chat.tally.context_tokens = 0
    return f"This is a new conversation. {hint}"


def _undo(chat: CommandTarget, _operand: str, is_redo: bool = False) -> str:
    chat.dialogue = chat.coder.undo_dialogue(is_redo)
    return chat.dialogue.start()


def _paste(chat: CommandTarget, text: str) -> str:
    chat.editor.insert(f"{clipboard_image(chat.coder.config)} {text}")
    return ""


def _loop(chat: CommandTarget, words: str) -> str:
    """Add a loop or stop them all, and list what is left.

    In the fleet the daemon keeps the loops, so that they outlive this process.
    """
    session = own_session()
    if words == "stop":
        chat.loops.clear()
        if session:
            for loop in ask("loops", id=session):
                ask("change_loop", loop=loop["id"], changes=None)
    elif words and session:
        ask("add_loop", id=session, **loop_in(words))
    elif words:
        chat.loops.append(new_loop(**loop_in(words)))
    loops = ask("loops", id=session) if session else chat.loops
    return "\n".join(map(described_loop, loops)) or "There are no loops."


def _cost(chat: CommandTarget, _operand: str) -> str:
    return chat.tally.report()


def _diff(chat: CommandTarget, _operand: str) -> str:
    diff = changes_since("HEAD", chat.coder.tree).rstrip("\n")
    if not diff:
        return "Nothing has changed since the last commit."
    chat.show(*coloured_diff(diff).split("\n"))
    return ""


def _effort(chat: CommandTarget, effort: str) -> str:
    if effort and effort not in EFFORTS:
        raise ConfigError(f"The efforts are {', '.join(EFFORTS)}.")
    if effort:
        chat.coder.switch_effort(effort)
    return f"The effort is {chat.coder.config.text('llm.effort') or 'the usual one'}."


def _status(chat: CommandTarget, _operand: str) -> str:
    coder = chat.coder
    has_network = not coder.sandbox or coder.config.flag("confine.network")
    facts = {
        "folder": coder.tree,
        "model": coder.model_name,
        "effort": coder.config.text("llm.effort"),
        "mode": coder.mode,
        "sandbox": f"{coder.sandbox or 'none'}, network {'on' if has_network else 'off'}",
        "allowed": ", ".join(chat.gate.allowed.kinds()),
        "loaded": loaded_files(coder),
        "context": chat.tally.context().removeprefix("context "),
        "to undo": counted(coder.journal.changed_files, "file"),
        "id": coder.card.id,
    }
    if facts["allowed"]:
        facts["allowed"] += f" (in {chat.gate.allowed.path})"
    return "\n".join(f"{name:<9}{value}" for name, value in facts.items() if value)


def loaded_files(coder: Coder) -> str:
    """Name the guides that the model has been given, and count its skills."""
    names = [guide.path.removeprefix(coder.tree + os.sep) for guide in coder.guides]
    skills = len(coder.conversation.definition.skills.on_demand)
    return ", ".join([*names, counted(skills, "skill")] if skills else names)


def _review(chat: CommandTarget, subject: str) -> str:
    subject = subject or "the changes that are not committed, new files included"
    chat.start(lambda: chat.work_on(REVIEW_PROMPT.format(subject=subject)))
    return ""


def _init(chat: CommandTarget, _operand: str) -> str:
    chat.start(lambda: chat.work_on(INIT_PROMPT))
    return ""


def _quit(_chat: CommandTarget, _operand: str) -> str:
    raise EOFError


SLASH_COMMANDS = {
    "/model": SlashCommand(_model, "[MODEL]", "show or change the model"),
    "/configure": SlashCommand(_configure, "[N]", "list the providers, or set the default model"),
    "/mode": SlashCommand(_mode, "[MODE]", ", ".join(MODES), during_a_turn=True),
    "/compact": SlashCommand(_compact, "[N]", "sum up all but the last N prompts (4)"),
    "/undo": SlashCommand(_undo, "", "take back what the last turn did to files"),
    "/redo": SlashCommand(functools.partial(_undo, is_redo=True), "", "take back the last /undo"),
    "/diff": SlashCommand(_diff, "", "show what is not committed", during_a_turn=True),
    "/review": SlashCommand(_review, "[WHAT]", "have the model look for bugs in your changes"),
    "/init": SlashCommand(_init, "", "have the model write an AGENTS.md"),
    "/status": SlashCommand(_status, "", "the model, the mode and more", during_a_turn=True),
    "/effort": SlashCommand(_effort, "[LEVEL]", "show or change how much the model reasons"),
    "/new": SlashCommand(_reset, "", "start a new conversation"),
    "/paste": SlashCommand(
        _paste, "", "attach the image on the clipboard (Ctrl-V)", during_a_turn=True
    ),
    "/loop": SlashCommand(
        _loop, "[5m] TEXT", "send a prompt again and again; /loop stop", during_a_turn=True
    ),
    "/cost": SlashCommand(_cost, "", "tokens and dollars so far", during_a_turn=True),
    "/help": SlashCommand(_help, "", "this list", during_a_turn=True),
    "/quit": SlashCommand(_quit, "", "leave", during_a_turn=True),
}


def is_slash_command(text: str) -> bool:
    """Say whether the text is meant as a command. A prompt may also start with a path."""
    found = re.match(COMMAND_WORD, text)
    if not found:
        return False
    word = found[0]
    return word in SLASH_COMMANDS or word in ALIASES or not os.path.exists(word)


def run_slash_command(chat: CommandTarget, text: str) -> str:
    """Run a command, and return its reply. Raises ConfigError if it is unknown or must wait."""
    name, *operand = text.split(None, 1)
    commands = commands_of(chat)
    command = commands.get(ALIASES.get(name, name))
    if not command:
        guess = did_you_mean(name, commands)
        raise ConfigError(f"There is no command {name}.{guess} /help lists them.")
    if chat.is_busy and not command.during_a_turn:
        raise ConfigError(f"{name} must wait for the turn to end. Ctrl-C stops it.")
    return command.run(chat, "".join(operand).strip())


def completion(chat: CommandTarget, before_cursor: str) -> str:
    """Return what Tab adds: as much as all fitting commands, or else paths, have in common."""
    word = re.split(r"\s", before_cursor)[-1]
    if not word or "\0" in word:
        return ""
    fitting = [name + " " for name in commands_of(chat) if name.startswith(before_cursor)]
    if not fitting:
        word = os.path.expanduser(word)
        fitting = _paths_starting_with(word)
    return os.path.commonprefix(fitting)[len(word) :]  # noqa: RUF071


def _paths_starting_with(start: str) -> list[str]:
    """Return the fitting paths, with a slash after a folder and a space after a file."""
    import glob

    paths = glob.glob(glob.escape(start) + "*")
    return [path + ("/" if os.path.isdir(path) else " ") for path in paths]
