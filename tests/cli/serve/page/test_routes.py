"""The page's routes, without a browser."""

import base64
import json
import os
import signal
import sys
import threading

from support import PYZ, call, eventually, write
from support.page import Visitor
from support.server import STALL, Response
from support.serving import Serving

ID = "0123456789abcdef" * 2
CHAT = f"conversations/{ID}"
# A conversation and a table in version 1 of their format.
STORED = {
    "conversations": [
        {"format": "zsmith-page", "version": 1, "title": "Hi"},
        {"kind": "prompt", "text": "Hi", "files": []},
        {"kind": "text", "text": "Hello.", "sources": [], "doubts": []},
        {"kind": "end", "stop_reason": "end_turn", "message": "", "pending": [], "unheard": []},
    ],
    "tables": [
        {"format": "zsmith-page", "version": 1, "title": "who"},
        {
            "kind": "table",
            "fields": "who",
            "from": "",
            "documents": "0",
            "sheet": "0",
            "columns": [{"name": "who", "kind": "text", "choices": [], "is_in_list": False}],
            "total": 1,
        },
        {
            "kind": "rows",
            "source": "a.txt",
            "rows": [{"cells": {"who": "Zoë"}, "evidence": {}, "check": ["who"], "read": {}}],
            "has_failed": False,
        },
        {"kind": "end", "stop_reason": "end_turn", "message": ""},
    ],
}


def kinds(entries):
    return [entry["kind"] for entry in entries]


def test_the_archive_serves_the_page_for_a_bare_model(chat, monkeypatch, work):
    monkeypatch.setattr("support.serving.PROGRAM", PYZ)
    opener = write(work / "opener", '#!/bin/sh\necho "$1 $SOME_API_KEY" > opened\n')
    opener.chmod(0o755)
    env = {**chat.environment(), "BROWSER": str(opener), "SOME_API_KEY": "secret"}
    chat.will("Hello.")
    with Serving("serve", "--model", "@test", "--open", env=env) as server:
        page = server.ask("/")
        assert "default-src 'none'" in page.getheader("Content-Security-Policy")
        assert "<title>" in page.text and server.ask("/page/app.js").status == 200
        assert Visitor(server).chat("Hi")[1][1]["text"] == "Hello."
        assert Visitor(server).ask("tables").status == 404
        if sys.platform == "linux":
            eventually(lambda: (work / "opened").exists() and (work / "opened").read_text())
            assert (work / "opened").read_text().split() == [server.url]


def test_only_its_own_page_and_listed_origins_may_call(serve, clerk):
    server = serve(clerk, "-Dserve.origins=https://ours.example")
    visitor = Visitor(server)
    assert visitor.ask("status", Origin=server.url).status == 200
    for origin in "null", "http://127.0.0.1:1", "https://a.example":
        assert visitor.ask("status", Origin=origin).status == 403
    assert visitor.ask("status", Host="a.example", Origin="http://a.example").status == 421
    assert server.ask("/api/status").status == 400
    assert server.ask("/chat", "hi", Origin=server.url).status == 403
    allowed = visitor.ask(CHAT, method="OPTIONS", Origin="https://ours.example")
    assert allowed.getheader("Access-Control-Allow-Methods") == "*"

    server = serve(clerk, "-Dserve.token=t")
    statuses = [server.ask(path).status for path in ("/", "/page/app.js", "/api/status", "/page/x")]
    assert statuses == [200, 200, 401, 401]


def test_bad_requests_are_refused_and_change_nothing(serve, clerk, chat, work):
    chat.will(call("refund", order="A-1"), "Done.")
    visitor = Visitor(serve(clerk))
    messages = [{}, {"text": " "}, {"text": "a", "files": 3}, {"text": "a", "files": [{"name": 1}]}]
    assert {visitor.ask(f"{CHAT}/messages", body).status for body in messages} == {400}
    assert [visitor.ask(x).status for x in (CHAT, "conversations/{id}", "../page/..")] == [404] * 3

    _, entries = visitor.chat("Refund it", CHAT)
    [pending] = entries[-1]["pending"]
    approval = {"call_id": pending["call_id"], "approve": True}
    assert visitor.ask(f"{CHAT}?after=-1").status == 400
    for status, body in [
        (400, {"decisions": [{**approval, "approve": "no"}]}),
        (409, {"decisions": []}),
        (409, {"decisions": [{**approval, "approve": False}, approval]}),
        (409, {"decisions": [approval], "after": 1}),
    ]:
        assert visitor.ask(f"{CHAT}/decisions", body).status == status
    stranger = Visitor(visitor.server)
    assert stranger.ask(f"{CHAT}/decisions", {"decisions": [approval]}).status == 404
    stranger.ask(CHAT, method="DELETE")
    assert not (work / "refunds").exists()

    visitor.post(f"{CHAT}/decisions", decisions=[approval])
    assert kinds(visitor.entries(CHAT)[2:]) == ["decisions", "call", "result", "text", "end"]
    assert visitor.ask(f"{CHAT}/decisions", {"decisions": [approval]}).status == 409
    assert (work / "refunds").read_text() == "A-1\n"


