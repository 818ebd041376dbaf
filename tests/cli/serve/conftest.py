import pytest

from support import write

SCRIPT = '''"""Echoes."""
import os, time
from pathlib import Path
from zsmith import Agent, ScriptedModel, check_cancelled, tool

print("noise at import")

@tool(safe=True)
def wait():
    Path("waiting").touch()
    try:
        while not os.path.exists("go"):
            check_cancelled(), time.sleep(0.01)
    finally:
        Path("left").touch()

def reply(request):
    os.system("echo noise from a child")
    last = request.messages[-1]
    if last.text in ("wait", "risky"):
        return ["Wait.", ScriptedModel.call(last.text)]
    said = [m.text or m.content[0].get("content") for m in request.messages if m.role == "user"]
    return 1 / 0 if last.text == "crash" else " ".join(said)

tools = [wait, tool(lambda: "ran", name="risky")]
agent = Agent("echo bot", model=ScriptedModel([reply] * 999), tools=tools)
if __name__ == "__main__":
    raise SystemExit("loaded as __main__")
'''


@pytest.fixture
def script(work):
    return write(work / "echo", SCRIPT)
