"""The commands that start with a slash."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import NamedTuple, Protocol

from zsmith import (
    KEY_SEARCH_ORDER,
    LOGINS,
    VENDORS,
    ConfigError,
    Json,
    McpPromptTool,
    choose_model,
    did_you_mean,
    local_models,
    one_line,
    split_result,
)

from ..fleet.loops import described_loop, loop_in, new_loop
from ..fleet.wire import ask, own_session
from ..options import MODES
from ..terminal.editor import Editor
from .approval import Gate
from .attachments import clipboard_image
from .coder import Coder
from .tally import Tally

KEYS = """\
Enter sends, also during a turn. Alt-Enter or Ctrl-J starts a new line.
Ctrl-C or Esc stops the turn. Shift-Tab changes the mode. Ctrl-D leaves.
Up and Down go through the history. Tab completes a command or a path."""
ALIASES = {"/exit": "/quit", "/?": "/help"}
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

    @property
    def is_busy(self) -> bool: ...

    def resume_hint(self) -> str: ...

    def start(self, work: Callable[[], str]) -> None: ...

    def work_on(self, prompt: str) -> str: ...


class SlashCommand(NamedTuple):
    """A command and its row in /help. `run` gets the text after the name, and returns the reply."""

    run: Callable[[CommandTarget, str], str]
    operand: str
    summary: str
    during_a_turn: bool = False


def commands_of(coder: Coder) -> dict[str, SlashCommand]:
    """Return the built-in commands, and `/server:prompt` for each prompt of an MCP server."""
    commands = dict(SLASH_COMMANDS)
    for tool in coder.conversation.definition.tools.values():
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
    for name, command in commands_of(chat.coder).items():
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
        chat.gate.mode = fitting[0]
    return f"The mode is {chat.gate.mode}."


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


def _undo(chat: CommandTarget, _operand: str) -> str:
    names = chat.coder.undo()
    return f"Undid the edits to {', '.join(names)}." if names else "There are no edits to undo."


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


def _quit(_chat: CommandTarget, _operand: str) -> str:
    raise EOFError


SLASH_COMMANDS = {
    "/model": SlashCommand(_model, "[MODEL]", "show or change the model"),
    "/configure": SlashCommand(_configure, "[N]", "list the providers, or set the default model"),
    "/mode": SlashCommand(_mode, "[MODE]", ", ".join(MODES), during_a_turn=True),
    "/compact": SlashCommand(_compact, "[N]", "sum up all but the last N prompts (4)"),
    "/undo": SlashCommand(_undo, "", "take back the last turn's edits"),
    "/reset": SlashCommand(_reset, "", "start a new conversation"),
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
    return word in SLASH_COMMANDS or not os.path.exists(word)


def run_slash_command(chat: CommandTarget, text: str) -> str:
    """Run a command, and return its reply. Raises ConfigError if it is unknown or must wait."""
    name, *operand = text.split(None, 1)
    commands = commands_of(chat.coder)
    command = commands.get(ALIASES.get(name, name))
    if not command:
        guess = did_you_mean(name, commands)
        raise ConfigError(f"There is no command {name}.{guess} /help lists them.")
    if chat.is_busy and not command.during_a_turn:
        raise ConfigError(f"{name} must wait for the turn to end. Ctrl-C stops it.")
    return command.run(chat, "".join(operand).strip())


def completion(coder: Coder, before_cursor: str) -> str:
    """Return what Tab adds: as much as all fitting commands, or else paths, have in common."""
    word = re.split(r"\s", before_cursor)[-1]
    if not word or "\0" in word:
        return ""
    fitting = [name + " " for name in commands_of(coder) if name.startswith(before_cursor)]
    if not fitting:
        word = os.path.expanduser(word)
        fitting = _paths_starting_with(word)
    return os.path.commonprefix(fitting)[len(word) :]  # noqa: RUF071


def _paths_starting_with(start: str) -> list[str]:
    """Return the fitting paths, with a slash after a folder and a space after a file."""
    import glob

    paths = glob.glob(glob.escape(start) + "*")
    return [path + ("/" if os.path.isdir(path) else " ") for path in paths]
