"""Each parser of ours on damaged input: it gives a usable value or its own error, and it ends."""

import contextlib
import json
import os
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

import zsmith
from support import ROOT, call, scripted, write
from support.documents import document_text, word_bytes, workbook_bytes
from support.fuzzing import cut_up, variations
from support.replies import reply
from support.server import encoded
from support.service import WIRES
from support.toys import TEMPLATES
from zsmith import Agent, ConfigError, Tools, ZsmithError
from zsmith_cli.agents.mcp_files import servers_in
from zsmith_cli.analyze.page import render_report
from zsmith_cli.analyze.timeline import chrome_trace
from zsmith_cli.browser.devtools import MessageSplitter
from zsmith_cli.code.routine import is_routine, simple_commands
from zsmith_cli.evaluation.cases import read_cases
from zsmith_cli.fleet.operations import Fleet
from zsmith_cli.fleet.table import table
from zsmith_cli.forge.shelf import read_workflow
from zsmith_cli.forge.workflow import BadPlan
from zsmith_cli.pull.convert import Tensor, write_header

CASES = int(os.environ.get("ZSMITH_TEST_FUZZ_CASES", 300))
STORED = json.loads((ROOT / "tests/stored/release_0_1.json").read_text(encoding="utf-8"))
TARGETS = {}


def fuzzed(*samples):
    def register(check):
        TARGETS[check.__name__] = check, [encoded(sample) for sample in samples]
        return check

    return register


def stored(part):
    return [text for path, text in STORED.items() if part in path and "index" not in path]


def is_sound(*texts):
    return all(zsmith.well_formed(text) == text for text in texts)


@fuzzed("# note\na.b = c\\\n  d\nkey\\ one:\\u00e9\\t \ndir=C:\\users\\new\\\n!x\nlast\\")
def properties(data):
    path = str(write(Path("app.properties").resolve(), data))
    with contextlib.suppress(ConfigError):
        before = zsmith.read_properties(path)
        assert is_sound(*before, *before.values())
        zsmith.store_property(path, "added", "C:\\ é")
        assert zsmith.read_properties(path) == {**before, "added": "C:\\ é"}


@fuzzed(
    '---\nname: "a\\u00e9\\\n  b" # c\ndescription: >-\n  one\n\n  two\nm:\n  - x: 1\n---\nBody',
    "---\n'name': 'it''s' # a\n  # b\ndescription: |2\n  Use for: logs\nhint: [a] [b] # c\n...\nx",
)
def frontmatter(data):
    with contextlib.suppress(ValueError):
        fields, body = zsmith.split_frontmatter(zsmith.shown_text(data))
        assert is_sound(body, *(fields or {}).values())


def served(pieces, content_type):
    """Stands in for the connection alone: everything above it is real."""
    response = SimpleNamespace(status=200, url="http://127.0.0.1:1/", drain=lambda: None)
    response.header = lambda name: content_type if name == "Content-Type" else ""
    response.chunks_within = lambda *_: iter(pieces)
    return SimpleNamespace(open=lambda *_: contextlib.nullcontext(response))


def outcome(wire, pieces, content_type):
    """Two turns, so that what was read is also stored and sent again."""
    provider, model, _ = WIRES[wire]
    profile = dict(provider=provider, model=model, base_url="http://127.0.0.1:1")
    settings = {f"models.x.{key}": value for key, value in profile.items()}
    settings.update({"model": "@x", "http.retry.attempts": 1, "log.sink": "none"})
    agent = Agent(tools=[Tools.CALCULATOR], config=settings, max_iterations=2)
    zsmith.conversation_of(agent).open_model().client = served(pieces, content_type)
    with contextlib.suppress(ZsmithError):
        result = agent.run("hi")
        assert is_sound(result.text) and all(type(n) is int and n >= 0 for n in result.usage)
    for message in zsmith.conversation_of(agent).history.messages:
        list(map(zsmith.checked_block, message.content))
    return [message.text for message in zsmith.conversation_of(agent).history.messages]


def add_wire(wire, stream):
    sample = reply(wire, "Hé <think>", call("calculator", operation="add", a=1, b=2), stream=stream)
    kind = sample.headers["Content-Type"]

    def check(data):
        assert outcome(wire, [data], kind) == outcome(wire, list(cut_up(data)), kind)

    check.__name__ = f"{wire}-{'stream' if stream else 'whole'}"
    fuzzed("".join(sample.body))(check)


for each_wire in WIRES:
    add_wire(each_wire, stream=True)
    add_wire(each_wire, stream=False)


def gguf_header():
    metadata = {"name": "toy", "count": 2, "tokens": ["a", "b"], "types": [1, 3], "flag": True}
    pieces = []
    write_header(SimpleNamespace(write=pieces.append), metadata, [Tensor("t", [2, 2], 0, 8)])
    return b"".join(pieces) + bytes(40)


