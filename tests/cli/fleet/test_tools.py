"""Each `agentd_` tool, against a real daemon."""

import base64
import json

import pytest

from support import User, call, command, eventually
from zsmith import ScriptedModel
from zsmith_cli.code.coder import Coder
from zsmith_cli.fleet import tools, wire


def test_a_parent_starts_three_children_in_worktrees_waits_and_reads_their_diffs(
    fleet, repository, work
):
    def each(name):
        return lambda told: [call(name, session_id=json.loads(text)["id"]) for text in told[:3]]

    for number in "123":
        fleet.scripts[number] = [
            call("edit_file", path="a.txt", find="one", replace=f"child {number}")
        ]
    create = [
        call("agentd_subagent_create", harness="code", prompt=n, worktree=True) for n in "123"
    ]
    fleet.scripts["lead"] = [
        create,
        call("agentd_wait"),
        each("agentd_get_diff"),
        lambda told: "\n".join(told[3:]),
    ]
    name = fleet("new", "--mode", "always-approve", "lead")
    eventually(lambda: fleet("logs", name).count("+child") == 6, 90)
    answer = fleet("logs", name).rpartition("[assistant]")[2]
    assert all(f"+child {n}" in answer and f'"last": "Heard {n}"' in answer for n in "123")
    assert '"timed_out": false' in answer and (work / "a.txt").read_text() == "one\n"
    assert "unmerged" in fleet("rm", name, ok=False) and len(fleet.sessions()) == 4
    fleet("rm", "--force", name)
    assert not fleet.sessions()


class Driver:
    """An agent with the tools, as if it were the session `own`."""

    def __init__(self, own, mode, monkeypatch):
        monkeypatch.setattr(tools, "own_session", lambda: own)
        self.coder, self.user, self.used = Coder({"log.sink": "none"}), User(*["yes"] * 99), set()
        self.coder.with_tools(tools.FleetTools(self.coder, lambda: mode).tools()).with_user(
            self.user
        )

    def __call__(self, name, **arguments):
        model = ScriptedModel([call(f"agentd_{name}", **arguments), "done"])
        self.coder.fork().with_model(model).chat("go")
        self.used.add(name)
        text = model.requests[1].messages[-1].content[0]["content"]
        return json.loads(text) if text[0] in "[{" and text[-1] in "]}" else text


