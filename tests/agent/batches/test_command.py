import json
import os
import subprocess
import sys

import pytest

from support import PROGRAM, call, command, eventually, python, write
from support.replies import reply
from support.server import STALL, Response


@pytest.fixture
def batch(chat, work):
    """Runs a batch on a model that says each conversation back, and returns it with the rows."""
    chat.check_types = False

    def say_back(request):
        return reply(chat.wire, "|".join(each["content"] for each in request.json["messages"]))

    chat.answer = say_back

    def run(name, content, *more):
        piped = content if name == "-" else ""
        if not piped:
            write(work / name, content)
        options = "--batch", name, "--out", "out.jsonl", "--system", "S", *more
        done = command("run", *options, input=piped, env=chat.environment())
        out = work / "out.jsonl"
        return done, list(map(json.loads, out.read_bytes().splitlines())) if out.exists() else []

    return run


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.jsonl", '"a, b"\n{"prompt": "ü"}'),
        ("in", '"a, b"\n"ü"'),
        ("in.json", '[\n  "a, b",\n  {"prompt": "ü"}\n]'),
        ("in.txt", "a, b\r\n\r\nü\r\n"),
        ("in.csv", '"prompt"\n"a, b"\n"ü"\n'),
        ("in.csv", "\ufeffid;Prompt;\r\n1;a, b;\r\n;;\r\n2;ü;\r\n"),
        ("in.tsv", "prompt\tid\na, b\t1\nü\t2".encode("utf-16")),
        ("-", '["a, b", "ü"]'),
        ("-", "a, b\nü\n"),
    ],
)
def test_what_people_have_is_read(batch, name, content):
    done, rows = batch(name, content)
    assert (done.returncode, [row["text"] for row in rows]) == (0, ["S|a, b", "S|ü"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("in.csv", "question\nWhy?", 'name the columns, one "prompt"'),
        ("in.csv", "prompt\na, b", "row 2 has a cell under no heading"),
        ("in.csv", 'prompt\nfine\n"open\nmore', "row 3 has a quote"),
        ("in.jsonl", '{"custom_id": 1, "body": {}}', "It has: custom_id, body"),
        ("in.json", '[\n"a",\n"b" "c"]', "line 3 is not JSON"),
        ("in.xlsx", b"PK\3\4\0\0\0\0\xff", "it is damaged"),
        ("-", "id,prompt\n1,a", "add --format lines, json or csv"),
    ],
)
def test_what_cannot_be_read_is_named_and_nothing_runs(batch, chat, name, content, cause):
    done, _ = batch(name, content)
    assert (done.returncode, chat.requests) == (1, []) and cause in done.stderr


def test_the_ending_or_the_option_decides_the_format(batch, work):
    _, rows = batch("in.txt", "Define these: model, prompt, token\n")
    assert [row["text"] for row in rows] == ["S|Define these: model, prompt, token"]
    (work / "out.jsonl").unlink()
    _, rows = batch("-", 'id,prompt\n1,"a, b"', "--format", "csv")
    assert [(row["id"], row["text"]) for row in rows] == [("1", "S|a, b")]


def test_results_are_csv_if_the_name_says_so(batch, chat, work):
    for _ in range(2):
        done, _ = batch("in.csv", "id,prompt\n=1+1,ü", "--out", "out.csv")
        assert done.returncode == 0 and len(chat.requests) == 1
        lines = (work / "out.csv").read_text("utf-8").splitlines()
        assert lines == ["\ufeffline,id,text,stop_reason,error,doubts", "2,'=1+1,S|ü,end_turn,,"]
    write(work / "out.csv", "line,my own notes\n")
    done, _ = batch("in.csv", "id,prompt\n=1+1,ü", "--out", "out.csv")
    assert done.returncode == 1 and (work / "out.csv").read_text() == "line,my own notes\n"


def test_a_script_takes_the_options_of_a_batch(chat, work):
    chat.will("HELLO")
    script = write(work / "shout.py", "from zsmith import Agent\nAgent().main()")
    options = "--batch", write(work / "in.txt", "hello"), "--out", "o.jsonl", "--system", "Shout."
    assert python(script, *options, env=chat.environment()).returncode == 0
    assert json.loads((work / "o.jsonl").read_text())["text"] == "HELLO"
    assert chat.sent["messages"][0]["content"] == "Shout."


def test_an_empty_batch_succeeds_with_a_warning(batch):
    done, rows = batch("in.jsonl", "\n")
    assert (done.returncode, rows) == (0, []) and "no prompts" in done.stderr


def test_other_fields_go_through_and_system_is_used(batch):
    _, (row,) = batch("in.csv", 'custom_id,system,text,prompt\n007,Be brief,t,"two\nlines"')
    assert (
        row.items()
        >= {"custom_id": "007", "input_text": "t", "text": "Be brief|two\nlines"}.items()
    )


def test_after_an_edit_only_new_prompts_run_and_no_result_is_lost(batch, chat, work):
    batch("in.txt", "one\ntwu\nthree")
    _, rows = batch("in.txt", "zero\none\ntwo\nthree")
    assert [(row["line"], row["text"][2:]) for row in rows] == list(
        enumerate(["zero", "one", "two", "three"], 1)
    )
    assert len(chat.requests) == 5 and "S|twu" in (work / "out.jsonl.old").read_text()


