"""Real commands under each Linux mechanism."""

import os
import re
import shutil
import socket
import sys
import time

import pytest

import zsmith
from support import User, call, eventually, execute, results, scripted, write
from support.sandbox import GIT, repository, shell
from zsmith import Config, ConfigError

PYTHON = sys.executable
CONNECT = "import socket; socket.socket({}).connect({!r}); print('connected')"


def run_python(work, code, **options):
    return shell(f"{sys.executable} {write(work / 'probe.py', code)}", **options)


def test_writing_stays_in_the_tree_and_a_private_folder(mechanism, work, tmp_path):
    victim = write(tmp_path / "victim", "whole")
    (work / "link").symlink_to(victim)
    for line in ("echo x > ../new", "echo x > link", "rm ../victim", "truncate -s0 ../victim"):
        assert "Exit code" in (result := shell(line))
        assert "set unconfined" in result or "confine.writable" in result
    assert "Exit code" in shell("ln ../victim hard && echo x > hard")
    assert victim.read_text() == "whole" and not (tmp_path / "new").exists()
    scratch = shell("mkdir d && touch d/a $TMPDIR/b && mv d/a . && : > /dev/null && echo $TMPDIR")
    assert (work / "a").exists() and scratch.startswith("/") and not os.path.exists(scratch)


def test_locks_and_sockets_have_a_private_folder(mechanism, work, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/user/1000")
    assert shell("touch $XDG_RUNTIME_DIR/lock && cd $TMPDIR && ls lock") == "lock"


def test_there_is_no_network_unless_it_is_switched_on(mechanism, work, server):
    code = CONNECT.format("", ("127.0.0.1", int(server.url.rsplit(":", 1)[1])))
    on = {"confine_network": True}
    assert "Error" in run_python(work, code)
    assert run_python(work, code, settings=on) == "connected"
    assert "Error" in run_python(work, code, settings=on, read_only=True)


@pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)
@pytest.mark.parametrize("with_its_folder", [False, True])
def test_a_socket_that_goes_as_a_command_starts_does_not_fail_it(
    mechanism, tmp_path, work, monkeypatch, with_its_folder
):
    (folder := tmp_path / "service").mkdir()
    start = zsmith.Launch.start

    def start_too_late(launch, *streams):
        (folder / "s").unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True) if with_its_folder else None
        return start(launch, *streams)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "s"))
        monkeypatch.setattr(zsmith.Launch, "start", start_too_late)
        assert shell("echo once >> log; cat log") == "once"


