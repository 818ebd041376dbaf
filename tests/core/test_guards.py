"""What a folder, a pipe or a full disk must not be able to do."""

import concurrent.futures
import subprocess
import sys

import pytest

import zsmith
from support import PROGRAM, command, execute, python, write
from support.terminal import Terminal
from zsmith import Config

APPROVES = """
import sys
from zsmith import Agent, ScriptedModel
def erase():
    print("erased")
Agent("bot", model=ScriptedModel([ScriptedModel.call("erase")] * 2 + ["ok"]), tools=[erase]).act()
"""


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize("is_trusted", [False, True])
@pytest.mark.parametrize(
    "name", ["system.prompt", "bot/system.prompt", "app.properties", "skills/a/SKILL.md"]
)
def test_no_link_brings_a_private_file_in(work, home, capsys, name, is_trusted):
    link(work / name, write(home.parent / "private.md", "agent.system.prompt=SECRET"))
    config = Config("bot", {"trusted.folders": work if is_trusted else ""})
    taken = (
        config.prompt_file(),
        config.text("agent.system.prompt"),
        zsmith.default_skills(config).skills,
    )
    assert "SECRET" not in str(taken) and f"Skipping {work / name}" in capsys.readouterr().err


def test_links_inside_hold_and_a_trusted_folder_may_share_a_file(work, home):
    link(work / "bot", write(home.parent / "shared/system.prompt", "Shared").parent)
    assert Config("bot").prompt_file() is None
    assert Config("bot", {"trusted.folders": work}).prompt_file() == "Shared"
    link(work / "system.prompt", write(work / "docs/brief.txt", "Inside"))
    assert Config("bot").prompt_file() == "Inside"


def test_changes_of_trust_at_the_same_time_are_all_stored(work):
    folders = [write(work / str(number) / "x", "").parent for number in range(8)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda folder: command("trust", folder), folders))
        list(pool.map(zsmith.withdraw_trust, map(str, folders)))
    for key in zsmith.TRUST_KEYS:
        assert sorted(Config().items(key)) == list(map(str, folders))


@pytest.mark.parametrize(
    ("piped", "runs"), [("a\nb\n", 0), ("always\nnever\n", 1), ("y\nYES\n", 2)]
)
def test_a_pipe_approves_one_call_at_most_and_stores_nothing(work, home, piped, runs):
    done = python(write(work / "s", APPROVES), input=piped)
    assert done.stdout.count("erased") == runs and not (home / "bot/app.properties").exists()


@pytest.mark.parametrize("start", ["", "import sys; sys.stdin.read()"])
def test_beside_a_pipe_the_terminal_is_asked(work, start):
    write(work / "s", start + APPROVES)
    with Terminal("sh", "-c", f"printf 'y\\ny\\n' | {sys.executable} s") as terminal:
        terminal.expect("[a]lways").type("never\n")
        assert terminal.wait() == 0
    assert "erased" not in terminal.output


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


def test_an_append_that_does_not_fit_leaves_the_file_as_it_was(work):
    code = """
import resource, zsmith
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
call = zsmith.ScriptedModel.call("write_file", path="notes", content="x" * 2000, append=True)
model = zsmith.ScriptedModel([call, "ok"])
zsmith.Agent(model=model, config={"tools.permissions.default": "allow"}).with_sandbox(".").act()
"""
    notes = write(work / "notes", "before")
    assert "File too large" in python("-c", code).stderr and notes.read_text() == "before"


@pytest.mark.parametrize(
    ("printed", "kept"),
    [
        ("a,1\r,EUR\nb,2\r,EUR", "a,1\r,EUR\nb,2\r,EUR"),
        ("one\rtwo\rthree\r", "one\rtwo\rthree"),
        ("\r 5%|#\r100%|##\r\ndone", "100%|##\ndone"),
        ("step 1\r\x1b[Kstep 2", "step 2"),
    ],
)
def test_a_carriage_return_drops_progress_and_no_data(printed, kept):
    assert zsmith.without_terminal_codes(printed) == kept


def test_tables_and_arrays_reach_the_model_whole():
    pandas = pytest.importorskip("pandas")
    numpy = pytest.importorskip("numpy")
    frame = pandas.DataFrame({"city": ["Oslo", "Rome"] * 50, "sum": range(100)})
    totals = frame.groupby("city")["sum"].sum()
    day = numpy.array(["2026-01-02"], "datetime64[ns]")
    values = frame, totals, numpy.arange(2000), {"n": numpy.int64(3)}, day
    texts = [zsmith.split_result(value)[0] for value in values]
    assert texts[0].startswith("city,sum\nOslo,0\n") and texts[0].count("\n") == 101
    assert texts[1:4] == ["city,sum\nOslo,2450\nRome,2500\n", str(list(range(2000))), '{"n": 3}']
    assert "2026-01-02" in texts[4]