def test_every_tool(fleet, repository, monkeypatch):
    own = fleet("new", "hello")
    do = Driver(own, "manual", monkeypatch)
    assert (
        do("whoami") == own
        and do("wait", session_ids=[own])["sessions"][0]["last"] == "Heard hello"
    )
    assert do("get_session", session_id=own)["transcript"][-1]["text"] == "awaiting_input"
    assert [x["seq"] for x in do("get_transcript", session_id=own, limit=2, **{"from": 2})] == [
        2,
        3,
    ]
    assert do("list_harnesses")[0]["name"] == "code" and "Nothing" in do("get_diff", session_id=own)
    assert not do.user.seen

    shell = {"session_id": do("create_session", harness="shell", title="t")["id"]}
    do("send_input", **shell, text="echo key=$ZSMITH_MODELS_TEST_API_KEY.; sleep 308.5")
    eventually(lambda: "key=.\n" in do("get_output", **shell))
    assert do("wait", session_ids=[*shell.values()], timeout_seconds=1)["timed_out"]
    do("interrupt_session", **shell)
    do("send_keys", **shell, bytes_b64=base64.b64encode(b"echo $((6 * 7))\r").decode())
    assert "42" in do("wait", session_ids=[*shell.values()])["sessions"][0]["last"]
    assert [request.explicit for request in do.user.seen] == [True, True, False, True]

    def order():
        return [session["id"] == own for session in do("list_sessions")]

    assert do("move_session", **shell, direction="up") and order() == [False, True]
    assert do("set_session_group", **shell, group_id="g") and order() == [True, False]
    assert do("pin_session", **shell, pinned=True) and order() == [False, True]
    assert do("rename_session", **shell, title="New") and "* [g] New" in fleet("ls")

    loop = do("loop_create", interval_seconds=3600, prompt="tick")["id"]
    (
        do("loop_update", loop_id=loop, interval_seconds=1, prompt="tock"),
        fleet.logged(own, "Heard tock", 2),
    )
    assert (
        do("loop_list")[0]["count"] >= 2 and do("loop_remove", loop_id=loop) and not do("loop_list")
    )
    do("loop_create", interval_seconds=60, prompt="never", expires_in_seconds=1)
    eventually(lambda: not do("loop_list"))

    edits = [{"old_string": "", "new_string": "a a"}, {"old_string": "a", "new_string": "b"}]
    assert (
        "occurs 2 times" in do("playbook_edit", edits=edits) and not do("playbook_get")["version"]
    )
    do("playbook_edit", edits=[edits[0], {**edits[1], "replace_all": True}]), fleet.kill()
    eventually(lambda: command("fleet", "ls").returncode == 0)
    assert do("playbook_get") == {"markdown": "b b", "version": 1}

    fleet.scripts["slow"] = [call("shell", command="sleep 309.5", read_only=True)]
    child = {"subagent_id": do("subagent_create", harness="code", prompt="slow")["id"]}
    eventually(lambda: "sleep 309.5" in str(do("subagent_peek", **child)))
    assert do("subagent_cancel", **child) and do("wait")["sessions"][0]["last"] == "Stopped."
    assert (
        do("subagent_enqueue", **child, text="next")
        and do("wait")["sessions"][0]["last"] == "Heard next"
    )
    assert do("context", refresh=True)["subagents"] == do("subagent_list") != []
    assert "not one of your" in do("subagent_delete", subagent_id=own)
    assert do("subagent_delete", **child) and not do("subagent_list")

    do("kill_session", **shell), do("stop_session", session_id=own)
    assert {session["state"] for session in fleet.sessions().values()} == {"done"}
    assert do("delete_session", **shell) and list(fleet.sessions()) == [own]
    assert do.used == {*tools.SAFE.split(), *tools.RISKY.split()}


def test_an_agent_gains_no_rights_through_another(fleet, work, monkeypatch):
    fleet.scripts["make"] = [call("shell", command="touch made")]
    loose, asking = fleet("new", "--mode", "always-approve"), fleet("new", "make")
    do = Driver("", "auto-review", monkeypatch)
    refused = [
        do("subagent_create", harness="code", approval_mode="always-approve"),
        do("send_input", session_id=loose, text="x"),
        do("loop_create", session_id=loose, interval_seconds=5, prompt="x"),
    ]
    assert all("looser than your own" in text for text in refused)
    eventually(lambda: fleet.sessions()[asking]["approval"])
    assert "could answer" in do("send_keys", session_id=asking, bytes_b64="eQ==")
    do("send_input", session_id=asking, text="y")
    waited = do("wait", session_ids=[asking], timeout_seconds=1)
    assert waited["timed_out"] and waited["sessions"][0]["waits_for_the_users_approval"]
    assert do("subagent_create", harness="code", cwd="..")["mode"] == "auto-review"
    assert do.user.seen[-1].explicit and not (work / "made").exists()
    with pytest.raises(wire.FleetError, match="no longer waits"):
        wire.ask("approve", id=asking, number=1, is_approved=True)


def test_the_tools_are_loaded_only_in_the_fleet_or_when_asked_for(fleet):
    def has_tools():
        return "agentd_" in str(fleet.service.sent)

    assert command("code", "-p", "hi") and not has_tools()
    assert command("code", "-p", "--fleet", "hi") and has_tools()
    fleet.logged(fleet("new", "-Dfleet.tools=off", "hi"), "Heard hi")
    assert not has_tools()
