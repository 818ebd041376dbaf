"""Every way to get zsmith, each ending with an agent that runs outside the checkout."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import PYZ, ROOT, engines, execute, write
from support.server import Response
from zsmith_build.main import build

AGENT = """
from zsmith import Agent, ScriptedModel, Tools
sum = ScriptedModel.call("calculator", operation="multiply", a=6, b=7)
model = ScriptedModel([sum, lambda r: r.messages[-1].content[0]["content"]])
Agent(model=model, tools=[Tools.CALCULATOR]).act()
"""
PYTHON = Path(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info))  # outside any venv
PLAIN_PATH = {"PATH": f"{PYTHON.parent}:/usr/bin:/bin"}

WHEEL = next(PYZ.parent.glob("*.whl"))


def runs_an_agent(*python, **options):
    done = execute(*python, write(Path("agent.py"), AGENT), **options)
    return done.stdout == "42\n" or print(done.stderr)


def has_command(path):
    return execute(path, "--version").stdout.startswith("zsmith ")


def install(*arguments, python=PYTHON):
    return execute(python, ROOT / "zsinstall", *arguments)


@pytest.fixture
def venv(tmp_path):
    execute(sys.executable, "-m", "venv", "--without-pip", tmp_path / "a venv")
    return tmp_path / "a venv/bin/python"


def test_the_module_alone_without_site(work):
    shutil.copy(ROOT / "zsmith.py", work)
    assert runs_an_agent(PYTHON, "-S")


def test_the_pyz_as_a_command_and_on_the_path(chat):
    assert execute(PYZ, "run", "hi", env=chat.will("hello").environment()).stdout == "hello\n"
    assert runs_an_agent(PYTHON, "-S", env={"PYTHONPATH": str(PYZ)})


def test_the_pyz_unpacks_once_and_runs_without_a_home_too(home, work):
    starts = [subprocess.Popen([PYZ, "--version"], stdout=subprocess.PIPE) for _ in range(4)]
    assert all(start.communicate()[0].startswith(b"zsmith ") for start in starts)
    (program,) = (home / "cache").iterdir()
    assert (program / "zsmith.py").read_bytes() == (ROOT / "zsmith.py").read_bytes()
    assert home.stat().st_mode & 0o777 == 0o700
    homeless = {"ZSMITH_HOME": "/dev/null/home", "TMPDIR": str(work)}
    assert execute(PYZ, "--version", env=homeless).stdout.startswith("zsmith ")
    assert not list(work.iterdir())


def test_the_pyz_keeps_the_layout_that_released_installers_read():
    with zipfile.ZipFile(PYZ) as archive:
        assert archive.read("zsmith.py") == (ROOT / "zsmith.py").read_bytes()
        parts = archive.read("command.bundle").split(b"\0")
    files = dict(zip(parts[::2], parts[1::2]))
    assert files[b"zsmith_cli/main.py"] == (ROOT / "src/zsmith_cli/main.py").read_bytes()


@pytest.mark.parametrize("reader", [f"{PYTHON} -", "sh", "bash"])
def test_curl_piped_into_python_or_a_shell(server, tmp_path, home, reader):
    build(tmp_path / "dist", server.url)
    server.answer = lambda request: Response((tmp_path / "dist" / request.path[1:]).read_bytes())
    done = execute("sh", "-c", f"curl -fsS {server.url}/zsinstall | {reader}", env=PLAIN_PATH)
    assert (
        done.returncode == 0
        and runs_an_agent(PYTHON)
        and has_command(home.parent / ".local/bin/zsmith")
    )
    compiled = {path.name.split(".")[0] for path in (home.parent / ".local/share").rglob("*.pyc")}
    assert {"zsmith", "main"} <= compiled and list(
        (home.parent / ".local/lib").rglob("zsmith.*.pyc")
    )


def test_an_unstamped_piped_installer_invents_no_url():
    done = execute(PYTHON, "-", input=(ROOT / "dist/zsinstall").read_text())
    assert done.returncode == 1 and "--from" in done.stderr


def test_vendoring(work, home):
    assert install("--vendor", ".").returncode == 0 and runs_an_agent(PYTHON, "-S")
    assert not (home.parent / ".local").exists()
    assert "is a file" in install("--vendor", "agent.py").stderr
    assert install("--vendor=~/v").returncode == 0 and (home.parent / "v/zsmith.py").exists()
    write(work / "zsmith.py", "my own file")
    assert "Move or uninstall" in install("--vendor", ".").stderr


def test_into_a_venv_then_a_bad_upgrade_a_good_one_and_removal(venv, tmp_path, home):
    command, dist = (
        home.parent / ".local/bin/zsmith",
        shutil.copytree(ROOT / "dist", tmp_path / "dist"),
    )
    assert install(python=venv).returncode == 0 and not (home.parent / ".local/lib").exists()
    write(dist / "zsmith.pyz", PYZ.read_bytes()[:-100])
    assert "does not match its checksum" in install("--from", dist, python=venv).stderr
    assert runs_an_agent(venv) and has_command(command)
    from zsmith_build.package import distribution, library

    for name, data in distribution(
        library().replace('__version__ = "', '__version__ = "9')
    ).items():
        write(dist / name, data)
    install("--from", dist, python=venv)
    assert execute(command, "--version").stdout.startswith("zsmith 9")
    assert execute(venv, "-c", "import zsmith; print(zsmith.__version__)").stdout.startswith("9")
    kept = write(home / "app.properties", "")
    install("--uninstall", python=venv)
    assert not list(tmp_path.glob("a venv/**/zsmith*")) and not command.exists() and kept.exists()


@pytest.mark.xdist_group("engine")
def test_an_air_gapped_install_takes_engine_and_model_from_the_folder(gguf, tmp_path, home):
    library = engines.require(engines.libraries(), "libllama")[0]
    stick = shutil.copytree(ROOT / "dist", tmp_path / "stick")
    (stick / "engine").mkdir()
    (stick / "engine/libllama.so").symlink_to(library.resolve())
    for needed in library.parent.glob("*.so*"):
        if needed.name != "libllama.so":
            (stick / "engine" / needed.name).symlink_to(needed)
    (stick / gguf.name).symlink_to(gguf)
    (stick / "models/embedding").mkdir(parents=True)
    (stick / "models/embedding/mini.gguf").symlink_to(engines.embedding_model("all-MiniLM-L6-v2"))
    done = execute(
        PYTHON, stick / "zsinstall", "--local", env={"PATH": "/nowhere", "HF_ENDPOINT": "none"}
    )
    assert done.returncode == 0, done.stderr
    indexed = execute(home.parent / ".local/bin/zsmith", "index", ROOT / "README.md")
    assert "by meaning with mini" in indexed.stdout
    options = ["-Dlocal.max.tokens=16", "-Dagent.temperature=0", "-Dlocal.threads=1"]
    assert (
        "Paris"
        in execute(
            home.parent / ".local/bin/zsmith", "run", *options, "What is the capital of France?"
        ).stdout
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip(venv, tmp_path, source):
    target = next((ROOT / "dist").glob("*.whl"))
    if source == "git":
        repository = tmp_path / "repository"
        shutil.copytree(ROOT / "src", repository / "src")
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, repository)
        identity = "-c user.name=test -c user.email=test@example.test"
        execute(
            "sh", "-c", f"git init && git add . && git {identity} commit -m test", cwd=repository
        )
        target = f"git+file://{repository}"
    execute(venv, "-m", "ensurepip")
    done = execute(venv, "-m", "pip", "install", "--no-index", target)
    assert done.returncode == 0, done.stderr
    assert runs_an_agent(venv) and has_command(venv.with_name("zsmith"))
    execute(venv.with_name("zsmith"), "new", "helper", env={"PATH": str(venv.parent)})
    assert "Answers questions" in execute("./helper", "--help", env=PLAIN_PATH).stdout
    assert (
        next(tmp_path.glob("a venv/lib/**/zsmith.py")).read_bytes()
        == (ROOT / "zsmith.py").read_bytes()
    )


def test_a_venv_neither_takes_over_nor_removes_the_users_command(venv, home):
    command = home.parent / ".local/bin/zsmith"
    foreign = [write(home.parent / ".local/share/zsmith" / name / "x", "") for name in "abc"]
    install(), install(python=venv), install("--uninstall", python=venv)
    shutil.rmtree(venv.parents[1])
    assert has_command(command) and runs_an_agent(PYTHON)
    install("--uninstall")
    assert not command.exists() and all(path.exists() for path in foreign)


def test_it_works_vendored_inside_a_package(chat, work):
    execute(sys.executable, ROOT / "dist/zsinstall", "--vendor", "myapp/_vendor")
    code = "import pickle\nfrom myapp._vendor.zsmith import Agent\n"
    code += "pickle.loads(pickle.dumps(Agent())).main()"
    done = execute(sys.executable, "-c", code, "hi", env=chat.will("Hello.").environment())
    assert done.stdout == "Hello.\n", done.stderr


def test_uv_runs_a_script_that_names_the_wheel(chat, work):
    pytest.importorskip("uv")
    header = re.search(r"(?s)# /// script.*?# ///\n", (ROOT / "docs/installing.md").read_text())[0]
    shutil.copy(WHEEL, work)
    write(work / "helper.py", header + "import zsmith\nzsmith.Agent().main()")
    uv = [sys.executable, "-m", "uv", "run", "--offline", "--python", sys.executable]
    done = execute(*uv, "helper.py", "hi", env=chat.will("Hello.").environment())
    assert done.stdout == "Hello.\n", done.stderr


@pytest.mark.parametrize("way", ["uv tool", "pyz", "zsinstall"])
def test_a_new_script_runs_however_zsmith_was_installed(way, chat, home, work):
    program = home.parent / ".local/bin/zsmith"
    if way == "uv tool":
        pytest.importorskip("uv")
        execute(sys.executable, "-m", "uv", "tool", "install", "--offline", "-p", PYTHON, WHEEL)
    elif way == "zsinstall":
        install()
    else:
        program = PYZ
    made = execute(program, "new", "helper", env=PLAIN_PATH)
    done = execute("./helper", "hi", env={**chat.will("Hello.").environment(), **PLAIN_PATH})
    assert done.stdout == "Hello.\n", made.stderr + done.stderr
    assert (work / "zsmith.py").exists() == (way == "pyz") == ("zsmith.py" in made.stdout)
    is_portable = (work / "helper").read_text().startswith("#!/usr/bin/env python3\n")
    assert is_portable == (way != "uv tool")


def test_the_library_says_that_it_is_no_command():
    done = execute(sys.executable, ROOT / "zsmith.py", "run", "hi")
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and "zsmith.pyz" in line
