#!/usr/bin/env python3
"""Forge's model calls for each kind of request, and how well its steps overlap."""

import json
import os
import subprocess
import sys

from measure import ROOT, heading, installed, medians, row

PYZ = ROOT / "dist" / "zsmith.pyz"
ECHO = {"description": "Echoes.", "args": ["a text"], "code": "import sys\nprint(sys.argv[1:])"}
FUSSY = {**ECHO, "code": "import sys\nassert sys.argv[1] == 'test'"}
SIMPLE, TEST = {"type": "simple"}, {"args": ["test"]}
STEPS = [{"id": name, "goal": name, "dependsOn": []} for name in "abc"]
PLAN = {"type": "workflow", "steps": [*STEPS, {"id": "d", "goal": "", "dependsOn": list("abc")}]}


def decide(action, tool=""):
    return {"action": action, "tool": tool, "args": ["x"], "text": "x"}


RUN, CHAT, SEARCH = decide("execute", "echo"), decide("chat"), decide("search")
# Each request, JForge's calls for it as counted in its source, and the replies that it takes.
REQUESTS = [
    ("New tool, tested and run", 5, [SIMPLE, decide("create", "echo"), ECHO, TEST, RUN]),
    ("Cached tool", 2, [SIMPLE, RUN]),
    ("Chat", 3, [SIMPLE, CHAT, "Hello."]),
    ("Search, then answer", 5, [SIMPLE, SEARCH, "Found.", CHAT, "Yes."]),
    (
        "New tool after one search",
        7,
        [SIMPLE, SEARCH, "Found.", decide("create", "fussy"), FUSSY, TEST, RUN],
    ),
    (
        "Cached tool, with one repair",
        5,
        [SIMPLE, decide("execute", "fussy"), decide("edit", "fussy"), ECHO, RUN],
    ),
    ("3 cached runs and a summary", 6, [PLAN, RUN, RUN, RUN, CHAT, "Summed up."]),
    ("3 cached runs", 4, [{**PLAN, "steps": STEPS}, RUN, RUN, RUN]),
]


def model_calls():
    """A scripted model fails a request that needs more replies than it has."""
    sys.path[:0] = [str(ROOT), str(ROOT / "src")]
    from zsmith import ScriptedModel
    from zsmith_cli.forge.forge import Forge
    from zsmith_cli.forge.roles import Roles
    from zsmith_cli.forge.shelf import stored_workflows

    def counted(replies, work):
        model = ScriptedModel(x if isinstance(x, str) else json.dumps(x) for x in replies)
        model.can_search, roles = True, Roles({})
        roles.model_of = lambda _: model
        work(Forge(roles, is_silent=True))
        return len(model.requests)

    for name, theirs, replies in REQUESTS:
        yield name, theirs, counted(replies, lambda forge: forge.handle("Go."))
    last = stored_workflows(os.getcwd())[0]
    reuse = {"type": "reuse", "workflow": last.name}
    yield "The same, asked for again", 4, counted([reuse], lambda forge: forge.handle("Go."))
    yield "The same, by `--workflow`", "", counted([], lambda forge: forge.replay(last.path, {}))


def overlap(folder, environment):
    (folder / "tools/nap.py").write_text("import time\ntime.sleep(1)\nprint('rested')")
    (folder / "tools/nap.meta.json").write_text('{"description": "Sleeps."}')

    def replay(count):
        steps = [{"id": n, "goal": "", "run": {"tool": "nap.py"}} for n in range(count)]
        (folder / f"{count}.json").write_text(json.dumps({"steps": steps}))
        command = [folder / ".local/bin/zsmith", "forge", "--silent", "--workflow", f"{count}.json"]
        return lambda: subprocess.run(command, env=environment, stdout=-3, check=True)

    install = [sys.executable, ROOT / "dist/zsinstall"]
    subprocess.run(install, env=environment, check=True, capture_output=True)
    return medians([replay(1), replay(8)], 5)


def main():
    subprocess.run([sys.executable, ROOT / "zsbuild"], check=True)
    with installed() as (home, environment):
        os.environ.clear(), os.environ.update(environment), os.chdir(home)
        heading("Request", "JForge's model calls", "Ours")
        for cells in model_calls():
            row(*cells)
        one, eight = overlap(home, environment)
        print(f"\nOne one-second step: {one:.2f} s. Eight: {eight:.2f} s ({eight / one:.2f}x).")


if __name__ == "__main__":
    main()
