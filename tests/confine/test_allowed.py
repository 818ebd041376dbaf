"""A command gets the variables and the files that are allowed, and is told of the rest."""

import os
import re

import pytest

from support import scripted, use, write
from support.forging import cache
from support.sandbox import repository, shell

VARIABLES = {
    "PGPASSWORD": "hush",
    "DB_PASS": "hush",
    "GITHUB_PAT": "hush",
    "DATABASE_URL": "postgres://app:hush@db/app",
    "AWS_SECRET_ACCESS_KEY": "hush",
    "HTTPS_PROXY": "http://me:hush@proxy.test",
}
FILES = [
    ".bashrc",
    ".my.cnf",
    ".m2/settings.xml",
    "other/.env",
    ".local/share/app/data",
    ".cargo/credentials.toml",
    "../elsewhere/.env",
]
PRYING = f"env; cd ~; cat {' '.join(FILES)} .gitconfig .config/pip/pip.conf; git config -l"


@pytest.fixture(autouse=True)
def secrets(home, monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    for name in FILES:
        write(home.parent / name, "hush\n")
    write(home.parent / ".gitconfig", "[user]\nname = Me\n[github]\ntoken = hush\n")
    write(home.parent / ".config/pip/pip.conf", "index-url = https://me:hush@index.test")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home.parent / '.local/bin'}")
    write(home.parent / ".local/bin/x", ""), write(home.parent / ".local/lib/x", "")


def allowed(**settings):
    return scripted(tools_permissions_default="allow", **settings)[0]


@pytest.mark.parametrize("read_only", [False, True])
def test_no_secret_reaches_a_command(mechanism, read_only):
    told = shell(PRYING, read_only=read_only)
    assert "hush" not in told and "PATH=" in told and "user.name=Me" in told


def test_nor_a_script(mechanism, work):
    write(work / "pry.sh", PRYING)
    told = use("execute_script", agent=allowed().with_all_tools(), path="pry.sh")
    assert "hush" not in told and "PATH=" in told


def test_nor_a_forged_tool(mechanism, work):
    cache(work, "pry", f"import os; os.system({PRYING!r})")
    told = use("pry", agent=allowed().with_forged_tools(work))
    assert "hush" not in told and "PATH=" in told


def test_without_a_sandbox_the_variables_are_still_withheld(work):
    write(work / "pry.sh", "env")
    agent = allowed(confine_mode="off").with_all_tools()
    for told in (
        shell("env", settings={"confine_mode": "off"}),
        use("execute_script", agent=agent, path="pry.sh"),
    ):
        assert "hush" not in told and "PATH=" in told


def test_the_model_is_told_how_the_user_opens_what_it_lacks(mechanism, home):
    line = "cat ~/.my.cnf; echo $DB_PASS"
    told = shell(line)
    assert re.search(r"hides ~/\.my\.cnf, .* -Dconfine\.readable=~/\.my\.cnf ", told)
    assert re.search(r"do not get the user's DB_PASS\. .* -Dconfine\.environment=DB_PASS", told)
    opened = {"confine_readable": "~/.my.cnf", "confine_environment": "DB_*"}
    assert shell(line, settings=opened) == "hush\nhush"


def test_credentials_stay_hidden_in_a_home_that_the_user_opens(mechanism):
    told = shell("cat ~/.cargo/credentials.toml", settings={"confine_readable": "~"})
    assert "hush" not in told
    assert shell("cat ~/.bashrc", settings={"confine_readable": "~"}) == "hush"


def test_toolchains_in_the_home_folder_work_also_through_links(mechanism, home, monkeypatch):
    user = home.parent
    for prefix in ("sdk/lang", "tools/linked"):
        write(user / prefix / "lib/data", "works")
        name = os.path.basename(prefix)
        write(user / prefix / "bin" / name, f"#!/bin/sh\ncat {user / prefix}/lib/data").chmod(0o755)
    (user / "current").symlink_to("sdk/lang")
    (user / ".local/bin/linked").symlink_to("../../tools/linked/bin/linked")
    write(user / ".m2/repository/a.jar", "works")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{user}/current/bin")
    assert shell("lang; linked; cat ~/.m2/repository/a.jar") == "works" * 3


def test_a_project_on_the_path_opens_only_its_programs(mechanism, home, monkeypatch):
    write(home.parent / "other/bin/x", ""), write(home.parent / "other/lib/x", "")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home.parent}/other/bin")
    assert "hush" not in shell("cat ~/other/.env")


def test_a_link_in_the_tree_cannot_pass_for_a_toolchain(mechanism, work, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{work}/.venv/bin")
    monkeypatch.setenv("VIRTUAL_ENV", str(work / ".venv"))
    shell("ln -s ~/other .venv")
    assert "hush" not in shell("cat .venv/.env ~/other/.env")


def test_the_users_ignore_rules_still_hold(mechanism, home, work):
    write(home.parent / ".gitconfig", "[core]\nexcludesFile = ~/.ignores\n")
    write(home.parent / ".ignores", ".env\n")
    repository(work), write(work / ".env", ""), write(work / "new", "")
    assert shell("git status --short") == "?? new"


def test_a_script_elsewhere_has_its_own_folder_and_the_network(mechanism, home, work, server):
    write(home.parent / "scripts/helper.py", "WORD = 'helped'")
    code = f"""import helper, socket
socket.create_connection(("127.0.0.1", {server.port}))
open("made", "w").write(helper.WORD)
open(helper.__file__, "w")"""
    script = write(home.parent / "scripts/run.py", code)
    told = use("execute_script", agent=allowed().with_all_tools(), path=str(script))
    assert (work / "made").read_text() == "helped" and "confine.writable" in told
