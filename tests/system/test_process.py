import codecs
import os
import signal
import sys
import threading
import tracemalloc
from pathlib import Path

import pytest

import zsmith
from support import eventually
from support.terminal import Terminal
from zsmith import CancelToken, Launch, child_environment, run_process


def shell(line, timeout=60, cancel=None, environment=None, **options):
    launch = Launch(["sh", "-c", line], environment or child_environment())
    return run_process(launch, timeout, cancel or CancelToken(), **options)[:2]


def is_gone(pid):
    status = Path(f"/proc/{int(pid)}/status")
    try:
        os.kill(int(pid), 0)
        return status.exists() and "zombie" in status.read_text()
    except (ProcessLookupError, FileNotFoundError):
        return True


@pytest.mark.parametrize("prefix", ["", "setsid"])
def test_it_returns_when_the_program_exits_not_when_the_pipe_ends(prefix):
    output, code = shell(f"{prefix} sleep 300 & echo $!")
    assert code == 0 and not is_gone(output)
    os.kill(int(output), signal.SIGKILL)


def test_a_job_in_the_background_survives_its_later_output(work):
    assert shell("(while [ ! -e go ]; do sleep 0.05; done; echo log; touch alive) & echo up") == (
        "up\n",
        0,
    )
    (work / "go").touch()
    eventually((work / "alive").exists)


def test_a_timeout_ends_the_whole_group_even_if_it_ignores_sigterm():
    output, code = shell("trap '' TERM; sleep 300 & echo $!; wait | cat; sleep 300", timeout=1)
    assert code is None
    eventually(lambda: is_gone(output))


def test_a_cancellation_ends_the_whole_group(work):
    cancel, note = CancelToken(), work / "pid"
    threading.Thread(
        target=lambda: eventually(lambda: note.exists() and note.read_text()) and cancel.cancel()
    ).start()
    with pytest.raises(zsmith.Cancelled):
        shell("sleep 300 & echo $! > pid; wait", cancel=cancel)
    eventually(lambda: is_gone(note.read_text()))


def test_nothing_waits_for_a_person():
    assert shell("cat; echo done") == ("done\n", 0)
    assert shell("read x < /dev/tty")[1]
    shell("git init -q && touch a && git add a")
    output, code = shell("git -c user.name=test -c user.email=test@example.test commit")
    assert code == 1 and "editor" in output


def test_a_flood_is_bounded_and_odd_bytes_are_replaced():
    output, code = shell("echo start; yes 語", timeout=0.3, limit=1000)
    assert code is None and output.startswith("start") and "bytes left out" in output
    assert len(output) < 1100 and "\ufffd" not in output[:-3]
    assert shell(r"printf 'a\376' >&2; exit 3") == ("a\ufffd", 3)


def test_no_key_reaches_a_child(monkeypatch):
    for name in (
        "ANTHROPIC_API_KEY",
        "ZSMITH_OPENAI_API_KEY",
        "AWS_BEARER_TOKEN_BEDROCK",
        "WORK_KEY",
    ):
        monkeypatch.setenv(name, "hush")
    environment = zsmith.child_environment(
        zsmith.Config(given={"models.w.api_key_env": "WORK_KEY"})
    )
    output = shell("env", environment=environment)[0]
    assert "HOME=" in output and "hush" not in output


def test_a_program_may_tidy_up_before_it_is_killed():
    assert shell("trap 'echo tidied; exit' TERM; sleep 300 & wait", timeout=2) == ("tidied\n", None)


def test_no_pager_starts_and_a_rebase_does_not_run_unedited(monkeypatch):
    for name, value in dict(PAGER="less", GIT_PAGER="less", GIT_SEQUENCE_EDITOR="true").items():
        monkeypatch.setenv(name, value)
    git = "git -c user.name=test -c user.email=test@example.test"
    shell(f"git init -q && for n in 1 2; do {git} commit -q --allow-empty -m $n; done")
    assert shell("echo $PAGER; git var GIT_PAGER") == ("cat\ncat\n", 0)
    output, code = shell(f"{git} rebase -i HEAD~1")
    assert code and "editor" in output


def test_a_program_cannot_read_from_our_terminal():
    code = """import zsmith as z
launch = z.Launch(["sh", "-c", "cat; read x < /dev/tty || echo no-tty"], z.child_environment())
print(z.run_process(launch, 20, z.CancelToken()).output)"""
    with Terminal(sys.executable, "-c", code) as terminal:
        terminal.expect("no-tty")


def test_a_flood_takes_no_memory_and_keeps_both_ends():
    tracemalloc.start()
    output, _ = shell("echo start; yes | head -c 50000000; echo end", limit=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.startswith("start") and output.endswith("end\n") and peak < 5_000_000


def test_on_windows_output_that_is_not_utf8_is_read_in_the_consoles_code_page(monkeypatch):
    codecs.register(lambda name: codecs.lookup("cp850") if name == "oem" else None)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        read = [zsmith.decode_output(x) for x in ("é✓".encode(), "Größe".encode("cp850"))]
    assert read == ["é✓", "Größe"]
