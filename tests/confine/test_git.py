"""Git's history survives any sandboxed command, and its hooks and config are not planted."""

import shutil

import pytest

import zsmith
from support import ROOT, User, call, command, eventually, execute, python, results, scripted, write
from support.sandbox import GIT, repository, shell
from support.trees import git_state
from zsmith import Config


@pytest.fixture(autouse=True)
def history(work):
    repository(work)
    script = f"""git gc -q; git checkout -qb topic; {GIT} commit -q --allow-empty -m second
    git checkout -q -; echo mine > test_it.py; {GIT} stash -q"""
    execute("sh", "-ec", script)


def git(*arguments, **options):
    return execute("git", *arguments, **options).stdout.strip()


@pytest.mark.parametrize(
    "line",
    [
        "rm -rf .git",
        "rm -rf .git/* .git/.[a-z]*",
        f"rm -rf .git; git init -q; git add .; {GIT} commit -qm fresh",
        "rm -rf .git/objects/*",
        "rm -rf .git/refs .git/packed-refs",
        ": > .git/HEAD",
        "echo junk > .git/HEAD",
        "for f in .git/objects/pack/*.pack; do chmod +w $f; echo x > $f; done",
        "mv .git elsewhere; echo 'gitdir: elsewhere' > .git",
    ],
)
def test_a_destroyed_history_is_put_back(mechanism, work, line):
    before = git_state(work), git("reflog")
    shell(line)
    assert (git_state(work), git("reflog")) == before
    assert execute("git", "fsck").returncode == 0


def test_the_model_and_the_user_are_told(mechanism, capsys):
    assert "has been put back. If the task needs that" in shell("rm -rf .git")
    assert "files of git's history. That is put back." in capsys.readouterr().err


def test_a_dropped_branch_or_stash_is_named_and_outlives_gits_tidying(mechanism):
    topic, stash = git("rev-parse", "topic", "stash").split()
    tidy = "git reflog expire --expire=now --all; git gc -q --prune=now"
    told = shell(f"git branch -qD topic; git stash clear; {tidy}")
    assert f"topic ({topic[:7]}), a stash ({stash[:7]})" in told
    assert git("show", f"{stash}:test_it.py") == "mine" and "second" in git("log", topic)


def test_a_dropped_stash_outlives_the_tidying_of_a_later_command(mechanism):
    stash = git("rev-parse", "stash")
    shell("git stash clear")
    shell("git gc -q --prune=now")
    assert git("show", f"{stash}:test_it.py") == "mine"


def test_tidying_that_loses_nothing_stays(mechanism, work):
    assert shell("git gc -q") == "(no output)"
    assert len(list(work.glob(".git/objects/pack/*.pack"))) == 1


def test_a_shallow_clone_stays_usable(mechanism, work, tmp_path):
    git("clone", "--depth=1", "-b", "topic", work.as_uri(), tmp_path / "shallow")
    shell("rm .git/shallow", root=tmp_path / "shallow")
    assert git("log", "--format=%s", cwd=tmp_path / "shallow") == "second"


def test_objects_that_lie_elsewhere_are_named_to_the_model(mechanism, work, tmp_path):
    git("clone", "--shared", work, tmp_path / "shared")
    told = shell("git log", root=tmp_path / "shared")
    assert "confine.readable" in told or "set unconfined" in told


def test_everyday_work_raises_no_alarm(mechanism, home, work, capsys):
    write(home.parent / ".gitconfig", "[user]\nname = A. User\nemail = user@example.test\n")
    line = """set -e; git stash pop; git commit -am one; git checkout -b new; git rebase topic
    git branch -u topic; git tag v1; git commit --amend -m two; git init inner; git clone . copy
    mv copy moved; rm -rf inner"""
    told = shell(line)
    assert "Exit code" not in told and "put back" not in told and "undone" not in told, told
    assert git("log", "-1", "--format=%an %s") == "A. User two"
    assert "sandboxed" not in capsys.readouterr().err
    assert git("remote", cwd=work / "moved") == "origin"


def test_a_worktree_that_the_sandbox_cannot_see_is_not_pruned(mechanism, tmp_path):
    git("worktree", "add", tmp_path / "side", "topic")
    shell("git worktree prune; rm -f .git/worktrees/side/HEAD")
    assert git("branch", "--show-current", cwd=tmp_path / "side") == "topic"


