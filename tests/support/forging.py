"""A scripted service that plays forge's roles, and tools for it to write."""

import collections
import json
import re
import threading

from zsmith import text_digest
from zsmith_cli.forge import briefs

from . import command, write
from .replies import reply
from .server import Response

ROLES = {getattr(briefs, role.upper())[:30]: role for role in
         ("supervisor", "router", "coder", "tester", "assistant")}  # fmt: skip
ROLES[briefs.SHORT_CODER[:20]] = "coder"
SIMPLE = {"type": "simple"}
UPPER = "import sys\nprint(sys.argv[1].upper())\n"


def plan(*steps, **parameters):
    made = [{"id": name, "goal": goal, "dependsOn": list(needs)} for name, goal, *needs in steps]
    given = [{"name": name, "value": value} for name, value in parameters.items()]
    return {"type": "workflow", "steps": made, "parameters": given}


def decide(action, tool="", *args, text="do it"):
    return {"action": action, "tool": tool, "args": list(args), "text": text}


def draft(code, **more):
    return {"description": "A tool.", "args": ["a text"], "code": code, **more}


def cache(folder, name, code, own=True, **meta):
    write(folder / "tools" / f"{name}.py", code)
    fields = {"name": f"{name}.py", "description": "A tool.", "args": [], **meta}
    fields.update({"forged": text_digest(code)} if own else {})
    return write(folder / "tools" / f"{name}.meta.json", json.dumps(fields))


class Cast:
    """Each role has a list of replies, or a function of the prompt. The tester has a default."""

    def __init__(self, service):
        self.service, self.scripts = service, {}
        self.prompts = collections.defaultdict(list)
        self._lock = threading.Lock()
        service.answer = self._answer

    def forge(self, *arguments, input="", **scripts):
        self.scripts = {"supervisor": [SIMPLE], "tester": lambda _: {"args": ["x"]}, **scripts}
        self.prompts.clear(), self.service.requests.clear()
        return command("forge", *arguments, env=self.service.environment(), input=input)

    @property
    def calls(self):
        return sum(map(len, self.prompts.values()))

    def _answer(self, request):
        self.service.check(request)
        system, *_, prompt = (message["content"] for message in request.json["messages"])
        role = next(role for start, role in ROLES.items() if system.startswith(start))
        with self._lock:
            self.prompts[role].append(prompt)
        script = self.scripts.get(role) or [Response({"error": f"no reply for the {role}"}, 400)]
        step = script(prompt) if callable(script) else script.pop(0)
        if isinstance(step, Response):
            return step
        return reply(self.service.wire, step if isinstance(step, str) else json.dumps(step))


def goal_of(prompt):
    return re.search(r"## Goal\n(.*?)Give your final", prompt, re.DOTALL)[1].strip()
