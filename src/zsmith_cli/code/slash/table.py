"""The table of the slash commands, and the small ones."""

from __future__ import annotations

import functools
import os
import re

from zsmith import (
    ConfigError,
    McpPromptTool,
    counted,
    did_you_mean,
    one_line,
    split_result,
)

from ...agents.options import MODES
from ...fleet.loops import described_loop, loop_in, new_loop
from ...fleet.wire import ask, own_session
from ...fleet.worktrees import changes_since
from ...terminal.styles import coloured_diff
from ..attachments import clipboard_image
from ..coder import Coder
from ..prompts import LONGEST_SUMMARY, name_and_arguments
from .conversations import compact_command, copy_command, new_command, resume_command
from .models import configure_command, effort_command, model_command
from .rewind import rewind_command
from .target import CommandTarget, SlashCommand

KEYS = """\
Enter sends, also during a turn. Alt-Enter or Ctrl-J starts a new line.
Ctrl-C or Esc stops the turn. Shift-Tab changes the mode. Ctrl-D leaves.
Up and Down go through the history, and Ctrl-R searches it. Tab completes.
@ finds a file. ! runs a command of your own, outside the sandbox.
Ctrl-O shows what was last cut. Ctrl-G opens the prompt in $EDITOR."""
MISSPELT = 0.8  # how like a prompt's name a word must be to count as meant for it
ALIASES = {"/exit": "/quit", "/reset": "/new", "/?": "/help"}
COMMAND_WORD = r"/([A-Za-z?]*|[\w-]+:[\w.-]+)"  # such as /undo or /server:prompt


def commands_of(chat: CommandTarget) -> dict[str, SlashCommand]:
    """Return the built-in commands, the named prompts, and `/server:prompt` for an MCP server's."""
    commands = {**SLASH_COMMANDS, **chat.own_commands}
    for name, named in chat.coder.prompts.items():
        send = functools.partial(_send_named_prompt, name)
        commands.setdefault(name, SlashCommand(send, named.operand, named.summary))
    for tool in chat.coder.conversation.definition.tools.values():
        if isinstance(tool, McpPromptTool):
            for name, prompt in tool.prompts.items():
                run = functools.partial(_send_server_prompt, tool, name)
                operands = " ".join(tool.argument_names(name)).upper()
                summary = one_line(str(prompt.get("description") or ""), LONGEST_SUMMARY)
                server = tool.name.removesuffix("_get_prompt")
                commands[f"/{server}:{name}"] = SlashCommand(run, operands, summary)
    return commands


def _send_named_prompt(name: str, chat: CommandTarget, operand: str) -> str:
    chat.start(lambda: chat.work_on(f"{name} {operand}".rstrip(), may_be_named=True))
    return ""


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


def _mode(chat: CommandTarget, start_of_name: str) -> str:
    if start_of_name:
        fitting = [name for name in MODES if name.startswith(start_of_name)]
        if len(fitting) != 1:
            raise ConfigError(f"The modes are {', '.join(MODES)}.")
        chat.coder.switch_mode(fitting[0])
    return f"The mode is {chat.coder.mode}."


def _plan(chat: CommandTarget, task: str) -> str:
    chat.coder.switch_mode("plan")
    if task:
        return _send_named_prompt("/plan", chat, task)
    return "The mode is plan: the agent only reads, and ends with a plan. Say what to plan."


def _mcp(chat: CommandTarget, _operand: str) -> str:
    rows = [f"{name}: {state}" for name, state in chat.coder.mcp_servers.items()]
    return "\n".join(rows) or "There are no MCP servers. List some in ~/.zsmith/mcp.json."


def _undo(chat: CommandTarget, _operand: str, is_redo: bool = False) -> str:
    dialogue = chat.coder.undo_dialogue(is_redo)
    chat.dialogue = dialogue
    return dialogue.start()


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


