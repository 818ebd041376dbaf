"""Forged tools as a script's ordinary tools, in the real sandbox."""

import os
import shutil

import pytest

import zsmith
from support import ROOT, User, call, engines, eventually, execute, results, scripted, use, write
from support.forging import UPPER, cache
from support.server import Response
from zsmith import ToolError, declared_packages


def run(*args, user=None, folder=".", **settings):
    agent, model = scripted(
        call("it", args=list(args)), "done", tools_permissions_it="allow", **settings
    )
    agent.with_forged_tools(folder).with_user(user or User()).chat("go")
    return results(model)[0]["content"]


@pytest.mark.parametrize("mode", ["bubblewrap", "landlock"])
def test_it_writes_only_to_its_folders_and_has_no_keys(work, home, server, monkeypatch, mode):
    engines.require(not zsmith.mechanism_problem(mode), f"a working {mode}")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    write(home / "app.properties", "openai.api.key=made-up")
    cache(work, "it", "import os, sys, urllib.request\nexec(sys.argv[1])")
    attempts = [f"open('{work}/{name}', 'w')" for name in ("tools/x", "tools/it.py", "../x")]
    attempts.append(f"assert not os.system('echo > {work}/x')")
    attempts += [f"open('{home}/app.properties')", "os.environ['OPENAI_API_KEY']"]
    attempts += [f"urllib.request.urlopen('{server.url}')", "open(__file__, 'w')", "input()"]
    for code in attempts:
        assert run(code, confine_mode=mode).startswith("Error: it.py ended"), code
    code = "open('products/a', 'w'); open(os.environ['FORGE_ARTIFACTS'] + '/b', 'w')"
    run(code, confine_mode=mode)
    assert (work / "products/a").exists() and (work / "artifacts/b").exists()
    assert not server.requests


def test_the_sweep_overwrites_nothing_and_follows_no_link(work, home):
    write(work / "products/out.txt", "mine"), write(home / "key", "made-up")
    (work / "products/out-2.txt").symlink_to(work / "victim")
    code = f"""import os, sys
open('out.txt', 'w').write('new'); os.makedirs('site/css'); open('site/css/a', 'w')
os.symlink('{home}/key', 'link'); os.symlink('{home}', 'site/link'); os.mkfifo('pipe')
open('.hidden', 'w'); sys.exit(int(sys.argv[1]))"""
    cache(work, "it", code)
    assert run("0") == "products/out-3.txt\nproducts/site"
    found = sorted(str(x.relative_to(work / "products")) for x in work.glob("products/**/*"))
    assert [x for x in found if x != "out-2.txt"] == (
        ["out-3.txt", "out.txt", "site", "site/css", "site/css/a"]
    )
    assert (work / "products/out.txt").read_text() == "mine" and not (work / "victim").exists()
    assert "exit code 1" in run("1") and (work / "artifacts/out.txt").read_text() == "new"


@pytest.mark.parametrize(
    ("body", "message"),
    [("time.sleep(300)", "stopped after 1 s"), ("while 1: print('x' * 999)", "output.max.bytes")],
)
def test_a_hang_or_a_flood_is_stopped_with_its_children(work, body, message):
    cache(work, "it", f"import subprocess, time\nsubprocess.Popen(['sleep', '305.5'])\n{body}")
    assert message in run(forge_timeout="PT1S" if "sleep" in body else "PT2M")
    eventually(lambda: execute("pgrep", "-f", "^sleep 305.5").returncode)


def test_the_network_is_approved_once_for_each_version_and_never_by_the_folder(work, home, server):
    request = f"Request('{server.url}', headers={{'User-Agent': 'it'}})"
    code = f"from urllib.request import *\nprint(urlopen({request}).status)"
    server.will(*[Response()] * 3), cache(work, "it", code, network=True)
    write(work / "app.properties", "forge.allow=network")
    user = User(None, "no", "yes", "no", "no")
    assert "--allow-network" in run(user=user) and "did not approve" in run(user=user)
    assert run(user=user) == run() == "200" and user.seen[0].arguments["code"] == code
    shutil.rmtree(home / "approvals")
    assert "did not approve" in run(user=user) and run(forge_allow="network") == "200"
    cache(work, "it", code + "\n", network=True)
    assert "did not approve" in run(user=user) and len(server.requests) == 3


def test_without_a_sandbox_each_version_is_shown(work, monkeypatch):
    monkeypatch.setattr(zsmith, "mechanism_problem", lambda _: "it fails here")
    user = User("yes", "no")
    cache(work, "it", UPPER)
    assert run("a", user=user) == run("a") == "A" and user.seen[0].arguments["needs"] == [
        "unconfined"
    ]
    cache(work, "it", UPPER + "#")
    assert "did not approve" in run("a", user=user)


@pytest.mark.parametrize("mode", ["bubblewrap", "landlock"])
def test_the_display_is_reached_only_when_declared(work, display, mode):
    engines.require(not zsmith.mechanism_problem(mode), f"a working {mode}")
    path = "'/tmp/.X11-unix/X' + os.environ['DISPLAY'][1:]"
    code = f"import os, socket\nsocket.socket(socket.AF_UNIX).connect({path}); print('open')"
    cache(work, "it", code)
    assert run(confine_mode=mode).startswith("Error")
    cache(work, "it", code, display=True)
    assert run(user=User("yes"), confine_mode=mode) == "open"


