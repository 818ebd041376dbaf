"""Commands in the sandbox."""

from . import User, call, execute, results, scripted, write

GIT = "git -c user.name=test -c user.email=test@example.test"


def shell(line, user=None, root=".", settings=(), **arguments):
    agent, model = scripted(
        call("shell", command=line, **arguments),
        "done",
        tools_permissions_default="allow",
        **dict(settings),
    )
    with agent.with_coding_tools(root).with_user(user or User()):
        agent.chat("go")
    return results(model)[0]["content"]


def repository(folder):
    write(folder / "test_it.py", "def test_it(tmp_path):\n    (tmp_path / 'x').write_text('x')\n")
    execute("sh", "-c", f"git init -q && git add . && {GIT} commit -qm first", cwd=folder)