def test_a_socket_on_a_path_is_out_of_reach(mechanism, work, tmp_path):
    path = str(tmp_path / "s")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path), listener.listen()
        code = CONNECT.format("socket.AF_UNIX", path)
        assert execute(sys.executable, "-c", code).stdout == "connected\n"
        assert "Error" in run_python(work, code, settings={"confine_network": True})
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("../relative"), listener.listen()
        assert "Error" in run_python(work, CONNECT.format("socket.AF_UNIX", "../relative"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(path + "2")
        pair = "import socket; socket.socketpair(type=socket.SOCK_DGRAM)[0]"
        assert "Error" in run_python(work, f"{pair}.sendto(b'x', {path + '2'!r})")


def test_no_key_can_be_read(mechanism, work, home, monkeypatch):
    write(home.parent / ".ssh/id_ed25519", "made-up-key")
    write(home.parent / ".netrc", "made-up-key")
    write(home.parent / "mine/x", "made-up-key")
    write(home / "app.properties", "openai.api.key=made-up-key\nconfine.hidden=~/mine")
    write(work / "notes", "plain"), write(home / "skills/a/run.sh", "skill")
    (work / "key").symlink_to(home.parent / ".ssh/id_ed25519")
    (work / ".mcp.json").symlink_to(home.parent / ".ssh/id_ed25519")
    for name in ("OPENAI_API_KEY", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "made-up-key")
    files = "~/.ssh/* ~/.netrc ~/mine/x ~/.zsmith/app.properties key .mcp.json"
    result = shell(f"env; cat {files} notes ~/.zsmith/skills/a/run.sh")
    assert "made-up-key" not in result and "plainskill" in result
    assert "PATH=" not in shell(f"cat /proc/{os.getpid()}/environ")


def test_git_and_pytest_work(mechanism, work):
    repository(work)
    write(work / "new", "")
    assert shell("git status --short", read_only=True) == "?? new"
    assert "1 passed" in shell(f"{sys.executable} -m pytest -q")
    write(work / "svc/app.properties", "a=1")
    assert "Exit code" not in shell(f"git checkout -qb topic && git add . && {GIT} commit -m x")
    assert "Exit code" not in shell("git checkout -") and not (work / "svc").exists()
    code = "import asyncio, os, multiprocessing as m; asyncio.run(asyncio.sleep(0)); m.Lock()"
    assert run_python(work, code + "; print('fine')") == "fine"


def test_a_commit_works_in_a_linked_worktree_and_in_a_subfolder(mechanism, work, tmp_path):
    repository(work)
    execute("git", "worktree", "add", tmp_path / "linked")
    (work / "part").mkdir()
    for root in (tmp_path / "linked", work / "part"):
        assert shell(f"touch a && git add a && {GIT} commit -qm a && echo ok", root=root) == "ok"
    assert "Exit code" in shell(f"touch {work}/b", root=tmp_path / "linked")


def test_a_git_file_cannot_name_any_folder_as_writable(mechanism, work, tmp_path):
    repository(tmp_path / "other")
    write(work / ".git", f"gitdir: {tmp_path}/other/.git")
    assert "Exit code" in shell("touch ../other/.git/x")


def test_read_only_is_enforced_and_needs_no_approval(mechanism, work):
    lie = call("shell", command="touch x", read_only=True)
    agent, model = scripted([lie, call("shell", command="ls /", read_only="true")], "done")
    agent.with_coding_tools().with_user(User()).chat("go")
    first, second = (result["content"] for result in results(model))
    assert "allows no writing" in first and "usr" in second and not (work / "x").exists()


def test_leaving_takes_an_approval_each_time_whatever_is_allowed(mechanism, tmp_path, home):
    user = User("no", None, "always")
    assert "declined" in shell("touch ../x", user, unconfined=True, read_only=True)
    assert "confine.writable" in shell("touch ../x", user, unconfined="true")
    assert not (tmp_path / "x").exists()
    shell("touch ../x", user, unconfined=True)
    assert (tmp_path / "x").exists() and all(request.explicit for request in user.seen)
    assert not list(home.rglob("app.properties"))


def test_more_can_be_made_writable_but_never_the_home_as_a_tree(mechanism, home, tmp_path, capsys):
    (tmp_path / "cache").mkdir()
    assert shell("touch ../cache/x && echo ok", settings={"confine_writable": "../cache"}) == "ok"
    assert "Exit code" in shell("echo evil > .bashrc", root=home.parent)
    assert "holds your home folder" in capsys.readouterr().err


def test_a_job_in_the_background_ends_with_its_command(mechanism):
    assert shell("sleep 300.123 & echo up") == "up"
    eventually(lambda: execute("pgrep", "-f", "^sleep 300.123").returncode)


def test_an_interactive_command_is_confined_and_outlives_its_call(mechanism, tmp_path):
    agent, model = scripted(
        call("shell", command="sh", interactive=True),
        call("write_stdin", session_id="proc-1", data="touch ../x; echo $((6 * 7))\n"),
        "done",
        tools_permissions_default="allow",
    )
    with agent.with_coding_tools():
        agent.chat("go")
    assert "42" in results(model)[0]["content"] and not (tmp_path / "x").exists()


def test_ctrl_c_on_its_terminal_is_for_the_command(mechanism):
    agent, model = scripted(
        call("shell", command=f"{sys.executable} -qS", interactive=True, timeout_secs=20),
        call("write_stdin", session_id="1", data="import time; print(1); time.sleep(300)\n"),
        call("write_stdin", session_id="1", data="\x03"),
        "done",
        tools_permissions_default="allow",
    )
    with agent.with_coding_tools():
        agent.chat("go")
    assert "KeyboardInterrupt\n>>>\n[proc-1 is running" in results(model)[0]["content"]


def test_git_init_raises_no_alarm_and_gits_variables_stay(mechanism, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "user.name", "VALUE_0": "test"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    assert shell("git init -qb main && git config user.name") == "test"


def test_no_other_terminal_can_be_written_and_a_file_in_the_tree_can_be_hidden(mechanism, work):
    ours, theirs = os.openpty()
    assert "Exit code" in shell(f"echo x > {os.ttyname(theirs)}")
    os.close(ours), os.close(theirs), write(work / ".env", "made-up")
    result = shell("cat .env; touch new", settings={"confine_hidden": ".env"})
    assert "made-up" not in result
    assert "cannot hide" in result if mechanism == "landlock" else (work / "new").exists()


def test_without_a_sandbox_read_only_asks(monkeypatch, work, capsys):
    monkeypatch.setattr(zsmith, "mechanism_problem", lambda _: "it fails here")
    lie, user = call("shell", command="touch x", read_only=True), User("no", "yes")
    scripted(lie, lie, "done")[0].with_coding_tools().with_user(user).chat("go")
    assert len(user.seen) == 2 and "No sandbox works here" in capsys.readouterr().err
    with pytest.raises(ConfigError, match="landlock, but it fails here"):
        zsmith.sandbox_mechanism(Config(given={"confine.mode": "landlock"}))


def test_an_untrusted_folder_cannot_widen_the_sandbox(work):
    keys = ["confine.mode", "confine.network", "confine.writable", "tools.auto.approve.paths"]
    write(work / "app.properties", "".join(f"{key}=off\n" for key in keys))
    assert Config().skipped_keys == keys


def test_the_macos_profile():
    def made(on_terminal=False, **options):
        policy = zsmith.Policy({'/a/.git/")(x': "hide", "/a": "write"}, **options)
        launch = zsmith.Launch(["ls"], {}, on_terminal=on_terminal)
        *options, _, profile, _, _ = zsmith.under_seatbelt(launch, policy).command
        return options[2::2], re.sub(";.*", "", profile)

    parameters, profile = made()
    assert (
        parameters == ["P0=/a", 'P1=/a/.git/")(x', "P2=/a", "P3=/a/.git"] and "/a/" not in profile
    )
    assert profile.split("\n")[-3:] == [
        '(deny file-read-data file-write* (subpath (param "P1")))',
        '(deny file-write-unlink (literal (param "P2")))',
        '(deny file-write-unlink (literal (param "P3")))',
    ]
    _, widest = made(on_terminal=True, network=True, display=True)
    assert profile.startswith("(version 1)\n(deny default)") and widest.count("(") == widest.count(
        ")"
    )
    assert "network" not in profile and "trustd" in widest and "trustd" not in profile
    assert widest.count("ttys") == profile.count("ttys") + 1


@pytest.mark.parametrize(
    ("loosened", "problem"),
    [
        (lambda places: dict.fromkeys(places, "write"), "write where it must not"),
        (lambda places: {k: v for k, v in places.items() if v != "hide"}, "read what is hidden"),
        (lambda places: {k: v for k, v in places.items() if v != "write"}, "it fails here"),
    ],
)
def test_a_sandbox_that_fails_its_probe_is_not_believed(mechanism, monkeypatch, loosened, problem):
    system, confine = zsmith.SANDBOX_MECHANISMS[mechanism]
    faulty = system, lambda launch, policy: confine(launch, zsmith.Policy(loosened(policy.places)))
    monkeypatch.setitem(zsmith.SANDBOX_MECHANISMS, mechanism, faulty)
    assert problem in zsmith.mechanism_problem.__wrapped__(mechanism)


@pytest.mark.parametrize(
    "change",
    [
        "chmod 777 {}",
        "touch -t 200101010000 {}",
        "chgrp 1 {}",
        "ln -sf {} $TMPDIR/link && chmod 777 $TMPDIR/link",
        PYTHON + " -c \"import os; os.fchmod(os.open('{}', os.O_RDONLY), 0o777)\"",
        PYTHON + " -c \"import os; os.setxattr('{}', 'user.a', b'b')\"",
    ],
)
def test_a_mode_or_a_time_changes_only_where_a_command_may_write(mechanism, work, home, change):
    files = {write(work / "a", ""): True, write(home.parent / ".ssh/id", ""): False}
    for path, is_read_only in files.items():
        before = path.stat().st_ctime_ns
        assert "Exit code" in shell(change.format(path), read_only=is_read_only)
        assert path.stat().st_ctime_ns == before


def test_modes_and_times_in_the_tree_can_be_changed(mechanism, work):
    line = """mkdir d && cd d && touch a && chmod 750 a && touch -t 200101010000 a && ln -s a link
    touch -h -t 200201010000 link && cp -a a b && tar cf t a && mkdir x && tar xpf t -C x
    chmod 600 absent"""
    assert shell(line).startswith("chmod: cannot access 'absent': No such file")
    for name, year in {"a": 2001, "b": 2001, "x/a": 2001, "link": 2002}.items():
        path = work / "d" / name
        assert (path.stat().st_mode & 0o777, time.localtime(path.lstat().st_mtime).tm_year) == (
            0o750,
            year,
        )


@pytest.mark.parametrize("mechanism", ["landlock"], indirect=True)
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the older calls are only x86's")
def test_each_system_call_for_attributes_works_in_the_tree_alone(mechanism, work, home):
    code = """import ctypes, os, struct, sys
call = ctypes.CDLL(None).syscall
path, times = sys.argv[1].encode(), struct.pack("4q", 5, 0, 7, 0)
calls = [(90, path, 0o640), (268, -100, path, 0o640), (452, -100, path, 0o640, 0)]
calls += [(92, path, -1, -1), (94, path, -1, -1), (260, -100, path, -1, -1, 0)]
calls += [(132, path, times), (235, path, times), (261, -100, path, times)]
print({call(*each) for each in [*calls, (280, -100, path, times, 0)]})"""
    line = f"{PYTHON} {write(work / 'probe.py', code)} "
    assert shell(line + str(write(work / "a", ""))) == "{0}"
    assert ((work / "a").stat().st_mode & 0o777, (work / "a").stat().st_mtime) == (0o640, 7)
    assert shell(line + str(write(home.parent / ".pyenv/a", ""))) == "{-1}"


def test_the_macos_profile_stops_changes_through_fcntl_and_lets_openmp_start():
    profile = zsmith.under_seatbelt(zsmith.Launch(["ls"], {}), zsmith.Policy({})).command[2]
    assert "(deny system-fcntl (fcntl-command 80 110))" in profile
    assert re.search(r"\(allow ipc-posix-shm[^()]*\([^()]*__KMP_REGISTERED_LIB_", profile)
