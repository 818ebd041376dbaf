"""What the tests share."""

import os
import subprocess
import sys
import time
from pathlib import Path

from zsmith import Agent, ScriptedModel

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT.parent / "shared" / "samples"
PYZ = ROOT / "dist" / "zsmith.pyz"
# Unpacked and compiled, as the installer leaves it: the pyz would do that for each new home.
PROGRAM = ROOT / ".tools" / f"program-{sys.implementation.cache_tag}"
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c63f8cfc0f01f00050001ff89993d1d0000000049454e44ae426082"
)
call = ScriptedModel.call


def scripted(*replies, tools=(), name=None, system=None, **settings):
    """An agent and its model. In a setting's name, `_` stands for `.`."""
    model = ScriptedModel(replies)
    config = {key.replace("_", "."): value for key, value in settings.items()}
    return Agent(name, system, model=model, tools=tools, config=config), model


def results(model, request=-1):
    """The tool results that a request ends with."""
    return model.requests[request].messages[-1].blocks("tool_result")


def use(tool, /, *, agent=None, **arguments):
    """Have a model make one call, and return the result that it reads."""
    model = ScriptedModel([call(tool, **arguments), "done"])
    agent.fork().with_model(model).run("go")
    return results(model)[0]["content"]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def execute(*command, input="", env=None, **options):
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        [str(part) for part in command],
        input=input,
        env=environment,
        capture_output=True,
        encoding="utf-8" if isinstance(input, str) else None,
        timeout=800,
        **options,
    )


def python(*arguments, env=None, **options):
    return execute(
        sys.executable, *arguments, env={"PYTHONPATH": str(ROOT), **(env or {})}, **options
    )


def command(*arguments, **options):
    return execute(sys.executable, PROGRAM, *arguments, **options)


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


class User:
    """A user interface with prepared answers."""

    def __init__(self, *answers):
        self.answers, self.seen = list(answers), []

    def tell(self, message):
        self.seen.append(message)

    def ask(self, question):
        self.seen.append(question)
        return self.answers.pop(0)

    approve = ask