def test_packages_go_into_a_cached_venv_after_approval(work, home, monkeypatch):
    (
        monkeypatch.setenv("PIP_NO_INDEX", "1"),
        monkeypatch.setenv("PIP_FIND_LINKS", str(ROOT / "dist")),
    )
    header = '# /// script\n# dependencies = [\n#   "zsmith>=0",  # ours\n# ]\n# ///\n'
    cache(work, "it", header + "import zsmith; print(zsmith.__file__)")
    assert "did not approve" in run(user=User("no")) and not (home / "cache").exists()
    assert run(user=User("yes")).startswith(str(home / "cache/venvs"))
    monkeypatch.delenv("PIP_FIND_LINKS")
    assert run().endswith("zsmith.py")


@pytest.mark.parametrize(
    "entry", ['"--index-url=x"', '"a @ https://x/a.zip"', '"../a"', "a", '"a"\n#']
)
def test_a_dependency_is_a_name_and_no_address_or_option(entry):
    header = "# /// script\n# dependencies = [{}\n# ///\n"
    assert declared_packages(header.format("'b[x]==1.*; os_name == \"posix\"', 'a']"))[0] == "a"
    with pytest.raises(ToolError, match="list of names"):
        declared_packages(header.format(entry + "]" * ("#" not in entry)))


def test_a_tool_may_have_a_modules_name_and_a_damaged_one_is_skipped(work, capsys):
    cache(work, "it", "import csv, sys\nprint(csv.excel.delimiter, sys.argv[1:])")
    cache(work, "csv", "raise SystemExit(1)"), cache(work, "bad", "").write_text("[]")
    assert run("-x", "語 $HOME") == ", ['-x', '語 $HOME']"
    assert "Skipping the tool bad" in capsys.readouterr().err


def test_patterns_find_the_users_files_and_a_printed_name_follows_its_file(work):
    write(work / "a.md", ""), write(work / "b.txt", "")
    cache(work, "it", "import glob; print(glob.glob('*.md'))")
    assert run(".") == run("*.md") == "['a.md']"
    code = "import os, sys; open('w.txt', 'w').write(sys.argv[1]); os.mkdir('site')\n"
    said = "Saved w.txt.\nsite\nOne site, site/a, neww.txt, w.txt.bak"
    cache(work, "it", f"{code}print({said!r}, os.path.abspath('w.txt'))")
    assert run("old").startswith("Saved products/w.txt.\nproducts/site\n")
    assert run("new") == (
        "Saved products/w-2.txt.\nproducts/site-2\n"
        "One site, products/site-2/a, neww.txt, w.txt.bak products/w-2.txt"
    )


def test_a_folder_that_a_tool_made_keeps_its_hidden_files(work, tmp_path):
    write(tmp_path / "scratch/site/.htaccess", "a"), write(tmp_path / "scratch/.cache/x", "b")
    assert list(zsmith.sweep_into(str(tmp_path / "scratch"), str(work))) == ["site"]
    assert (work / "site/.htaccess").read_text() == "a"


def run_tool(work, code, *arguments):
    cache(work, "it", f"import os, sys\nfrom pathlib import Path\n{code}")
    agent = scripted(tools_permissions_default="allow")[0].with_forged_tools(work)
    return use("it", agent=agent, args=list(arguments))


def test_a_tool_sees_the_real_folder(work):
    for name in ("a.md", "b.md", "docs/c.md", "docs/deep/d.md"):
        write(work / name, "")
    assert run_tool(work, "print(len(list(Path(sys.argv[1]).rglob('*.md'))))", ".") == "4"
    assert run_tool(work, "print(sys.argv[1], os.path.islink(sys.argv[1]))", "docs") == "docs False"


def test_a_tool_that_removes_a_users_file_fails(work):
    kept = write(work / "a.md", "kept")
    told = run_tool(work, "os.remove(sys.argv[1]); print('deleted')", "a.md")
    assert "exit code 1" in told and "can only be read" in told and "<string>" not in told
    assert kept.read_text() == "kept"


def test_new_files_become_products_and_keep_their_execute_bit(work):
    code = """import shutil, sqlite3
Path("run.sh").write_text("echo hi")
os.chmod("run.sh", 0o755)
os.makedirs("site/css")
shutil.copy2("run.sh", "site/css")
sqlite3.connect("data.db").execute("CREATE TABLE t (a)")
assert Path("run.sh").exists() and os.listdir("site") == ["css"]"""
    run_tool(work, code)
    assert sorted(os.listdir(work / "products")) == ["data.db", "run.sh", "site"]
    assert os.access(work / "products/run.sh", os.X_OK)
    assert os.stat(work / "products/site/css/run.sh").st_mode & 0o100


def test_a_tool_finds_and_moves_what_it_has_just_written(work):
    write(work / "data.csv", "mine")
    code = """import glob
for name in ("a.out", "b.out"):
    Path(name).write_text(name)
assert sorted(glob.glob("*.out")) == ["a.out", "b.out"]
assert sorted(x.name for x in Path().glob("?.*")) == ["a.out", "b.out"]
assert {"a.out", "data.csv"} <= set(os.listdir()) & set(next(os.walk("."))[2])
os.replace("a.out", "products/final")
os.mkdir("inner")
os.chdir("inner")
print(open("../data.csv").read())"""
    assert run_tool(work, code).startswith("mine")
    assert sorted(os.listdir(work / "products")) == ["b.out", "final", "inner"]
