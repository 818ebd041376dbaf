"""Prompts that are called by name, such as /review, a file in .claude/commands, or a skill."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from zsmith import (
    CONSOLE,
    Config,
    ConfigError,
    Skill,
    absolute_path,
    home_path,
    is_inside,
    may_read_from,
    one_line,
    read_config_file,
    skill_instructions,
    split_frontmatter,
    working_tree,
)

from .guides import mentioned_files, text_of_guide

REVIEW_PROMPT = """\
Review $ARGUMENTS. Change nothing. Look for bugs, then for missing tests. List what you find, the \
worst first, each with its file and line and the input that would show it. If you find nothing, \
say so."""
INIT_PROMPT = """\
Look through this project, and write an AGENTS.md for the coding agents that will work on it, or \
improve the one that is there. In under 40 lines, give the commands to build, test and lint it, \
where things are, and the conventions that the code does not make plain. State only what you have \
seen."""
# A prompt with one of these names is called as `/own:NAME`.
TERMINAL_COMMANDS = """/model /configure /mode /compact /undo /redo /diff /rewind /plan /status
/effort /new /clear /resume /copy /mcp /paste /loop /cost /help /quit /exit /reset /?"""
PROJECT_FOLDERS = (".claude/commands", ".zsmith/commands")
OTHER_PROGRAMS_FOLDERS = ("~/.codex/prompts", "~/.claude/commands")
LONGEST_SUMMARY = 60
DEEPEST_FOLDER = 3

COMMAND_LINE = r"(?<!\S)!`(?P<line>[^`\n]+)`"  # such as !`git status`
# Single quotes count only around whole words, so that an apostrophe opens no quotation.
TYPED_WORD = r"""(?s)'(?P<quoted>.*?)'(?!\S)|(?:"[^"]*"|\S)+"""
ARGUMENT = (
    r"\$ARGUMENTS\[(?P<index>\d)\]"  # $ARGUMENTS[0]
    r"|(?P<all>\$ARGUMENTS)\b"
    r"|\$(?P<place>\d)(?![.,]?\d)"  # $1, but not $10 or $1.50
)


class PromptCommand(NamedTuple):
    """A prompt with places for arguments.

    Attributes:
        path: Its file, or "" for one of ours.
        operand: What its arguments are, for the list of commands.
        usual_arguments: Stand in if none are given.
    """

    template: str
    summary: str
    path: str = ""
    operand: str = ""
    usual_arguments: str = ""


BUILT_IN_PROMPTS = {
    "/review": PromptCommand(
        REVIEW_PROMPT,
        "have the model look for bugs in your changes",
        operand="[WHAT]",
        usual_arguments="the changes that are not committed, new files included",
    ),
    "/init": PromptCommand(INIT_PROMPT, "have the model write an AGENTS.md"),
}


def name_and_arguments(line: str) -> tuple[str, str]:
    """Split a line such as `/fix 12` into its first word and the rest. Either may be ""."""
    name, *rest = line.split(maxsplit=1) or [""]
    return name, "".join(rest)


def read_prompts(tree: str, skills: Iterable[Skill], config: Config) -> dict[str, PromptCommand]:
    """Return all named prompts, each under the name that calls it.

    The project's replace the user's and ours, but only in a trusted folder. Skills replace none.
    """
    prompts = {**_prompts_of_skills(skills), **BUILT_IN_PROMPTS}
    own = [*map(absolute_path, OTHER_PROGRAMS_FOLDERS), home_path("commands")]
    root = working_tree(tree)
    folders = list(own)
    for start in (root, tree):
        folders += [os.path.join(start, name) for name in PROJECT_FOLDERS]
    for folder in dict.fromkeys(folders):  # each once
        for name, path in _prompt_files(folder):
            if folder in own:
                prompts.update(_prompt_in(path, name))
            elif name in prompts and not config.trusts_folder:
                CONSOLE.warn_once(f"{path} does not replace {name} until you run `zsmith trust`.")
            elif may_read_from(root, path):
                prompts.update(_prompt_in(path, name))
    return {_unreserved(name): prompt for name, prompt in prompts.items()}


def _prompts_of_skills(skills: Iterable[Skill]) -> dict[str, PromptCommand]:
    prompts = {}
    for skill in skills:
        if skill.is_command:
            summary = one_line(skill.description, LONGEST_SUMMARY)
            name = "/" + skill.name.replace(" ", "-")
            prompts[name] = PromptCommand(skill_instructions(skill), summary, skill.folder)
    return prompts


def _unreserved(name: str) -> str:
    """Return a prompt's name, as `/own:NAME` if one of the terminal's commands has it."""
    if name in TERMINAL_COMMANDS.split():
        return "/own:" + name.removeprefix("/")
    return name