@fuzzed(gguf_header())
def gguf(data):
    with write(Path("m.gguf"), data).open("rb") as file, contextlib.suppress(ValueError):
        zsmith.GgufHeader(file).tensor_sizes()
        assert file.tell() <= len(data)


@fuzzed(*TEMPLATES.values(), (ROOT / "tests/providers/local/snippets.jinja").read_text("utf-8"))
def templates(data):
    question = zsmith.Message("user", [zsmith.text_block("Hi")])
    request = zsmith.Request("Be brief.", [question], [zsmith.calculator_tool._spec])
    with contextlib.suppress(zsmith.TemplateError):
        assert is_sound(zsmith.ChatFormat(zsmith.shown_text(data), {}).render(request).text)


@fuzzed("git log --oneline -5 | head -n 3; ls 'a b' 2>&1 && grep -rn \"x y\" src\nsed -n 1,5p a")
def shell_lines(data):
    line = data.decode(errors="replace")
    if is_routine(line, os.getcwd(), os.getcwd(), True):
        line = line.replace("2>&1", " ")  # shlex knows no redirections
        words = [word for command in simple_commands(line) for word in command]
        reader = shlex.shlex(line, True, True, "&|;")
        reader.whitespace_split, reader.commenters = True, ""
        assert [x for x in reader if x.strip("&|;")] == [x for x in words if x.strip("&|;")]


@fuzzed(b'{"id": 1, "result": {"a": "\xc3\xa9"}}\0{"method": "x", "params": {}}\0[1]\0{"id": 2')
def devtools(data):
    splitter = MessageSplitter()
    pieces = [message for piece in cut_up(data) for message in splitter.feed(piece)]
    assert repr(pieces) == repr(list(MessageSplitter().feed(data)))


@fuzzed(*stored("/recordings/"))
def recordings(data):
    with contextlib.suppress(ConfigError):
        path = write(Path("r.jsonl"), data)
        assert is_sound(*(finding.line() for finding in zsmith.RunDiagnostics.diagnose(path)))
        if runs := list(zsmith.records_by_run(zsmith.read_records(path)).values()):
            render_report("r", runs), json.dumps(chrome_trace(runs), allow_nan=False)


@fuzzed(*stored("monday.jsonl"))
def sessions(data):
    """The scripted model rejects a history that a service would."""
    write(Path(zsmith.home_path("zsmith", "sessions", "s.jsonl")), data)
    with scripted("ok", log_sink="none")[0] as agent, contextlib.suppress(ConfigError):
        assert agent.with_session("s").chat("hi") == "ok"


@fuzzed(*stored("/episodes/2"), *stored("/transcripts/1"))
def memory_pages(data):
    write(Path("memory/episodes/a.html"), data), write(Path("memory/transcripts/a.html"), data)
    for cache in Path("memory").glob("*/.cache"):
        cache.unlink()
    assert is_sound(*(x.content for x in zsmith.EpisodicMemoryStore("memory").recall()))
    log = zsmith.TranscriptLog("memory")
    assert all(map(log.read, log.run_ids()))


@fuzzed(*stored("/workflows/"))
def workflows(data):
    with contextlib.suppress(ConfigError, BadPlan):
        assert read_workflow(str(write(Path("w.json"), data))).workflow.checked().final_steps()


@fuzzed(*stored("/session.json"))
def fleet_records(data):
    write(Path(zsmith.home_path("fleet", "sessions", "168f500c", "session.json")), data)
    fleet = Fleet()
    assert table(fleet.sessions()) and fleet.loops() is not None


@fuzzed('<base href="/a"><main><h1>T&eacute;</h1><a href="b">c</a><pre>d</pre><td>e<img alt=f>')
def web_pages(data):
    assert isinstance(zsmith._page_text(data, "text/html", "http://a.test/"), str)


@fuzzed("0.0,,%;[Red](#,##0.00 [$€-407]);# ?/8", "[<9]0.0E+00;d mmmm yy [h]:mm:ss.0 AM/PM")
def number_formats(data):
    with contextlib.suppress(ArithmeticError, ValueError):  # the cell then shows its raw value
        for value in (-1.5, 0, 45356.6):
            assert isinstance(zsmith.shown_number(value, data.decode(errors="replace")), str)


@fuzzed('<row><c r="B1" t="s"><v>0</v></c><c s="0"><f>A1</f><v>1.5</v></c></row>')
def workbooks(data):
    for book in (workbook_bytes(data, "<si><t>a</t></si>"), b"PK\3\4" + data):
        with contextlib.suppress(zsmith.UnreadableDocument):
            assert is_sound(document_text(book, "a.xlsx"))