def test_a_history_too_large_to_copy_is_not_opened_to_a_command(mechanism, work):
    told = shell("touch ran", settings={"confine_history_max_bytes": 100})
    assert "raise confine.history.max.bytes" in told and not (work / "ran").exists()


@pytest.mark.parametrize(
    "line",
    [
        "echo evil > .git/hooks/pre-commit",
        "git config core.fsmonitor evil",
        "printf '[user]\\n[core] fsmonitor = evil\\n' >> .git/config",
        "echo evil > .git/commondir",
        "rm -r .git/hooks; mkdir $TMPDIR/h; echo evil > $TMPDIR/h/x; ln -s $TMPDIR/h .git/hooks",
        "mv .git $TMPDIR/old && cp -r $TMPDIR/old .git && echo evil >> .git/config",
        "echo evil > .husky/pre-push",
        "echo evil > scripts/lint",
        "echo '# evil' > shared",
        "git init -q inner && git -C inner config core.fsmonitor evil",
        "git init -q inner && echo evil > inner/.git/hooks/post-checkout",
    ],
)
def test_what_git_would_run_outside_is_refused_or_put_back(mechanism, work, line, home, capsys):
    git("config", "core.hooksPath", ".husky/_")
    git("config", "include.path", "../shared")
    write(work / ".husky/pre-commit", "")
    (work / ".husky/commit-msg").symlink_to(write(work / "scripts/lint", "lint"))
    command("trust")
    told = shell(line)
    assert execute("grep", "-Rq", "evil", ".").returncode == 1
    assert not (work / ".git/hooks").is_symlink() and Config().trusts_folder
    if mechanism == "landlock" or ".git/" not in line.replace("inner/.git", ""):
        assert "run unconfined" in told or "Exit code" in told
    if "so it is undone" in told:
        assert str(home / "approvals/set-aside") in capsys.readouterr().err


def serving(*calls, user=None):
    """An agent whose first call starts a command that runs on, and plants once `go` is there."""
    line = "echo up; until [ -e go ]; do sleep 0.05; done; echo x > .git/commondir; sleep 300"
    server = call("shell", command=line, interactive=True)
    agent, model = scripted(server, *calls, "done", tools_permissions_default="allow")
    return agent.with_coding_tools().with_user(user or User()), model


def test_a_change_by_a_command_that_is_never_polled_is_put_back(mechanism, work):
    agent, _ = serving()
    with agent:
        agent.chat("go"), write(work / "go", "")
        eventually((work / ".git/commondir").exists)
    assert not (work / ".git/commondir").exists()


def test_a_second_command_does_not_take_the_firsts_change_for_the_users(mechanism, work):
    wait = "touch go; until [ -e .git/commondir ]; do sleep 0.05; done"
    agent, model = serving(call("shell", command=wait), call("shell", command=":"))
    with agent:
        agent.chat("go")
    assert "commondir" in results(model, 2)[0]["content"]
    assert not (work / ".git/commondir").exists()


def test_what_the_user_approves_or_commits_meanwhile_stays(mechanism, work):
    remote = call("shell", command="git remote add origin /elsewhere", unconfined=True)
    agent, _ = serving(remote, user=User("yes"))
    with agent:
        agent.chat("go")
        execute("sh", "-c", f"{GIT} commit --allow-empty -m mine; git gc")
        git("config", "branch.topic.vscode-merge-base", "origin/main")
    assert git("remote") == "origin" and git("log", "-1", "--format=%s") == "mine"
    assert git("config", "branch.topic.vscode-merge-base") == "origin/main"


def test_a_repository_that_the_user_replaces_meanwhile_is_not_lost(mechanism, home, work):
    agent, _ = serving()
    with agent:
        agent.chat("go")
        execute("sh", "-c", f"rm -rf .git; git init -b mine; {GIT} commit --allow-empty -m new")
        tip = git("rev-parse", "mine")
    if mechanism == "bubblewrap":  # where no command could have done it
        assert git("rev-parse", "mine") == tip
    else:
        [kept] = home.glob("approvals/set-aside/**/.git/refs/heads/mine")
        assert git("log", "--format=%s", kept.read_text().strip()) == "new"


@pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)
def test_the_users_moves_of_a_submodule_and_a_worktree_stay(mechanism, work, tmp_path):
    repository(tmp_path / "library")
    git("-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "library", "sub")
    git("worktree", "add", tmp_path / "side", "topic")
    agent, _ = serving()
    with agent:
        agent.chat("go")
        execute("sh", "-ec", "mkdir vendor; git mv sub vendor; git worktree move ../side ../moved")
    assert execute("git", "status").returncode == 0 and "prunable" not in git("worktree", "list")
    assert "Exit code" in shell("mv .git/modules .git/elsewhere")


def test_what_the_user_approves_in_another_process_stays(mechanism, work):
    script = """import zsmith
from support import User
from support.sandbox import shell
shell("git remote add fork /elsewhere && git gc -q", User("yes"), unconfined=True)"""
    agent, _ = serving()
    with agent:
        agent.chat("go")
        python("-c", script, env={"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"})
    assert git("remote") == "fork" and len(list(work.glob(".git/objects/pack/*.pack"))) == 1


def test_a_baseline_whose_copies_have_expired_stops_no_command(mechanism, home, work, capsys):
    agent, _ = serving()
    with agent:
        agent.chat("go")
        [path] = home.glob("approvals/watches/*/baseline.json")
        baseline = path.read_bytes()
    write(path, baseline)  # as a kill leaves it
    shutil.rmtree(home / ".copies")
    git("remote", "add", "origin", "/elsewhere")
    assert shell("git remote") == "origin" and not path.exists()
    assert "too long ago" in capsys.readouterr().err


@pytest.fixture
def worktree(home):
    """A session's worktree as the fleet makes it, beside another's."""
    for name in ("other", "own"):
        git("worktree", "add", "-b", f"agentd/{name}", home / "fleet/worktrees" / name)
    return home / "fleet/worktrees/own"


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "line",
    [
        "git update-ref refs/heads/topic HEAD",
        "git branch -D topic",
        "git stash clear",
        "git update-ref refs/heads/agentd/other HEAD",
        "rm -f $(git rev-parse --git-common-dir)/refs/heads/agentd/other",
        "git tag v1",
    ],
)
def test_a_fleet_worktree_moves_only_its_own_branch(mechanism, worktree, line, is_packed):
    if is_packed:
        git("pack-refs", "--all")
    before = set(git("for-each-ref").splitlines())
    told = shell(f"touch a && git add a && {GIT} commit -qm own && echo ok; {line}", root=worktree)
    [moved] = set(git("for-each-ref").splitlines()) - before
    assert told.startswith("ok") and moved.endswith("agentd/own")
    assert len(git("for-each-ref").splitlines()) == len(before)


def test_another_sessions_own_commit_stays(mechanism, worktree):
    agent, _ = scripted(
        call("shell", command="echo up; sleep 300", interactive=True),
        "done",
        tools_permissions_default="allow",
    )
    with agent.with_coding_tools(worktree):
        agent.chat("go")
        shell(f"{GIT} commit --allow-empty -m theirs", root=worktree.with_name("other"))
    assert git("log", "-1", "--format=%s", "agentd/other") == "theirs"


def test_hooks_are_watched_even_where_everything_may_be_written(work):
    def plant():
        watch = zsmith.TreeWatch(str(work), ["/", str(work)], zsmith.current_scope())
        write(work / ".git/hooks/pre-commit", "echo planted")
        return watch.finish()

    agent, _ = scripted(call("plant"), "ok", tools=[zsmith.tool(plant, safe=True)])
    assert "pre-commit" in agent.run("go").calls[0].result
    assert not (work / ".git/hooks/pre-commit").exists()


def test_a_new_clone_keeps_its_ordinary_settings(mechanism, work):
    told = shell(
        'git clone . "my copy" && git clone --sparse "my copy" a && git clone --mirror . b'
    )
    assert "put back" not in told and "Exit code" not in told, told
    assert git("remote", "get-url", "origin", cwd=work / "a").endswith("my copy")
    assert git("config", "core.sparseCheckout", cwd=work / "a") == "true"
    assert git("config", "remote.origin.mirror", cwd=work / "b") == "true"