def _status(chat: CommandTarget, _operand: str) -> str:
    coder = chat.coder
    has_network = not coder.sandbox or coder.config.flag("confine.network")
    network = "on" if has_network else "off"
    facts = {
        "folder": coder.tree,
        "model": coder.model_name,
        "effort": coder.config.text("llm.effort"),
        "mode": coder.mode,
        "sandbox": f"{coder.sandbox or 'none'}, network {network}",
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
    if skills:
        names.append(counted(skills, "skill"))
    return ", ".join(names)


def _quit(_chat: CommandTarget, _operand: str) -> str:
    raise EOFError


SLASH_COMMANDS = {
    "/model": SlashCommand(model_command, "[MODEL]", "show or change the model"),
    "/configure": SlashCommand(
        configure_command, "[N]", "list the providers, or set the default model"
    ),
    "/mode": SlashCommand(_mode, "[MODE]", ", ".join(MODES), during_a_turn=True),
    "/compact": SlashCommand(compact_command, "[N]", "sum up all but the last N prompts (4)"),
    "/undo": SlashCommand(_undo, "", "take back what the last turn did to files"),
    "/redo": SlashCommand(functools.partial(_undo, is_redo=True), "", "take back the last /undo"),
    "/diff": SlashCommand(_diff, "", "show what is not committed", during_a_turn=True),
    "/rewind": SlashCommand(rewind_command, "[N]", "go back to before an earlier prompt"),
    "/plan": SlashCommand(_plan, "[TASK]", "only read, and end with a plan to accept"),
    "/status": SlashCommand(_status, "", "the model, the mode and more", during_a_turn=True),
    "/effort": SlashCommand(effort_command, "[LEVEL]", "show or change how much the model reasons"),
    "/new": SlashCommand(new_command, "", "start a new conversation"),
    "/clear": SlashCommand(
        functools.partial(new_command, clears_screen=True), "", "the same, on an empty screen"
    ),
    "/resume": SlashCommand(resume_command, "[ID]", "go on with another conversation"),
    "/copy": SlashCommand(copy_command, "", "copy the last answer"),
    "/mcp": SlashCommand(_mcp, "", "list the MCP servers, and their tools", during_a_turn=True),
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


def is_slash_command(text: str, coder: Coder) -> bool:
    """Say whether the text is meant as a command. A prompt may also start with a path."""
    word, *_ = re.split(r"\s", text, maxsplit=1)
    if word in (*SLASH_COMMANDS, *ALIASES, *coder.prompts):
        return True
    is_misspelt = word.startswith("/") and did_you_mean(word, coder.prompts, MISSPELT)
    if is_misspelt or re.fullmatch(COMMAND_WORD, word):
        return not os.path.exists(word)
    return False


def refuse_terminal_command(typed: str, coder: Coder) -> None:
    """Raise ConfigError for a command that needs the terminal, or a prompt's misspelt name.

    Without a terminal, any other line is a prompt: it may start with a route such as /login.
    """
    name, operand = name_and_arguments(typed)
    if name == "/plan" and not operand:
        raise ConfigError("Say what to plan, as in `/plan add a login page`.")
    if name in ("/plan", *coder.prompts) or not is_slash_command(name, coder):
        return
    if name in (*SLASH_COMMANDS, *ALIASES):
        raise ConfigError(f"{name} works only in the terminal of `zsmith code`.")
    if guess := did_you_mean(name, coder.prompts, MISSPELT):
        raise ConfigError(f"There is no command {name}.{guess}")


def run_slash_command(chat: CommandTarget, text: str) -> str:
    """Run a command, and return its reply. Raises ConfigError if it is unknown or must wait."""
    name, operand = name_and_arguments(text)
    commands = commands_of(chat)
    command = commands.get(ALIASES.get(name, name))
    if not command:
        guess = did_you_mean(name, commands)
        raise ConfigError(f"There is no command {name}.{guess} /help lists them.")
    if chat.is_busy and not command.during_a_turn:
        raise ConfigError(f"{name} must wait for the turn to end. Ctrl-C stops it.")
    return command.run(chat, operand.strip())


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

    paths = []
    for path in glob.glob(glob.escape(start) + "*"):
        ending = "/" if os.path.isdir(path) else " "
        paths.append(path + ending)
    return paths
