"""What must hold on Linux, macOS and Windows alike."""

import http.client
import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import zsmith
from support import PROGRAM, PYZ, call, command, execute, scripted, use, write
from support.forging import UPPER, cache
from support.replies import reply
from support.sandbox import shell
from support.service import KEY

PRINT = f'"{sys.executable}" -c "print(\'a  b\', 6 * 7)"'


def test_quotes_reach_a_command_and_the_model_is_told_which_shell_it_has():
    assert shell(PRINT) == "a  b 42"
    promise = zsmith.ShellTool(".")._spec.description
    assert ("bash" in promise) == (os.name != "nt") == ("no sandbox" not in promise)


def test_quotes_reach_a_hook():
    hook = f'"{sys.executable}" -c "import json; print(json.dumps(dict(prompt=\'a b\')))"'
    agent, model = scripted("ok", hooks_prompt=hook)
    assert agent.chat("hi") == "ok" and model.requests[0].messages[0].text == "a b"


def test_a_command_that_does_not_end_is_stopped():
    line = f'"{sys.executable}" -c "import time; time.sleep(20)"'
    assert "stopped after 1 s" in shell(line, timeout_secs=1)


def test_a_lock_is_waited_for(work):
    order = []

    def second():
        with zsmith.folder_lock(str(work)):
            order.append("second")

    with zsmith.folder_lock(str(work)):
        waiting = threading.Thread(target=second)
        waiting.start()
        time.sleep(11 if os.name == "nt" else 0.1)  # Windows itself gives up after ten seconds
        order.append("first")
    waiting.join()
    assert order == ["first", "second"]


def test_a_file_that_is_being_read_is_replaced(work):
    path = write(work / "a", "old")
    with path.open() as reader:
        threading.Timer(0.3, reader.close).start()
        zsmith.write_atomically(str(path), b"new")
    assert path.read_text() == "new"


def test_a_models_path_is_one_whatever_its_ending(work):
    path = write(work / "blob", b"GGUF")
    assert zsmith.find_local_model(str(path)).path == str(path)


def test_files_and_documents(work):
    write(work / "d/a.txt", "Vacation\r\n")
    agent = scripted(tools_permissions_default="allow")[0].with_sandbox(work).with_documents(work)
    assert use("search_files", agent=agent, pattern="Vac") == "d/a.txt:1: Vacation"
    found = use("search_documents", agent=agent, query="vacations")
    assert found.startswith("[d/a.txt]\nVacation\n\n[Matches: 1 passage")
    use("edit_file", agent=agent, path="d/a.txt", find="Vacation", replace="語")
    assert use("read_document", agent=agent, path="d/a.txt") == "[d/a.txt]\n語"


def test_run_with_a_session(chat):
    chat.will(call("calculator", operation="add", a=1, b=2), "Three, 語.", "Still.")
    words = ["run", "--tools", "calculator", "--session", "s"]
    assert command(*words, input="語?", env=chat.environment()).stdout == "Three, 語.\n"
    assert command(*words, "And?", env=chat.environment()).stdout == "Still.\n"
    assert chat.sent["messages"][1]["content"] == "語?"


def test_serve(chat):
    script = write(Path("s.py"), "from zsmith import Agent\nagent = Agent()")
    words = [sys.executable, PROGRAM, "serve", script, "--port", "0"]
    env = {**os.environ, **chat.will("Served.").environment()}
    with subprocess.Popen(words, stdin=-3, stdout=-3, stderr=-1, env=env, text=True) as server:
        try:
            port = next(filter(None, (re.search(r"Serving .*:(\d+)", x) for x in server.stderr)))[1]
            connection = http.client.HTTPConnection("127.0.0.1", int(port))
            connection.request("POST", "/chat", "hi")
            assert connection.getresponse().read().strip() == b"Served."
            connection.close()
        finally:
            server.kill()


def test_mcp_as_server_and_client():
    server = [sys.executable, str(PROGRAM), "mcp", "--tools", "calculator"]
    with scripted(tools_permissions_default="allow")[0].with_mcp(server) as agent:
        assert use("calculator", agent=agent, operation="multiply", a=6, b=7) == "42"


def test_forge(chat, work):
    cache(work, "upper", UPPER)
    steps = [
        {"type": "simple"},
        {"action": "execute", "tool": "upper", "args": ["é b"], "text": ""},
    ]
    env = chat.will(*map(json.dumps, steps)).environment()
    trusting = ["--allow-unconfined", "-Dtools.permissions.upper=allow"]
    done = command("forge", *trusting, "Shout.", env=env)
    assert done.stdout == "É B\n", done.stderr


def test_the_installer_gives_a_command_that_starts(home):
    venv = home.parent / "a venv"
    execute(sys.executable, "-m", "venv", "--without-pip", venv)
    python = venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    done = execute(python, PYZ.with_name("zsinstall"))
    assert done.returncode == 0, done.stderr
    program = home.parent / ".local/bin" / ("zsmith.cmd" if os.name == "nt" else "zsmith")
    assert execute(program, "--version").stdout == f"zsmith {zsmith.__version__}\n"
    assert Path(
        execute(python, "-c", "import zsmith; print(zsmith.__file__)").stdout
    ).is_relative_to(venv)
    execute(python, PYZ.with_name("zsinstall"), "--uninstall")
    assert not list(program.parent.iterdir())


@pytest.mark.skipif(os.name != "nt", reason="elsewhere these work")
def test_what_windows_lacks_says_so_in_one_line():
    done = command("fleet", "ls")
    assert (done.returncode, done.stderr) == (1, "zsmith: The fleet needs Linux or macOS.\n")
    assert "Linux or macOS" in shell("cmd", interactive=True)


def test_doctor_tries_a_tool_call_and_shows_no_secret(chat, home):
    def answer(request):
        last = request.json["messages"][-1]
        return reply(
            chat.wire, last["content"] if last["role"] == "tool" else call("locker_number")
        )

    chat.answer = answer
    secrets = ["-Dagent.system.prompt=SECRET", '-Dllm.body={"user":"SECRET"}']
    report = command("doctor", "--test", *secrets, env=chat.environment()).stdout
    assert "answered with its result" in report and "in use: " in report
    assert "llm.body" in report and not any(x in report for x in ("SECRET", KEY, str(home.parent)))
    chat.answer = lambda _: reply(chat.wire, "No idea.")
    done = command("doctor", "--test", env=chat.environment())
    assert done.returncode == 1 and "problem: The model did not call the tool" in done.stdout
