#!/usr/bin/env python3
"""Times `zsmith extract` on Linux, on sheets of two sizes and a scripted service."""

import argparse
import http.server
import json
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

from measure import ROOT, heading, installed, row


class FirstWords(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # one packet for each reply

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name, total, *_ = request["messages"][-1]["content"].split()
        message = {"content": json.dumps({"name": name, "total": total})}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def measured(command, environment):
    """Return a command's seconds, and its peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:  # `ru_maxrss` would count this process too, which has forked it
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        time.sleep(0.05)
    assert process.returncode == 0
    return f"{time.perf_counter() - started:.1f}", f"{peak / 1024:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    sizes = parser.parse_args().rows
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), FirstWords)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    profile = {"provider": "openai", "model": "scripted", "api_key": "none"}
    profile["base_url"] = f"http://127.0.0.1:{server.server_port}/v1"
    settings = [f"-Dmodels.scripted.{key}={value}" for key, value in profile.items()]
    heading("Rows", "Seconds", "MB", "Seconds when repeated", "MB")
    with installed() as (_, environment):
        program = [sys.executable, ROOT / "dist" / "zsmith.pyz", "extract"]
        # The first start compiles the program, which takes more memory than any job.
        subprocess.run([*program, "--help"], env=environment, capture_output=True, check=True)
        for size in sizes:
            sheet = Path(environment["HOME"], f"{size}.csv")
            with sheet.open("w") as file:
                file.write("id,text\n")
                file.writelines(f"{each},Name{each} {each}.50 is due\n" for each in range(size))
            out = sheet.with_suffix(".out.csv")
            command = [*program, sheet, *settings]
            command += ["--model", "@scripted", "--column", "text", "--out", out]
            command += ["--fields", "name, total: decimal"]
            row(f"{size:,}", *measured(command, environment), *measured(command, environment))
            with out.open() as file:
                assert sum(line.endswith(".50,\n") for line in file) == size


if __name__ == "__main__":
    main()
