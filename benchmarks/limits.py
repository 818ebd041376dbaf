#!/usr/bin/env python3
"""Ten times each stated limit or usual size, in a process that may allocate 512 MB. Linux.

Each case ends in an answer or a clear error, which must hold the expected words.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path

from measure import ROOT, heading, installed, row
from scripted_server import Handler, scripted_server

sys.path.insert(0, str(ROOT))

import zsmith
from zsmith import Agent, ScriptedModel, Tools, tool

MEGABYTE, CASES, call = 1_000_000, {}, ScriptedModel.call
SETTINGS = {"log.sink": "none", "tools.permissions.default": "allow", "fetch.allow.private": True}


def case(title, expected):
    def register(function):
        CASES[function.__name__] = function, title, expected

    return register


def agent(*replies, **settings):
    return Agent(model=ScriptedModel(replies), config={**SETTINGS, **settings})


def told(name, equip, /, **arguments):
    """What the model reads after one call."""
    model = ScriptedModel([call(name, **arguments), "ok"])
    equip(Agent(model=model, config=SETTINGS)).chat("go")
    return str(model.requests[1].messages[-1].content[0]["content"])


def command(*arguments, stdin=subprocess.DEVNULL):
    program = [sys.executable, ROOT / "dist/zsmith.pyz", *map(str, arguments)]
    return subprocess.run(program, stdin=stdin, stdout=-1, stderr=-2, text=True).stdout


def large_file(name, megabytes, start=b"", line=b"a line of 20 bytes.\n"):
    with open(name, "wb") as file:
        file.write(start)
        for _ in range(megabytes):
            file.write(line * (MEGABYTE // len(line)))
    return name


class Flood(Handler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        event = b'data: {"choices":[{"delta":{"content":"%s"}}]}\n\n' % (b"x" * 1000)
        with contextlib.suppress(OSError):
            while True:
                self.wfile.write(event * 100)

        self.close_connection = True

    do_POST = do_GET


class Drain(Handler):
    """Keeps nothing of a request, since it shares the cap on memory with its client."""

    def do_POST(self):
        left = int(self.headers["Content-Length"])
        while left:
            left -= len(self.rfile.read(min(left, MEGABYTE)))
        self.wfile.write(b'HTTP/1.1 200 OK\r\n\r\n{"choices":[{"message":{"content":"done"}}]}')
        self.close_connection = True


def url_of(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def model_at(url):
    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", OPENAI_API_KEY="made-up")
    return "openai:gpt-4o"


@case("Piped input of 100 MB", "limit of 10 MB")
def piped():
    with open(large_file("in.txt", 100)) as file:
        return command("run", stdin=file)


@case("An image of 50 MB", "images.max.bytes")
def image():
    return agent().run("See", images=large_file("a.png", 50, b"\x89PNG\r\n\x1a\n"))


@case("Twenty images of 5 MB, the most allowed", "done")
def images():
    path = large_file("a.png", 5, b"\x89PNG\r\n\x1a\n")
    return Agent(model=model_at(url_of(Drain)), config=SETTINGS).run("See", images=[path] * 20)


@case("Settings of 10 MB", "1 MB")
def settings():
    large_file("app.properties", 10)
    return command("doctor")


@case("A reply that never ends", "http.reply.max.bytes")
def endless_reply():
    return Agent(model=model_at(url_of(Flood)), config=SETTINGS).chat("go")


@case("A page that never ends", "xxxx")
def endless_page():
    return told("fetch_url", lambda x: x.with_tool(Tools.FETCH_URL), url=url_of(Flood))


@case("A tool's result of 50 MB", "outputs")
def large_result():
    return told("large", lambda x: x.with_tool(tool(lambda: "x" * 50 * MEGABYTE, name="large")))


@case("A command that prints 2 GB", "last")
def flood():
    line = "yes | head -c 2000000000; echo last"
    return told("shell", lambda x: x.with_coding_tools("."), command=line)


@case("Reading the end of a file of 160 MB", "tools.file.max.bytes")
def read():
    path = large_file("a.txt", 160)
    return told("read_file", lambda x: x.with_sandbox("."), path=path, offset=7_999_999)


@case("Editing a file of 160 MB", "tools.file.max.bytes")
def edit():
    change = dict(path=large_file("a.txt", 160, b"old\n"), old_string="old", new_string="new")
    return told("edit_file", lambda x: x.with_sandbox("."), **change)


def growth(work, small, large):
    """Say whether the CPU time of `work(size)` grows no more than twice as fast as its size."""
    seconds = []
    for size in (small, small, large):  # the first pays for the imports
        started = time.process_time()
        work(size)
        seconds.append(time.process_time() - started)
    ratio = seconds[2] / seconds[1]
    return "linear" if ratio < 2 * large / small else f"{ratio:.0f} times as long"


@case("Replacing a word in 8,000 and in 80,000 rows", "linear")
def replace_all():
    def work(rows):
        lines = (f"{n},old\n{n % 7},same\n" for n in range(rows))
        Path("a.csv").write_text("".join(lines))
        change = dict(path="a.csv", old_string="old", new_string="new", replace_all=True)
        assert f"{rows:,} replacements" in told(
            "edit_file", lambda x: x.with_sandbox("."), **change
        )

    return growth(work, 8000, 80_000)


@case("Opening a compacted session after 500 and after 5,000 requests", "flat")
def compacted_session():
    def opening_seconds(requests):
        with agent().with_session(f"s{requests}") as talker:
            history = zsmith.conversation_of(talker).history
            for number in range(requests):
                history.add_prompt([zsmith.text_block("question " * 100)])
                history.add_reply(zsmith.Reply([zsmith.text_block("answer " * 100)]))
                if number % 25 == 0:
                    history.replace(history.messages[-8:])
        started = time.process_time()
        for _ in range(100):
            agent().with_session(f"s{requests}").close()
        return time.process_time() - started

    ratio = opening_seconds(5000) / opening_seconds(500)
    return "flat" if ratio < 2 else f"{ratio:.0f} times as long"


@case("Searching 100,000 files", "99/999.py:1")
def search():
    for number in range(100_000):
        os.makedirs(str(number // 1000), exist_ok=True)
        Path(f"{number // 1000}/{number % 1000}.py").write_text(f"value = {number}\n")
    return told("search_files", lambda x: x.with_sandbox("."), pattern="99999")


@case("1,280 parallel calls in one turn", "ok")
def parallel():
    nap = tool(lambda: time.sleep(0.1), name="nap", parallel=True)
    return agent([call("nap") for _ in range(1280)], "ok").with_tool(nap).chat("go")


@case("20,000 turns, stored and recorded, then resumed and analysed", "20,001 turns")
def long_run():
    steps = iter(range(20_000, -1, -1))

    class Forgetful(ScriptedModel):
        def complete(self, request, scope):  # checking each whole history would take an hour
            look, answer = zsmith.call_block(None, "look", {}), zsmith.text_block("ok")
            return zsmith.Reply([look if next(steps, 0) else answer])

    options = {**SETTINGS, "recording.enabled": True, "agent.max.iterations": 30_000}
    for _ in range(2):
        with Agent(model=Forgetful([]), config=options).with_session("long") as worker:
            worker.with_tool(tool(lambda: "x" * 1000, name="look")).chat("go")
    return command("analyze", *Path.home().glob(".zsmith/*/recordings/*"), "--html", "report.html")


@case("100,000 memories", "memory 99999")
def memories():
    os.makedirs(folder := zsmith.home_path("zsmith", "memory", "episodes"))
    for number in range(100_000):  # as if copied in, so the first use must index them all
        fields = {"content": f"memory {number}", "timestamp": "2026-01-01T00:00:00Z"}
        Path(folder, f"{number}.html").write_bytes(zsmith.render_record("episodes", "", fields))
    return told("search_memory", lambda x: x.with_episodic_memory(), query="99999")


@case("1,000 skills, and one of 10 MB", "Body 999")
def skills():
    for number in range(1001):
        os.makedirs(f"skills/s{number}")
        text = f"---\ndescription: Skill {number}.\n---\nBody {number}\n".encode()
        large_file(f"skills/s{number}/SKILL.md", 10 * (number == 1000), text)
    return told("load_skill", lambda x: x.with_skills(), name="s999")


@case("An MCP server that sends 320 MB in one message", "mcp.message.max.bytes")
def mcp():
    return agent().with_mcp(["head", "-c", "320000000", "/dev/zero"])


@case("A batch of 10,000 prompts", "10000")
def batch():
    Path("in.jsonl").write_text('"Hello"\n' * 10_000)
    with scripted_server() as url:
        command("run", "--batch", "in.jsonl", "--out", "out.jsonl", "--model", model_at(f"{url}/0"))
    return Path("out.jsonl").read_text().count('"done"')


def replayed(count, code):
    os.makedirs("tools")
    Path("tools/it.py").write_text(code)
    Path("tools/it.meta.json").write_text('{"description": "It."}')
    steps = [{"id": f"s{n}", "goal": "g", "run": {"tool": "it.py"}} for n in range(count)]
    Path("flow.json").write_text(json.dumps({"steps": steps}))
    return command("forge", "--silent", "--workflow", "flow.json")


@case("A workflow of 200 steps, the most allowed", "ok\n" * 200)
def workflow():
    return replayed(200, "print('ok')")


@case("A workflow of 2,000 steps", "1 to 200 steps")
def long_workflow():
    return replayed(2000, "")


@case("A forged tool that prints without end", "forge.output.max.bytes")
def forged_flood():
    return replayed(1, "while True: print('x' * 1000)")


@case("101 sessions in the fleet", "100 sessions are running")
def fleet():
    try:
        return [command("fleet", "new", "--harness", "shell") for _ in range(101)][-1]
    finally:
        command("fleet", "shutdown")


def run_case(name):
    (function, title, expected), started = CASES[name], time.monotonic()
    try:
        outcome = str(function())
    except (zsmith.ZsmithError, MemoryError) as error:
        outcome = repr(error)
    is_right = expected in outcome and "Traceback" not in outcome
    verdict = "yes" if is_right else f"NO: {outcome[-300:]!r}"
    row(title, verdict, f"{time.monotonic() - started:.0f} s")
    return not is_right


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (512 * MEGABYTE,) * 2)
    resource.setrlimit(resource.RLIMIT_STACK, (MEGABYTE,) * 2)  # each thread's counts as data


def main(names):
    heading("Case", "As expected", "With its set-up")
    failures = 0
    for name in names or CASES:
        with installed() as (home, environment):
            (home / "work").mkdir()
            child = [sys.executable, Path(__file__).resolve(), "--case", name]
            options = dict(cwd=home / "work", env=environment, preexec_fn=cap_memory)
            failures += subprocess.call(child, **options)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(run_case(sys.argv[2]) if sys.argv[1:2] == ["--case"] else main(sys.argv[1:]))
