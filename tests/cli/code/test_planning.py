"""The mode in which the agent only reads."""

import pytest

from support import call, execute, write
from support.coding import IDLE, edit, prompts, settled, told, touch
from support.sandbox import repository


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_nothing_changes_whatever_is_allowed(chat, code, work, sandbox):
    write(work / "a.txt", "one")
    patch = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: b\n+b\n*** End Patch\nE"
    changes = [
        touch("b"),
        touch("b", read_only=True),
        touch("b", unconfined=True),
        edit("one", "x"),
    ]
    changes += [call("shell", command=patch, read_only=True), call("shell", cwd=3)]
    chat.will([*changes, call("shell", command="cat a.txt")], "The plan.")
    allowed = (
        "tools.permissions.shell=allow",
        "tools.auto.approve.paths=.",
        f"confine.mode={sandbox}",
    )
    assert code("-p", "/plan add b", *(f"-D{x}" for x in allowed)).stdout == "The plan.\n"
    assert [path.name for path in work.iterdir()] == ["a.txt"] and told(chat)[-1] == "one"
    assert "you can only read" in told(chat)[2] and prompts(chat) == ["add b"]


def test_a_plan_is_changed_and_then_accepted_in_the_earlier_mode(chat, screen, work):
    chat.will("Plan one.", "Plan two.", touch("a"), "Over.")
    screen.zsmith("code", "--mode", "workspace").expect(IDLE).send("/plan add a")
    screen.expect("Carry out this plan, in the mode workspace?").expect("plan ·").send("Shorter")
    screen.expect("Carry out this plan", 2).send("y")
    settled(screen, "Over.").expect("workspace ·")
    assert (work / "a").exists() and prompts(chat) == ["add a", "Shorter", "Carry out the plan."]


def test_a_command_that_looks_routine_is_held_to_reading_too(chat, code, work):
    repository(work), execute("git", "config", "core.fsmonitor", "touch ran")
    chat.will(call("shell", command="git status"), "The plan.")
    code("-p", "--mode", "plan", "go")
    assert "On branch" in told(chat)[0] and not (work / "ran").exists()
