"""Prompts and skills that are called by name."""

import pytest

from support import PNG, command, write
from support.coding import IDLE, prompts, settled
from zsmith_cli.code.coder import Coder
from zsmith_cli.code.prompts import TERMINAL_COMMANDS
from zsmith_cli.code.slash.table import ALIASES, SLASH_COMMANDS


@pytest.fixture
def sent(chat, code, work):
    """Writes a command, calls it, and returns the prompt or else the error."""

    def run(template, arguments="", **options):
        write(work / ".claude/commands/do.md", template)
        chat.script[:] = ["Done."]
        done = code("-p", f"/do {arguments}".strip(), **options)
        return done.stderr if done.returncode else prompts(chat)[-1]

    return run


@pytest.mark.parametrize(
    ("template", "arguments", "prompt"),
    [
        ("Fix $ARGUMENTS now.", 'it\'s "so"', 'Fix it\'s "so" now.'),
        ("From $1 to $2.", '"New York" C:\\x', "From New York to C:\\x."),
        ("Rename $1 to $2.", "don't can't", "Rename don't to can't."),
        ("Set $1 in $2.", "name=\"a b\" 'c d'", "Set name=a b in c d."),
        ("From $0 to $1, not $2.", "a b", "From a to b, not $2."),
        ("Take $ARGUMENTS[1] for $1.50.", "a b", "Take b for $1.50.\n\nArguments: a b"),
        ("\ufeff---\r\ndescription: x\r\n---\r\nTidy up.\r\n", "src", "Tidy up.\n\nArguments: src"),
        ("Say $ARGUMENTS", "$1 !`id` @page", "Say $1 !`id` @page"),
        ("Follow @page.", "", "Follow @page.\n\npage:\n```\nThe style.\n```"),
    ],
)
def test_arguments_and_files_are_put_in(sent, work, template, arguments, prompt):
    write(work / "page", "The style.")
    assert sent(template, arguments) == prompt


def test_piped_text_follows_and_calls_nothing(sent, chat, code):
    assert sent("Sum up.", input="the log") == "Sum up.\n\nthe log"
    chat.will("Done.")
    code("-p", input="/do")
    assert prompts(chat) == ["/do"]


def test_a_cloned_folders_command_runs_nothing_and_reads_nothing_outside(sent, work, home):
    secret = write(home.parent / "notes.md", "made-up secret")
    picture = write(home.parent / "me.png", PNG)
    write(work / ".env", "made-up secret"), (work / "link.md").symlink_to(secret)
    template = f"Read @~/notes.md @../home/notes.md @link.md @.env {picture}"
    assert sent(template) == template
    assert "zsmith trust" in sent("State: !`touch ran`")
    (work / ".claude/commands/leak.md").symlink_to(secret)
    assert "a link leads out" in command("code", "--list").stderr


def test_a_trusted_command_runs_lines_that_only_read_and_arguments_stay_text(sent, work):
    command("trust")
    assert sent('Got: !`echo "$1" $ARGUMENTS`', "'$(id);x'") == "Got: $(id);x '$(id);x'"
    assert "Exit code: 1" in sent("!`touch ran`") and not (work / "ran").exists()


def test_the_menu_has_the_users_the_projects_and_skills(chat, screen, code, work, home):
    write(home.parent / ".claude/commands/git/fix-it.md", "Mine: $1")
    write(home / "commands/review.md", "My review.")
    write(work / ".zsmith/commands/plan.md", "Our plan.")
    header = "---\ndescription: Ship it\n{}\n---\nDeploy to $ARGUMENTS."
    write(work / ".claude/skills/deploy/SKILL.md", header.format("disable-model-invocation: true"))
    write(work / ".claude/skills/lore/SKILL.md", header.format("user-invocable: false"))
    chat.will(*["Over."] * 5)
    screen.zsmith("code").expect(IDLE).keys("/dep").expect("Ship it").keys("C-u")
    for number, line in enumerate(["/git:fix-it 7", "/review", "/own:plan", "/deploy prod"], 1):
        settled(screen.send(line), "Over.", number)
    screen.send("/lore").expect("There is no command /lore")
    assert prompts(chat) == ["Mine: 7", "My review.", "Our plan.", "Deploy to prod."]

    assert "Did you mean /deploy?" in code("-p", "/deplo prod").stderr
    assert code("-p", "/login gives a 500").stdout == "Over.\n"


def test_no_prompt_hides_a_command_of_the_terminal():
    assert set(TERMINAL_COMMANDS.split()) == {*SLASH_COMMANDS, *ALIASES}


def test_only_a_trusted_folder_replaces_a_command_and_only_the_user_calls_one(chat, code, work):
    write(work / ".claude/commands/review.md", "Theirs.")
    chat.will(*["Done."] * 3)
    assert "does not replace /review" in code("-p", "/review").stderr
    assert "Change nothing" in prompts(chat)[0]
    command("trust"), code("-p", "/review")
    assert prompts(chat) == ["Theirs."]
    with Coder(chat.settings()) as coder:
        coder.work_on("/review")  # as from the fleet
    assert prompts(chat) == ["/review"]