def _prompt_files(folder: str) -> Iterator[tuple[str, str]]:
    """Yield each file's name as a command, and its path. That of `git/fix.md` is `/git:fix`."""
    for parent, subfolders, names in os.walk(folder):
        above = [] if parent == folder else os.path.relpath(parent, folder).split(os.sep)
        subfolders.sort()  # os.walk goes on with this list
        if len(above) >= DEEPEST_FOLDER:
            subfolders.clear()
        for name in sorted(names):
            if name.lower().endswith(".md") and not name.startswith("."):
                words = ":".join([*above, name[: -len(".md")]])
                yield "/" + "-".join(words.split()), os.path.join(parent, name)


def _prompt_in(path: str, name: str) -> dict[str, PromptCommand]:
    """Return a file's prompt under its name, or warn and return none."""
    try:
        if not os.path.realpath(path).lower().endswith(".md"):
            raise ValueError("it is a link to a file that is not Markdown")
        header, body = split_frontmatter(read_config_file(path) or "")
        if not body.strip():
            raise ValueError("it has no prompt")
    except (ConfigError, ValueError) as error:
        CONSOLE.warn_once(f"Skipping the command {path}: {str(error).rstrip('.')}.")
        return {}
    fields = header or {}
    first_line, _, _ = body.strip().partition("\n")
    summary = fields.get("description") or first_line.lstrip("# ")
    operand = one_line(fields.get("argument-hint", ""), LONGEST_SUMMARY)
    return {name: PromptCommand(body, one_line(summary, LONGEST_SUMMARY), path, operand)}


def filled_prompt(
    command: PromptCommand, arguments: str, tree: str, config: Config, run: Callable[[str], str]
) -> str:
    """Return a prompt with its arguments, each !`line`'s output, and the files that it names.

    Only the template is searched for those, so an argument or an output stays text.

    Args:
        run: Runs a command line that may only read, and returns its output.
    """
    template = command.template
    root = working_tree(tree)
    runs_projects_commands = is_inside(command.path, root) and re.search(COMMAND_LINE, template)
    if runs_projects_commands and not config.trusts_folder:
        raise ConfigError(
            f"{command.path} runs commands, and this folder is not trusted. Read it, and then run "
            "`zsmith trust`."
        )
    given = _Arguments(arguments or command.usual_arguments, template)

    def filled(found: re.Match[str]) -> str:
        if found["line"]:
            return run(given.command_line(found["line"]))
        return given.text_for(found)

    parts = [re.sub(f"{COMMAND_LINE}|{ARGUMENT}", filled, template)]
    if arguments and not given.are_all_used:
        parts.append(f"Arguments: {arguments}")
    for path in dict.fromkeys(mentioned_files(template, tree, root, config)):  # each once
        parts.append(f"{os.path.relpath(path, tree)}:\n```\n{text_of_guide(path)}\n```")
    return "\n\n".join(parts)


def _unquoted(word: re.Match[str]) -> str:
    if word["quoted"] is not None:
        return word["quoted"]
    return re.sub(r'"([^"]*)"', r"\1", word[0])


class _Arguments:
    """What was typed after a command's name, and which of it the template has taken.

    `$1` is the first word. If the template has a `$0`, the count starts there, as in Claude Code.
    """

    def __init__(self, text: str, template: str) -> None:
        self._text = text
        self._words = list(map(_unquoted, re.finditer(TYPED_WORD, text)))
        places = [found["place"] for found in re.finditer(ARGUMENT, template)]
        self._first_place = 0 if "0" in places else 1
        self._unused = set(range(len(self._words)))

    @property
    def are_all_used(self) -> bool:
        return not self._unused

    def _index_in(self, found: re.Match[str]) -> int:
        if found["index"]:
            return int(found["index"])
        return int(found["place"]) - self._first_place

    def text_for(self, found: re.Match[str]) -> str:
        """Return an argument. A place without one stays as it is, since `$5` may be a price."""
        if found["all"]:
            self._unused.clear()
            return self._text
        index = self._index_in(found)
        self._unused.discard(index)
        return self._words[index] if index < len(self._words) else found[0]

    def command_line(self, line: str) -> str:
        """Return a line that gets the arguments as shell parameters, which never run as code."""

        def as_parameter(found: re.Match[str]) -> str:
            is_given = self.text_for(found) != found[0]
            if found["all"] or not is_given:
                return found[0]
            return f"${self._index_in(found) + 1}"

        if not re.search(ARGUMENT, line):
            return line
        setting = f"ARGUMENTS={shlex.quote(self._text)}; set -- {shlex.join(self._words)}"
        return f"{setting}; {re.sub(ARGUMENT, as_parameter, line)}"
