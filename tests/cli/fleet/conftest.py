import json
import os
import signal

import pytest

from support import command, eventually, execute, write
from support.coding import without_news
from support.replies import reply


class Fleet:
    """The real command and daemon. The model follows `scripts`, by each conversation's prompts."""

    def __init__(self, service, home):
        self.service, self.home, self.scripts = service, home, {}
        service.answer = self._answer

    def _answer(self, request):
        self.service.check(request)
        messages = request.json["messages"]
        start = max(i for i, message in enumerate(messages) if message["role"] == "user")
        told = [message["content"] for message in messages[start:] if message["role"] == "tool"]
        prompt = without_news(messages[start]["content"])
        steps = self.scripts.get(prompt, [])
        turn = sum(message["role"] == "assistant" for message in messages[start:])
        step = steps[turn] if turn < len(steps) else f"Heard {prompt}"
        step = step(told) if callable(step) else step
        return reply(self.service.wire, *(step if isinstance(step, list) else [step]))

    def __call__(self, *arguments, ok=True):
        done = command("fleet", *arguments)
        assert (done.returncode == 0) == ok, done.stderr
        return (done.stdout if ok else done.stderr).strip()

    def sessions(self):
        return {session["id"]: session for session in json.loads(self("ls", "--json"))}

    def until(self, name, **fields):
        eventually(lambda: fields.items() <= self.sessions()[name].items())

    def logged(self, name, text, times=1):
        eventually(lambda: self("logs", name).count(text) >= times)

    def kill(self):
        os.kill(int((self.home / "fleet/daemon.lock").read_text()), signal.SIGKILL)

    def processes(self):
        found = execute("sh", "-c", f"grep -lsxzF ZSMITH_HOME={self.home} /proc/[0-9]*/environ")
        return found.stdout.split()


@pytest.fixture
def fleet(chat, home, monkeypatch):
    chat.check_types = False
    for name, value in {**chat.environment(), "SHELL": "/bin/sh"}.items():
        monkeypatch.setenv(name, value)
    running = Fleet(chat, home)
    yield running
    running("shutdown")
    eventually(lambda: not running.processes())


@pytest.fixture
def repository(work):
    write(work / "a.txt", "one\n")
    identity = "git config user.name test && git config user.email test@example.test"
    execute("sh", "-c", f"git init -q && {identity} && git add . && git commit -qm first")
