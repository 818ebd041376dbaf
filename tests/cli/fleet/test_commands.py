import concurrent.futures
import json
import os
import sys
import threading
import time

import pytest

import zsmith
from support import PYZ, call, command, engines, eventually, execute, write
from support.coding import without_news
from support.server import Response
from support.tmux import Tmux
from zsmith_cli.fleet.loops import loop_in


def test_a_coding_session_from_start_to_removal(fleet, work, home):
    fleet.scripts["make"] = [call("shell", command="touch made"), call("shell", command="touch no")]
    name = fleet("new", "make")
    eventually(lambda: "needs approval  code" in fleet("ls"))
    fleet("send", name, "y"), fleet("send", name, "/mode always-approve")
    assert not (work / "made").exists() and fleet("approve", name[:5]) == "Approved."
    fleet.until(name, state="awaiting_input", approval=None, mode="manual")
    assert (work / "made").exists() and "no approval" in fleet("approve", name, ok=False)
    fleet("stop", name), fleet.until(name, state="done"), fleet("send", name, "make")
    eventually(lambda: fleet.sessions()[name]["approval"]), fleet("approve", name, "--deny")
    fleet.logged(name, "[tool_result] Error: The user declined")
    numbers = [json.loads(line)["seq"] for line in fleet("logs", name, "--json").splitlines()]
    assert numbers == list(range(1, len(numbers) + 1)) and "agentd_wait" in str(fleet.service.sent)
    assert not execute("grep", "-r", "sk-made-up", home).stdout
    assert (home / "fleet/socket").stat().st_mode & 0o077 == 0
    fleet("rm", name)
    assert not fleet.sessions() and "No session" in fleet("logs", name, ok=False)
    assert not list((home / "code/sessions").iterdir())


def test_harnesses_and_presets_run_stand_ins(fleet, work, home, monkeypatch):
    for name in ("claude", "mine"):
        write(work / "bin" / name, '#!/bin/sh\nprintf "<%s>" "$@"; read x; exit 3').chmod(0o755)
    write(
        home / "app.properties", "harness.mine.command=mine --flag\nharness.codex.command=no-such"
    )
    monkeypatch.setenv("PATH", f"{work}/bin:{os.defpath}")
    assert [line.split()[1] for line in fleet("harnesses").splitlines()] == [
        *["ready"] * 3,
        "not",
        "ready",
    ]
    first, second = (fleet("new", "--harness", name, "$(a) b") for name in ("claude", "mine"))
    fleet.logged(first, "<--><$(a) b>"), fleet.logged(second, "<--flag><$(a) b>")
    fleet("send", second, "x"), fleet.until(second, state="errored")
    assert "exit code 3" in fleet("ls") and "has ended" in fleet("send", second, "x", ok=False)
    assert "Cannot start no-such" in fleet("new", "--harness", "codex", ok=False)
    assert "Choose from" in fleet("new", "--harness", "x", ok=False) and len(fleet.sessions()) == 2


def test_after_a_kill_all_is_whole_and_missed_ticks_fire_once(fleet, home):
    name, shell = fleet("new", "one"), fleet("new", "--harness", "shell", "nohup sleep 306.5 &")
    fleet.logged(name, "Heard one"), fleet("loop", name, "every", "30s", "tick")
    eventually(lambda: not execute("pgrep", "-f", "^sleep 306.5").returncode)
    fleet.kill()
    path = home / "fleet/sessions" / name / "session.json"
    record = json.loads(path.read_text())
    record["loops"][0]["next"] = time.time() - 3600
    write(path, json.dumps(record)), write(home / "fleet/sessions/broken/session.json", "{")
    fleet.logged(name, "Heard tick"), fleet("send", name, "two"), fleet.logged(name, "Heard two")
    messages = fleet.service.sent["messages"]
    said = [without_news(x["content"]) for x in messages if x["role"] == "user"]
    assert said == ["one", "tick", "two"] and execute("pgrep", "-f", "^sleep 306.5").returncode
    fleet("send", shell, "echo $((6 * 7))"), fleet.logged(shell, "42")
    fleet("loop", "stop", fleet("loop").split()[1])
    assert not fleet("loop") and (home / "fleet/sessions/broken/session.json").read_text() == "{"