def test_an_upload_stays_in_its_folder_and_is_not_kept(serve, clerk, chat, work, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(write(work / "temporary/kept", "").parent))
    chat.will("Read.")
    names = ["../../up.txt", "..", "語" * 300 + ".txt", "a.txt", "a.txt"]
    files = [{"name": name, "data": base64.b64encode(b"milk").decode()} for name in names]
    _, [prompt, *_] = Visitor(serve(clerk)).chat("Read", files=files)
    assert prompt["files"] == [".._.._up.txt", "file", "語" * 65 + ".txt", "a.txt", "a.txt"]
    assert str(chat.sent).count("milk") == 5 and os.listdir(work / "temporary") == ["kept"]


def test_jobs_are_bounded_stopped_by_deleting_and_awaited_at_the_end(serve, clerk, chat, home):
    go_on = threading.Event()
    chat.will(STALL, lambda _: go_on.wait() and "Late.")
    server = serve(clerk, "-Dserve.max.requests=1")
    visitor = Visitor(server)
    visitor.post(f"{CHAT}/messages", text="wait")
    assert chat.stalled.wait(60)
    assert visitor.ask(f"{CHAT}/messages", {"text": "again"}).status == 409
    assert Visitor(server).ask(f"{CHAT}/messages", {"text": "me too"}).status == 503
    assert visitor.ask(CHAT, method="DELETE").status == 200
    assert chat.hung_up.wait(60) and not list(home.rglob("*.jsonl"))

    eventually(lambda: visitor.ask(f"{CHAT}/messages", {"text": "slow"}).status == 200)
    server.process.send_signal(signal.SIGTERM)
    eventually(lambda: len(chat.requests) == 2)
    go_on.set()
    assert server.process.wait() == 0
    assert Visitor(serve(clerk), visitor.key).entries(CHAT)[1]["text"] == "Late."


def test_stored_logs_open_and_damage_is_skipped(serve, receipts, chat, home):
    server = serve("--documents", receipts)
    visitor = Visitor(server)
    visitor.chat("Zoë", CHAT)
    [made] = home.glob("zsmith/page/conversations/*/*.jsonl")
    for kind, lines in STORED.items():
        path = home / "zsmith/page" / kind / made.parent.name / f"{'f' * 32}.jsonl"
        write(path, "".join(json.dumps(line) + "\n" for line in lines) + '{"kind": "cut')
        assert visitor.entries(f"{kind}/{'f' * 32}") == lines[1:]
    assert "Skipped 1 damaged" in server.log()
    table = f"tables/{'f' * 32}"
    visitor.post(f"{table}/corrections", source="a.txt", row=0, column="who", value="Zoe")
    assert visitor.ask(f"{table}/csv").text.split() == ["\ufeffsource,who,check", "a.txt,Zoe,"]
    assert "other documents" in visitor.ask(f"{table}/resume", {}).text


def test_no_file_is_served_but_the_documents(serve, receipts, work):
    write(work / "outside.txt", "secret")
    write(receipts / "app.properties", "secret")
    write(receipts / ".hidden.csv", "a\nsecret")
    (receipts / "link.csv").symlink_to(work / "outside.txt")
    visitor = Visitor(serve("--documents", receipts))
    assert visitor.ask("documents/file?name=old/c.txt").text.startswith("=Cy")
    for name in "../outside.txt", work / "outside.txt", "app.properties", ".hidden.csv", "link.csv":
        for route in "file", "passage":
            assert visitor.ask(f"documents/{route}?name={name}").status == 404
        assert visitor.ask(f"tables/{ID}", {"fields": "who", "from": str(name)}).status == 404
    assert visitor.ask("documents/file?name=%00").status == 404
    assert "secret" not in str(visitor.table("who")[1])


def test_what_a_hook_withholds_is_not_shown(serve, chat, work):
    write(work / "docs/pay.txt", "The bonus is paid in May. Ann gets 9000.")
    hook = "lambda name, arguments, result: result.replace('9000', 'X')"
    source = f"from zsmith import Agent\nagent = Agent().with_hook('after_tool', {hook})"
    chat.will(call("search_documents", query="bonus"), "In May. <quote>paid in May</quote>")
    visitor = Visitor(serve(write(work / "a.py", source), "--documents", "docs"))
    _, entries = visitor.chat("When is the bonus paid?")
    assert entries[-2]["sources"][0]["passage"] == ["The bonus is ", "paid in May.", " Ann gets X."]
    assert visitor.ask("documents/file?name=pay.txt").status == 404
    write(work / "docs/pay.csv", "who,pay\nAnn,9000")
    assert visitor.ask(f"tables/{ID}", {"fields": "who", "from": "pay.csv"}).status == 404


def test_a_scripts_own_documents_are_not_served(serve, receipts, work):
    write(work / "private/b.txt", "secret")
    source = "from zsmith import Agent\nagent = Agent().with_documents('private')"
    visitor = Visitor(serve(write(work / "a.py", source), "--documents", receipts))
    names = "in/b.txt", "private/b.txt"
    assert [visitor.ask(f"documents/file?name={name}").status for name in names] == [200, 404]
    assert "private" not in str(visitor.table("who")[1])