def test_a_row_that_did_not_finish_is_tried_again(batch, chat, work):
    _, (row,) = batch("in.txt", "one")
    write(work / "out.jsonl", json.dumps({**row, "stop_reason": "max_iterations"}))
    assert batch("in.txt", "one")[0].returncode == 0 and len(chat.requests) == 2


@pytest.mark.parametrize("status", [401, 404])
def test_an_error_that_every_row_would_get_stops_it(batch, chat, status):
    chat.answer = lambda _: Response({"error": {"message": "not for you"}}, status)
    done, _ = batch("in.txt", "\n".join(f"row {n}" for n in range(500)))
    assert "Stopping" in done.stderr and "not for you" in done.stderr
    assert done.returncode == 1 and len(chat.requests) < 250


def test_rows_that_always_fail_do_not_hold_up_new_ones(batch, chat):
    batch("in.txt", "one")
    say_back = chat.answer
    refusal = Response({"error": {"message": "no"}}, 400)
    chat.answer = lambda request: refusal if b"bad" in request.raw else say_back(request)
    _, rows = batch("in.txt", "one\n" + "bad\n" * 12 + "two", "-Dagent.map.parallel=1")
    assert rows[-1]["text"] == "S|two"


@pytest.mark.parametrize("line", ['["b", "a"] Sort this.', '{"a": 1} Is this valid?'])
def test_a_plain_line_may_start_like_json(batch, line):
    assert batch("in.txt", line)[1][0]["text"] == f"S|{line}"


@pytest.mark.parametrize(
    "change",
    ["--system=T", "--model=@test:gpt-4.1", "--tools=calculator", "-Dagent.temperature=0.9"],
)
def test_results_of_another_setup_are_set_aside(batch, chat, work, change):
    batch("in.txt", "a\nb")
    batch("in.txt", "a\nb", "-Dagent.map.parallel=1", "-Dagent.max.iterations=7")
    assert len(chat.requests) == 2
    done, rows = batch("in.txt", "a\nb", change)
    assert (done.returncode, len(chat.requests), len(rows)) == (0, 4, 2)
    assert len((work / "out.jsonl.old").read_text().splitlines()) == 2


def test_results_do_not_outlive_their_documents(batch, chat, work):
    for text in ("25 days", "25 days", "30 days"):
        if not chat.requests or text == "30 days":
            write(work / "docs/leave.txt", text)
        batch("in.txt", "a", "--documents", "docs")
    assert len(chat.requests) == 2


ACTING = "--tools", "write_any_file", "-Dtools.permissions.default=allow"


def paying(work):
    return call("write_any_file", path=str(work / "paid"), content="x", append=True)


def test_a_row_that_has_acted_is_not_repeated_unasked(batch, chat, work):
    del chat.answer
    chat.will(paying(work), Response({"error": "down"}, 400), paying(work), "Paid.")
    batch("in.txt", "Pay.", *ACTING)
    done, [row] = batch("in.txt", "Pay.", *ACTING)
    assert (work / "paid").read_text() == "x"
    assert done.returncode == 1 and "--repeat-actions" in done.stderr
    assert [(each["tool"], each["outcome"]) for each in row["calls"]] == [
        ("write_any_file", "success")
    ]
    done, [row] = batch("in.txt", "Pay.", *ACTING, "--repeat-actions")
    assert (done.returncode, row["text"], (work / "paid").read_text()) == (0, "Paid.", "xx")


def test_an_action_is_remembered_past_a_kill(batch, chat, work):
    del chat.answer
    chat.will(paying(work), STALL, paying(work), "Paid.")
    write(work / "in.txt", "Pay.")
    line = [sys.executable, PROGRAM, "run", "--batch", "in.txt", "--out", "out.jsonl", *ACTING]
    with subprocess.Popen(line, env={**os.environ, **chat.environment()}) as running:
        eventually(lambda: len(chat.requests) == 2)
        running.kill()
    done, _ = batch("in.txt", "Pay.", *ACTING)
    assert (done.returncode, (work / "paid").read_text()) == (1, "x")


@pytest.mark.parametrize("between", ['{"prompt": "Pay.", "system": "B"}', ""])
def test_an_action_is_remembered_past_a_change_to_its_row(batch, chat, work, between):
    del chat.answer
    chat.will("Hi.", paying(work), "Paid.", paying(work), "Paid again.")
    for row in ('{"prompt": "Pay.", "system": "A"}', between, '{"prompt": "Pay.", "system": "A"}'):
        batch("in.jsonl", f'"Hello."\n{row}', *ACTING, "-Dagent.map.parallel=1")
    assert (work / "paid").read_text() == "x"


DOUBTING = """
from zsmith import Agent, Reply, ScriptedModel
answer = Reply([{"type": "text", "text": "Yes."}], doubts=["No source."])
Agent(model=ScriptedModel([answer])).main()
"""


def test_a_repeated_batch_keeps_its_doubts_apart_from_the_inputs(work):
    write(work / "in.jsonl", '{"prompt": "Is it?", "doubts": null}')
    for _ in range(2):
        done = python(write(work / "a.py", DOUBTING), "--batch", "in.jsonl", "--out", "out.jsonl")
        row = json.loads((work / "out.jsonl").read_text())
        assert (row["doubts"], row["input_doubts"]) == (["No source."], None)
        assert "Unsure of 1 result" in done.stderr