def test_a_stale_socket_and_many_starts_leave_one_daemon(fleet):
    fleet("ls"), fleet.kill()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: fleet("ls"), range(4)))) == 1
    eventually(lambda: len(fleet.processes()) == 1)


def test_a_flood_or_a_crash_harms_no_other_and_nothing_outlives_a_shutdown(fleet, home):
    flood = fleet("new", "--harness", "shell", "setsid sleep 307.5 & yes")
    crash, calm = fleet("new", "--harness", "shell", "kill -9 $$"), fleet("new", "hello")
    fleet.until(crash, state="errored"), fleet.logged(calm, "Heard hello")
    log, sizes = home / "fleet/sessions" / flood / "output.log", [0]
    eventually(lambda: (sizes.append(log.stat().st_size), sizes[-1] < max(sizes))[1], 90)
    assert max(sizes) < 9 << 20 and fleet.sessions()[flood]["state"] == "running"
    fleet("shutdown")
    eventually(lambda: not fleet.processes())
    fleet.until(calm, state="awaiting_input")


def test_rm_refuses_unmerged_work(fleet, repository, work):
    name = fleet("new", "--harness", "shell", "--worktree", "echo two >> a.txt; echo new > 'b c'")
    eventually(lambda: "+new" in fleet("diff", name))
    assert "+two" in fleet("diff", name) and (work / "a.txt").read_text() == "one\n"
    assert "unmerged work" in fleet("rm", name, ok=False)
    fleet("send", name, "git add . && git commit -m second"), fleet.logged(name, "2 files changed")
    assert "+two" in fleet("diff", name) and f"agentd/{name}" in fleet("rm", name, ok=False)
    execute("git", "merge", f"agentd/{name}"), fleet("rm", name)
    name = fleet("new", "--harness", "shell", "--worktree", "echo x > x")
    eventually(lambda: fleet("diff", name)), fleet("rm", "--force", name)
    assert "agentd" not in execute("sh", "-c", "git branch; git worktree list").stdout


def test_rm_refuses_to_delete_results_that_git_ignores(fleet, repository, work, home):
    write(work / ".git/info/exclude", "out\n__pycache__\n")
    name = fleet("new", "--harness", "shell", "--worktree")
    result = write(home / "fleet/worktrees" / name / "out/result.csv", "a night's work")
    write(result.parent.parent / "__pycache__/a.pyc", "")
    assert "has kept: out/result.csv. Move them" in fleet("rm", name, ok=False)
    result.unlink()
    fleet("rm", name)


@pytest.mark.parametrize("mode", ["bubblewrap", "landlock"])
def test_a_sandboxed_command_cannot_reach_the_daemon(fleet, home, mode):
    engines.require(not zsmith.mechanism_problem(mode), f"a working {mode}")
    code = f"import os, socket; os.chdir('{home}/fleet'); socket.socket(1).connect('socket')"
    assert fleet("ls") and execute(sys.executable, "-c", code).returncode == 0
    fleet.scripts["try"] = [call("shell", command=f'{sys.executable} -c "{code}"')]
    options = ["--mode", "always-approve", f"-Dconfine.mode={mode}", "-Dconfine.network=true"]
    name = fleet("new", *options, "try")
    fleet.logged(name, "Heard try")
    assert "Exit code: 1" in fleet("logs", name)


