#!/usr/bin/env python3
"""What 20 idle coding sessions cost, and how quickly `zsmith fleet ls` answers. Linux."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from measure import ROOT, heading, installed, medians, row
from scripted_server import scripted_server

SESSIONS, SECONDS = 20, 20


def cpu_seconds(processes):
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in processes)
    return sum(int(x[11]) + int(x[12]) for x in fields) / os.sysconf("SC_CLK_TCK")


def megabytes(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


def measure(run, fleet, home):
    for _ in range(SESSIONS):
        run(*fleet, "new", "--model", "openai:gpt-4o", "Hello.")
    while run(*fleet, "ls").count(b"awaiting input") < SESSIONS:
        time.sleep(0.2)
    daemon = (home / ".zsmith/fleet/daemon.lock").read_text().strip()
    sessions = run("pgrep", "-P", daemon).decode().split()
    before = cpu_seconds([daemon, *sessions])
    time.sleep(SECONDS)
    share = (cpu_seconds([daemon, *sessions]) - before) / SECONDS
    ls, bare = medians([lambda: run(*fleet, "ls"), lambda: run(fleet[0], "-c", "")], 21)
    heading("Idle sessions", "CPU in all", "The largest", "The daemon", "`ls`", "Bare Python")
    sizes = [f"{size:.1f} MB" for size in (max(map(megabytes, sessions)), megabytes(daemon))]
    row(
        len(sessions),
        f"{share:.2%}",
        *sizes,
        f"{ls * 1000:.0f} ms ({ls / bare:.1f}x)",
        f"{bare * 1000:.0f} ms",
    )


def main():
    with installed() as (home, environment), scripted_server() as url:
        (home / "work").mkdir()
        environment.update(OPENAI_BASE_URL=f"{url}/0/v1", OPENAI_API_KEY="made-up")

        def run(*command):
            return subprocess.check_output(command, env=environment, cwd=home / "work", stderr=-3)

        run(sys.executable, "-m", "venv", "--without-pip", home / "venv")  # no package slows it
        run(sys.executable, ROOT / "zsinstall")
        fleet = [home / "venv/bin/python", home / ".local/bin/zsmith", "fleet"]
        try:
            measure(run, fleet, home)
        finally:
            run(*fleet, "shutdown")


if __name__ == "__main__":
    main()
