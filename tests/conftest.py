"""Every test gets an empty home and working folder, and no key, endpoint or proxy."""

import compileall
import io
import os
import re
import shutil
import subprocess

import pytest

import zsmith
from support import PROGRAM, PYZ, ROOT, engines, write
from support.server import Server
from support.service import WIRES, Service

OUTSIDE = (
    r"(?i)(zsmith|ollama|aws|azure|google|cloud_ml|anthropic|openai|hf|xdg|lightmetal|conda)_|no_color|(wayland_)?display$|tmux"
    r"|.*(api_key|_token|base_url|_proxy|_home)$"
)
NOT_ON_WINDOWS = {
    "test_a_session_resumes_with_its_images_and_its_signatures": "it checks a file's Unix mode",
    "test_killed_at_fifty_points_nothing_finished_is_lost_and_nothing_runs_twice": "needs SIGKILL",
    "test_after_a_kill_each_of_three_calls_has_its_own_truth": "needs SIGKILL",
    "test_a_child_that_shares_the_file_does_not_keep_a_closed_session_locked": "needs pass_fds",
    "test_a_time_budget_interrupts_a_tool_and_leaves_no_timer": "pytest-timeout has a timer there",
}


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        shutil.rmtree(PROGRAM, ignore_errors=True)
        shutil.unpack_archive(next(PYZ.parent.glob("*.whl")), PROGRAM, "zip")
        write(PROGRAM / "__main__.py", "from zsmith_cli.main import main\nraise SystemExit(main())")
        compileall.compile_dir(PROGRAM, quiet=1)
        compileall.compile_file(ROOT / "zsmith.py", quiet=1)


def pytest_collection_modifyitems(items):
    """Run a slow test on the first engine alone, if what it checks does not depend on the build."""

    def is_repeat(item):
        is_marked = item.get_closest_marker("one_engine")
        return is_marked and item.callspec.params["library"] in engines.libraries()[1:]

    items[:] = [item for item in items if not is_repeat(item)]
    for item in items if os.name == "nt" else ():
        if reason := NOT_ON_WINDOWS.get(item.originalname):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if re.match(OUTSIDE, name):
            monkeypatch.delenv(name)
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr("sys.stdin", io.StringIO())
    monkeypatch.setattr(zsmith.CONSOLE, "_warned", set())
    monkeypatch.setattr(zsmith, "REFUSALS", zsmith.RefusalMemory())
    return tmp_path / "home" / ".zsmith"


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(params=WIRES)
def service(request):
    """A scripted service, once for each wire."""
    with Service(request.param) as running:
        yield running


@pytest.fixture
def claude():
    with Service("anthropic") as running:
        yield running


@pytest.fixture
def chat():
    with Service("openai-chat") as running:
        yield running


@pytest.fixture
def display(monkeypatch):
    """A real X11 server, with xclip for its clipboard."""
    engines.program("xclip")
    command = [engines.program("Xvfb"), "-displayfd", "1", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as running:
        monkeypatch.setenv("DISPLAY", ":" + running.stdout.readline().decode().strip())
        yield
        running.terminate()


@pytest.fixture
def at_the_terminal(monkeypatch):
    """Makes a prepared user the person at the terminal, whose lasting answers are saved."""

    def seat(user):
        monkeypatch.setattr(zsmith.CONSOLE_USER, "approve", user.approve)
        return user

    return seat


@pytest.fixture
def pauses(monkeypatch):
    """The back-off delays that a run asked for, without the waiting."""
    asked = []
    monkeypatch.setattr(zsmith.CancelToken, "sleep", lambda _, seconds: asked.append(seconds))
    return asked


@pytest.fixture(params=engines.libraries() or [None], ids=engines.label)
def library(request):
    return engines.require(request.param, "libllama (set ZSMITH_TEST_ENGINES)")


@pytest.fixture(scope="session")
def gguf():
    return engines.require(engines.small_model(), "the 135M model (set ZSMITH_TEST_MODEL)")


@pytest.fixture
def tuned():
    """A library that has this CPU's vector kernels, which must be some."""
    fast = (x for x in engines.libraries() if not engines.report(x).missing_kernels)
    return engines.require(zsmith.cpu_kernels() and next(fast, None), "a tuned libllama")


@pytest.fixture
def loadable():
    """A library whose back ends are files of their own."""
    found = (x for x in engines.libraries() if engines.report(x).backend_files)
    return engines.require(next(found, None), "a libllama with loadable back ends")