def test_attach_approve_detach_and_the_board(fleet, work):
    fleet.scripts["make"] = [call("shell", command="touch made")]
    fleet.scripts["who?"] = [call("agentd_list_sessions"), lambda told: f"Found {told[0][:17]}"]
    name = fleet("new", "make")
    with Tmux() as screen:
        screen.zsmith("fleet").expect("needs approval").send("who?").expect(
            f'Found [{{"id": "{name}'
        )
        screen.keys("C-d").expect("--resume").send("clear").zsmith("fleet", "attach", name)
        screen.expect("> make").expect("$ touch made").expect("Allow?").send("y").expect(
            "Heard make"
        )
        assert screen.screen().rpartition("detaches")[2].count("$ touch made") == 1
        screen.send("/loop 5m for 1h again").expect("every 300 s").keys("C-]").expect(
            "in the background"
        )
        screen.send("echo $((6 * 7))").expect("42")
    assert (work / "made").exists() and "every 300 s" in fleet("loop", name)
    fleet("send", name, "more"), fleet.logged(name, "Heard more")


def test_loop_words():
    assert loop_in("every 2h for 1d Look") == {"prompt": "Look", "interval": 7200, "lasting": 86400}
    assert loop_in("every test must pass")["prompt"] == "every test must pass"
    for words in (
        "5s Look",
        "2d Look",
        "5m",
        "5min Look",
        "every 5 minutes Look",
        "5M Look",
        "1h30m Look",
        "1.5h Look",
        "5m for 2hours Look",
    ):
        pytest.raises(zsmith.ConfigError, loop_in, words)


@pytest.mark.parametrize("ending", ["shutdown", "crash"])
def test_a_queued_prompt_outlives_the_daemon(fleet, ending):
    fleet.scripts["make"] = [call("shell", command="touch made")]
    name = fleet("new", "make")
    eventually(lambda: fleet.sessions()[name]["approval"])
    fleet("send", name, "second job")
    fleet("shutdown") if ending == "shutdown" else fleet.kill()
    fleet.logged(name, "Heard"), fleet.until(name, state="awaiting_input")
    fleet("shutdown"), fleet.until(name, state="awaiting_input")
    said = fleet("logs", name, "--json")
    assert said.count('"second job"') == said.count("ended during this turn") == 1


def test_the_board_does_not_undo_a_shutdown(fleet, home):
    with Tmux() as screen:
        screen.zsmith("fleet").expect("No sessions yet")
        fleet("shutdown"), screen.expect("The daemon has ended")
        assert not (home / "fleet/socket").exists()


def test_what_cannot_work_is_refused(fleet):
    name = fleet("new", "--harness", "shell", "exit")
    fleet.until(name, state="done")
    assert "quote" in fleet("send", name, "rm", "--force", "x", ok=False)
    assert "no loop would fire" in fleet("loop", name, "5m", "look", ok=False)
    for arguments in (("diff", name), ("new", "--worktree")):
        assert "repository with a commit" in fleet(*arguments, ok=False)


def test_the_bare_pyz_starts_its_daemon_and_sessions(fleet):
    fleet.logged(execute(sys.executable, PYZ, "fleet", "new", "hi").stdout.strip(), "Heard hi")


def test_the_list_says_why_a_turn_failed_and_a_queued_prompt_goes_on(fleet):
    answer, may_fail = fleet.service.answer, threading.Event()
    failure = Response({"error": {"message": "Bad key"}}, 401)
    fleet.service.answer = lambda _: may_fail.wait(30) and failure
    name = fleet("new")
    fleet("send", name, "one"), eventually(lambda: fleet.service.requests)
    fleet("send", name, "two"), may_fail.set(), fleet.logged(name, "Bad key", times=2)
    eventually(lambda: "one: " in fleet("ls") and "Bad key" in fleet("ls"))
    eventually(lambda: "turn failed" in fleet("ls"))
    assert without_news(fleet.service.sent["messages"][-1]["content"]) == "two"
    fleet.service.answer = answer
    fleet("send", name, "three"), fleet.logged(name, "Heard three")
    assert "Bad key" not in fleet("ls")