def test_a_sheet_that_has_changed_is_not_read_on(serve, receipts):
    write(receipts / "rows.csv", "text,desk\nAnn 1.00,a\nBob 2.00,b")
    visitor = Visitor(serve("--documents", receipts))
    path, _ = visitor.table("total: decimal", "rows.csv")
    write(receipts / "rows.csv", "text,desk\nCy 3.00,c\nAnn 1.00,a\nBob 2.00,b")
    assert "rows.csv has changed" in visitor.ask(f"{path}/resume", {}).text


def test_a_repeat_is_done_once_and_a_reason_outlasts_a_failure(serve, clerk, chat):
    chat.will(call("refund", order="A-1"), Response({}, 500), "Understood.")
    visitor = Visitor(serve(clerk))
    visitor.chat("Refund it", CHAT, after=0)
    _, [_, pause] = visitor.chat("Refund it", CHAT, after=0)
    denial = {"call_id": pause["pending"][0]["call_id"], "approve": False, "reason": "Too late."}
    for _ in range(2):
        visitor.post(f"{CHAT}/decisions", decisions=[denial], after=2)
    assert visitor.entries(CHAT)[-1]["stop_reason"] == "error"
    visitor.chat("Well?", CHAT)
    assert str(chat.sent).count("Too late.") == 1 and len(chat.requests) == 3


def test_a_command_lives_through_the_approvals_of_its_run(serve, chat, work):
    source = "from zsmith import Agent\nagent = Agent().with_coding_tools()"
    typing = call("write_stdin", session_id="proc-1", data="echo\n")
    chat.will(call("shell", command="rev", interactive=True, timeout_secs=0.1), typing, "Done.")
    visitor = Visitor(serve(write(work / "a.py", source)))
    _, entries = visitor.chat("Go", CHAT)
    while pending := entries[-1]["pending"]:
        approval = {"call_id": pending[0]["call_id"], "approve": True}
        visitor.post(f"{CHAT}/decisions", decisions=[approval])
        entries = visitor.entries(CHAT)
    assert "proc-1 is running" in chat.sent["messages"][-1]["content"]


def test_corrections_are_checked_and_outlast_a_second_reading(serve, receipts, chat):
    chat.fails_at = ["Bob", "Cy"]
    visitor = Visitor(serve("--documents", receipts))
    assert "colon is missing" in visitor.ask(f"tables/{ID}", {"fields": "total int"}).text
    path, _ = visitor.table("who, paid: yes|no, date: date, lines: [price: decimal]")

    def correct(source, column, value, row=0):
        body = {"source": source, "row": row, "column": column, "value": value}
        return visitor.ask(f"{path}/corrections", body).status

    wrong = [("lines.price", "1,50"), ("date", "2026-02-30"), ("paid", "maybe"), ("source", "x")]
    assert {correct("a.txt", column, value) for column, value in wrong} == {400}
    assert [correct("z.txt", "who", "x"), correct("a.txt", "who", "x", row=2)] == [404, 404]
    assert correct("b.txt", "check", "") == 409  # it would pass for a source without values
    right = [("a.txt", "who", "=Zoe"), ("a.txt", "lines.price", "-1"), ("b.txt", "who", "Robert")]
    assert {correct(*each) for each in right} == {200} and correct("b.txt", "check", "") == 200

    chat.fails_at = []
    visitor.post(f"{path}/resume")
    assert any("Nothing checks paid" in each.get("text", "") for each in visitor.entries(path))
    assert visitor.ask(f"{path}/csv").text.splitlines()[1:] == [
        "a.txt,'=Zoe,yes,2026-03-25,-1,",
        "a.txt,'=Zoe,yes,2026-03-25,9.00,",
        "b.txt,Robert,,,,",
        "old/c.txt,'=Cy,yes,2026-03-26,,lines",
    ]


def test_indexing_shows_its_progress_and_a_question_waits_for_it(serve, chat, work, monkeypatch):
    write(work / "docs/lease.pdf", b"%PDF-1.4")
    slow = "#!/bin/sh\nwhile [ ! -e '{}' ]; do sleep 0.05; done; exit 1\n".format(work / "go")
    write(work / "bin/pdftotext", slow).chmod(0o755)
    monkeypatch.setenv("PATH", f"{work / 'bin'}{os.pathsep}{os.environ['PATH']}")
    chat.will("Hello.")
    visitor = Visitor(serve("--documents", "docs"))
    indexing = "Indexing 1 of 1: lease.pdf"
    eventually(lambda: visitor.get("status")["progress"] == indexing)
    visitor.post(f"{CHAT}/messages", text="Hi")
    eventually(lambda: visitor.get(CHAT).get("progress") == indexing)
    write(work / "go", "")
    assert kinds(visitor.entries(CHAT)) == ["prompt", "text", "end"]
    assert "lease.pdf" in visitor.get("status")["problems"][0]
