import subprocess
import sys

import pytest

from support import PROGRAM, execute


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
@pytest.mark.parametrize(
    ("redirect", "size"), [(">/dev/full", 5), (">/dev/full", 50_000), (">&-", 5)]
)
def test_an_answer_that_cannot_be_written_is_one_message(chat, redirect, size):
    line = f"{sys.executable} {PROGRAM} run hi -Dlog.sink=none {redirect}"
    done = execute("sh", "-c", line, env=chat.will("x" * size).environment())
    (message,) = done.stderr.splitlines()
    assert done.returncode == 1 and message.startswith("zsmith: Cannot write the answer")


def test_a_reader_that_has_had_enough_is_no_error(chat):
    line = [sys.executable, PROGRAM, "run", "hi", "-Dlog.sink=none"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    settings = [f"-D{key}={value}" for key, value in chat.will("x").settings().items()]
    with subprocess.Popen([*line, *settings], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
