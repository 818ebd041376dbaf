"""What each contestant shares: the tool, the prompts, and a report of its peak memory."""

import sys

URL, TURNS = sys.argv[1], int(sys.argv[2])
SYSTEM, PROMPT = "Use the tool until you are told to stop.", "Begin."
SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}


def lookup(key: str) -> str:
    """Look a key up.

    Args:
        key: What to look up.
    """
    return f"RESULT-MARK {key} ".ljust(1024, "x")


def finish(answer):
    assert answer == "done", answer
    report_memory()


def report_memory():
    # Not getrusage, whose peak includes that of the process which started this one.
    with open("/proc/self/status") as status:
        print(next(line.split()[1] for line in status if line.startswith("VmHWM")))
