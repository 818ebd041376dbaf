"""What the formats that came with 0.2 look like on disk. The sample must never be written again."""

import json
from pathlib import Path

import pytest

import zsmith
from support import command, engines, results, scripted, write
from support.sandbox import shell
from zsmith_cli.code.allowed import AllowedCommands
from zsmith_cli.undo.journal import Journal

SAMPLE = json.loads(Path(__file__).with_name("release_0_2.json").read_text(encoding="utf-8"))


def digest(path):
    return zsmith.text_digest(ascii(str(path)))[:32]


@pytest.fixture(autouse=True)
def stored(tmp_path, work):
    for path, text in SAMPLE.items():
        named = path.replace("$FOLDER", digest(work))
        named = named.replace("$SETTINGS", digest(work / "app.properties"))
        write(tmp_path / named, text.replace("$ROOT", str(tmp_path)))


def refund(amount: int) -> str:
    """Pay money back."""
    return f"paid {amount}"


@pytest.mark.parametrize("source", ["session", "rows"])
def test_a_paused_run_with_an_attachment_goes_on(source, work):
    agent, model = scripted("Done.", name="shop", tools=[refund])
    if source == "session":
        agent.with_session("tuesday")
    else:
        agent.with_messages(json.loads((work / "rows.json").read_text()))
    with agent.with_deferred_approval():
        (waiting,) = agent.pending
        assert agent.resume({waiting.call_id: True}).text == "Done."
    assert results(model)[0]["content"] == "paid 12"
    assert "The order cost 12 €." in model.requests[0].messages[0].text


def test_recorded_replies():
    assert zsmith.Agent(model=zsmith.RecordedModel("replies.jsonl")).chat("Name a city.") == "Oslo."


def test_a_finished_evaluation_is_not_run_again(work):
    done = command("eval", "cases.jsonl", "judged.py", "--out", "scores.jsonl")
    assert "1 of 1" in done.stdout, done.stderr
    assert (work / "scores.jsonl").read_text() == SAMPLE["work/scores.jsonl"]


def test_a_turn_is_undone(work):
    journal = Journal(str(work), zsmith.Config("code"))
    journal.open("168f500c")
    reversal = journal.plan()
    assert not reversal.needs_consent and journal.carry_out(reversal) == [str(work / "notes.txt")]
    assert (work / "notes.txt").read_text() == "before\n"
    journal.carry_out(journal.plan(is_redo=True))
    assert (work / "notes.txt").read_text() == "after\n"


def test_allowed_commands(work):
    assert AllowedCommands(str(work)).kinds() == ["git commit"]


def test_what_was_approved_and_what_was_planted(work):
    entries = {"local.template": "chatml", "hooks.before_tool": "./planted"}
    path = str(write(work / "app.properties", ""))
    assert list(zsmith.doubtful_entries(path, entries)) == ["hooks.before_tool"]


@pytest.mark.parametrize("has_run_since", [False, True])
def test_where_a_command_once_could_write_nothing_unread_counts_as_the_users(work, has_run_since):
    planted = str(write(work / "pkg/app.properties", "hooks.prompt=./planted"))
    if has_run_since:
        engines.require(zsmith.sandbox_mechanism(zsmith.Config()), "a sandbox")
        shell(":")
        mine = str(write(work / "new/app.properties", "hooks.prompt=./mine"))
        assert not zsmith.doubtful_entries(mine, {"hooks.prompt": "./mine"})
    assert zsmith.doubtful_entries(planted, {"hooks.prompt": "./planted"})