def test_a_reset_lasts_when_the_session_is_taken_up_again(fleet):
    name = fleet("new", "one")
    fleet.logged(name, "Heard one")
    with Tmux() as screen:
        screen.zsmith("fleet", "attach", name).expect("detaches").send("/reset")
        screen.expect("new conversation").send("two").expect("Heard two")
    fleet("stop", name), fleet("send", name, "three"), fleet.logged(name, "Heard three")
    said = [without_news(message["content"]) for message in fleet.service.sent["messages"][1:]]
    assert said == ["two", "Heard two", "three"]


def test_a_session_that_starts_during_a_shutdown_starts_no_daemon(fleet):
    done = command("fleet", "ls", env={"ZSMITH_FLEET_SESSION": "0a1b"}, start_new_session=True)
    assert "daemon has ended" in done.stderr and not fleet.processes()


def test_merge_and_what_the_list_says_of_a_worktree(fleet, repository, work):
    write(work / "mine.txt", "not committed")
    fleet.scripts["go"] = [call("shell", command="echo two >> a.txt; echo b > b.txt")]
    started = command("fleet", "new", "--worktree", "--mode", "always-approve", "go")
    assert "uncommitted changes to 1 file" in started.stderr
    name, rival = started.stdout.strip(), fleet("new", "--harness", "shell", "--worktree")
    fleet("send", rival, "echo other >> a.txt"), fleet.logged(name, "Heard go")
    fleet.until(name, state="awaiting_input"), eventually(lambda: fleet("diff", rival))
    assert f"agentd/{name}  2 files" in fleet("ls")
    assert "b.txt" in fleet("merge", name) and (work / "a.txt").read_text() == "one\ntwo\n"
    fleet("rm", name), fleet("stop", rival)
    assert "conflicts in a.txt. Nothing was merged" in fleet("merge", rival, ok=False)
    assert execute("git", "status", "-s").stdout == "?? mine.txt\n"


def test_approving_on_the_board(fleet, work):
    fleet.scripts["make"] = [call("shell", command="touch made")]
    name = fleet("new", "make")
    with Tmux() as screen:
        screen.zsmith("fleet").expect("needs approval").send("/approve").expect("Allow?")
        screen.expect("\n$ touch made").send("y"), fleet.logged(name, "Heard make")
    assert (work / "made").exists()


def test_each_action_has_its_own_help():
    page = command("fleet", "new", "--help").stdout
    assert "zsmith fleet new [options] [PROMPT]" in page and "--worktree" in page
    assert "--force" not in page and "shutdown" not in page


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("git init -q app; touch app/x", "a repository of its own"),
        ("echo theirs > local.cfg", "replace your own local.cfg"),
        (
            "echo 2 > a.txt; git stash -q; echo 3 > a.txt; git commit -qam x; git stash pop",
            "conflicts",
        ),
    ],
)
def test_a_merge_that_would_lose_something_is_refused(fleet, repository, work, line, said):
    execute("git", "config", "status.showUntrackedFiles", "no")
    write(work / ".gitignore", "local.cfg"), write(work / "local.cfg", "mine")
    name = fleet("new", "--harness", "shell", "--worktree", f"{line}; echo $((40 + 2))done")
    fleet.logged(name, "42done"), fleet("stop", name)
    assert "unmerged work" in fleet("rm", name, ok=False) and said in fleet("merge", name, ok=False)
    assert (work / "local.cfg").read_text() == "mine" and (work / "a.txt").read_text() == "one\n"


def test_a_file_that_only_the_user_has_stopped_tracking_hinders_no_merge(fleet, repository, work):
    name = fleet("new", "--harness", "shell", "--worktree", "touch new; echo $((40 + 2))done")
    fleet.logged(name, "42done"), fleet("stop", name)
    execute("sh", "-c", "echo a.txt >.gitignore; git rm --cached a.txt; git add .; git commit -m x")
    fleet("merge", name)
    assert (work / "new").exists() and (work / "a.txt").read_text() == "one\n"
