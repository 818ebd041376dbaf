#!/usr/bin/env python3
"""`zsmith serve` under load: 200 conversations, 100 requests a second, a 200 ms model. Linux."""

import concurrent.futures
import http.client
import json
import re
import statistics
import subprocess
import sys
import threading
import time
from http.server import ThreadingHTTPServer
from pathlib import Path

from measure import ROOT, heading, installed, row, seconds
from scripted_server import Handler

CONVERSATIONS, TURNS, INTERVAL, LATENCY = 200, 50, 2.0, 0.2


class SlowEcho(Handler):
    """Answers with all that the user has said, so that crosstalk or a lost turn shows."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        said = [message["content"] for message in messages if message["role"] == "user"]
        time.sleep(LATENCY)
        delta = {"content": f"{len(said)} {sorted(set(said))}"}
        self.send_reply([{"choices": [{"delta": delta, "finish_reason": "stop"}]}, "[DONE]"])


def converse(port, number, start):
    """Two conversations in a row. The second tells a leak from what longer histories take."""
    connection, times, wrong = http.client.HTTPConnection("127.0.0.1", port), [], 0
    for turn in range(2 * TURNS):
        time.sleep(max(start + INTERVAL * (turn + number / CONVERSATIONS) - time.monotonic(), 0))
        began, name = time.monotonic(), f"c{number}-{turn // TURNS}"
        connection.request("POST", "/chat", name, {"X-Session-Id": name})
        wrong += connection.getresponse().read().decode() != f"{turn % TURNS + 1} ['{name}']"
        times.append(time.monotonic() - began)
    return times, wrong


def resident_megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def load(server, model_port):
    port, start = int(server.stderr.readline().rsplit(b":", 1)[1]), time.monotonic() + 1
    with concurrent.futures.ThreadPoolExecutor(CONVERSATIONS) as pool:
        runs = [pool.submit(converse, port, number, start) for number in range(CONVERSATIONS)]
        memory = []
        for share in (0.1, 0.5, 0.98, 1.5, 1.98):
            time.sleep(start + INTERVAL * TURNS * share - time.monotonic())
            memory.append(f"{resident_megabytes(server.pid):.0f}")
    times = sorted(x for run in runs for x in run.result()[0])
    direct = http.client.HTTPConnection("127.0.0.1", model_port)
    floor = statistics.median(
        seconds(
            lambda: (direct.request("POST", "/", '{"messages":[]}'), direct.getresponse().read())
        )
        for _ in range(9)
    )
    median, slow = statistics.median(times), times[len(times) * 99 // 100]
    heading(
        "Requests",
        "Wrong",
        "The model alone",
        "Median",
        "99th percentile",
        "MB at 1,000, 5,000, 9,800, 15,000, 19,800",
    )
    shown = [f"{x * 1000:.0f} ms ({x / floor:.2f}x)" for x in (median, slow)]
    row(
        len(times),
        sum(run.result()[1] for run in runs),
        f"{floor * 1000:.0f} ms",
        *shown,
        ", ".join(memory),
    )


def main():
    ThreadingHTTPServer.request_queue_size = 256
    with (
        installed() as (home, environment),
        ThreadingHTTPServer(("127.0.0.1", 0), SlowEcho) as model,
    ):
        threading.Thread(target=model.serve_forever, daemon=True).start()
        subprocess.run([sys.executable, ROOT / "zsinstall"], env=environment, check=True, stderr=-3)
        (home / "bot.py").write_text("import zsmith\nagent = zsmith.Agent(model='openai:gpt-4o')")
        environment["OPENAI_BASE_URL"] = f"http://127.0.0.1:{model.server_port}/v1"
        environment["OPENAI_API_KEY"] = "made-up"
        command = [home / ".local/bin/zsmith", "serve", "bot.py", "--port", "0", "-Dlog.sink=none"]
        with subprocess.Popen(command, cwd=home, env=environment, stderr=subprocess.PIPE) as server:
            try:
                load(server, model.server_port)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