@fuzzed('Title\n\na;b;c\n"x\ny";1.234,50 €;05/03/2026\nTotal;(1);5 May 2026\n')
def sheets(data):
    with contextlib.suppress(zsmith.UnreadableDocument):
        document = zsmith.read_document(data, zsmith.Reading("a.csv", zsmith.Config()))
        shape, rows = zsmith.typed_sheet(document.sheets[0])
        assert all(len(row) == len(shape.columns) for row in rows)


@fuzzed("*** Begin Patch\n*** Update File: a\n@@ a\n b\n-c\n+d\n*** End of File\n*** End Patch")
def patches(data):
    with contextlib.suppress(zsmith.ToolError, ValueError):
        for edit in zsmith.edits_in_patch(data.decode(errors="replace")):
            assert isinstance(zsmith.with_hunks("a\nb\nc\n", edit.get("hunks", [])), str)


@fuzzed(
    '<p><pPr><numPr/></pPr><r><rPr baseline="9"/><t>a</t><sym font="Symbol" char="F06D"/></r></p>',
    '<tbl><tr><tc><tcPr><gridSpan val="2"/></tcPr><p><r><t>b</t></r></p></tc></tr></tbl>',
)
def word_files(data):
    document = word_bytes(b'<document xmlns="w"><body>%s</body></document>' % data)
    with contextlib.suppress(zsmith.UnreadableDocument):
        assert is_sound(document_text(document, "a.docx"))


@fuzzed('vacation "days" NEAR(a b) -x col:y* 休暇 Łódź 1,000 hand-\nbook')
def document_queries(data):
    is_first = not Path("papers").exists()
    write(Path("papers/a.txt"), "Vacation days")
    index = zsmith.DocumentIndex(zsmith.DocumentCollection(["papers"]), zsmith.Config())
    if is_first:
        index.refresh()
    hits = index.search(data.decode(errors="surrogateescape"), 5).hits
    assert [hit.name for hit in hits] in ([], ["a.txt"])


@fuzzed(
    'id;Prompt;system\r\n1;"a ""b""\nc";d\r\n2;e;\r\n',
    '{"prompt": "a", "system": "b", "id": 1}\n"c"\n',
    '[{"prompt": "a", "more": [1]}, "b"]',
)
def batches(data):
    with contextlib.suppress(ConfigError):
        entries = zsmith.read_prompts(str(write(Path("batch"), data)), zsmith.Config())
        assert all(isinstance(entry["prompt"], str) for entry in entries.values())


@fuzzed(
    '{"id": 1, "prompt": "a", "contains": ["b"], "matches": "(c|d){2}", "output_type": "int"}',
    '{"prompt": "a", "calls": [{"tool": "t", "arguments": {}}], "no_calls": true, "check": "f"}',
)
def evaluation_cases(data):
    with contextlib.suppress(ConfigError):
        cases = read_cases(str(write(Path("cases.jsonl"), data)), {"agent": Agent, "f": all})
        assert all(case.fields["prompt"].strip() for case in cases)


@fuzzed('// a\n{"servers": {"b": {"url": "http://c/*"}, /* d */ "e": {"args": ["\\"",],},}}')
def mcp_files(data):
    with contextlib.suppress(ConfigError):
        assert all(isinstance(name, str) for name in servers_in("m.json", zsmith.shown_text(data)))


@fuzzed(
    '[{"role": "user", "content": "a"}, {"role": "assistant", "version": 1, "content": ['
    '{"type": "text", "text": "b"}, {"type": "tool_use", "id": "c", "name": "d", "input": {}}]},'
    '{"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "e"}]}]'
)
def message_rows(data):
    """The scripted model rejects a history that a service would."""
    try:
        rows = zsmith.parse_json(data.decode())
    except ValueError:
        return
    with scripted("ok", log_sink="none")[0] as agent, contextlib.suppress(ConfigError):
        assert agent.with_messages(rows).chat("hi") == "ok"


@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input(name):
    check, samples = TARGETS[name]
    for data in variations(samples, CASES):
        try:
            check(data)
        except Exception as error:
            raise AssertionError(f"on {data!r:.5000}") from error


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("frontmatter", b"---\na: 'b' " + b"# " * 200 + b"\n  c\n---\n"),
        ("shell_lines", b'cat "a\0b"'),
        ("sessions", TARGETS["sessions"][1][0].replace(b'"text":"', b'"text":"","was":"')),
        ("sessions", TARGETS["sessions"][1][0].replace(b"bees", rb"\ud83d")),
        ("sessions", TARGETS["sessions"][1][0].replace(b"bees", b"\xed\xa0\xbd")),
        ("fleet_records", TARGETS["fleet_records"][1][0].replace(b'"168f500c"', rb'"\ud83d"')),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rare_damage(name, data):
    TARGETS[name][0](data)
