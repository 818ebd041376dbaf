import contextlib
import os
import pickle
import re
import sqlite3

import pytest

import zsmith
from support import call, command, scripted, use, write
from support.documents import search, sources, with_documents, word
from zsmith import Agent, ConfigError


@pytest.fixture
def docs(work):
    return write(work / "docs/rules.md", "# Rules\n\n## Leave\nVacation is 25 days.\n").parent


def read(root, path, **more):
    agent = scripted(llm_context_window=4000)[0].with_documents(root)
    return use("read_document", agent=agent, path=path, **more)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Parking permits", "PARKED permit"),
        ("Résumé für Zoë", "resume"),
        ("resume", "re\u0301sume\u0301"),
        ("Die Straße", "STRASSE"),
        ("o\ufb03ce", "office"),
        ("Alle Rechnungen", "Rechnung"),
        ("Условия отпуска", "отпуск"),
        ("员工每年有十五天年假。", "年假有几天？"),
        ("有給休暇は二十日です", "休暇"),
        ("我的猫", "猫"),
        ("연차휴가는 15일", "휴가"),
        ("It costs 12,500.00", "12500"),
        ("Acme™", "acme"),
        ("a reim-\nbursement", "reimbursement"),
        ("ΑΔΕΙΑ", "άδεια"),
        ("Łódź", "lodz"),
        ("พนักงานลาพักร้อนได้", "พักร้อน"),
        ("Invoice INV-2291", "inv-2291"),
        ("10452,120,Ann", "10452"),
        ("452,120,Ann", "452"),
        ("Die Mietkaution beträgt 900", "Kaution"),
        ("Frau Müller", "Mueller"),
        ("Frau Mueller", "Müller"),
        ("Frau Müller", "muller"),
        ("son œuvre", "oeuvre"),
    ],
)
def test_what_is_found(docs, text, query):
    write(docs / "a.txt", text)
    assert search(query, docs).startswith(f"[a.txt]\n{text}\n\n[Matches: ")


@pytest.mark.parametrize(
    "query", ['"', "a AND (", "body:x NEAR(", "*", "' OR 1;--", "\0", "²", "€"]
)
def test_a_query_is_only_text(docs, query):
    assert search(query, docs).startswith("No passage")
    assert sources(search(f"{query} vacation", docs)) == ["rules.md, Leave"]


def test_passages_are_ranked_and_placed_and_a_table_keeps_its_header(docs):
    rows = "".join(f"n{number};{number}\n" for number in range(900))
    write(docs / "t.csv", f"Stock list;\nName;Count\n{rows}")
    write(
        docs / "p.html",
        "<main>Hi</main><h2>Pay</h2><p>Salary comes monthly, not in vacation.<script>x</script>",
    )
    assert sources(search("salary vacation", docs)) == ["p.html, Pay", "rules.md, Leave"]
    found = search("n700", docs)
    assert re.match(r"\[t.csv, row \d+\] \(offset \d+\)\nName \| Count\nn\d+ \| ", found)
    offset = int(re.search(r"offset (\d+)", found)[1])
    assert read(docs, "t.csv", offset=offset).split("\n")[1] == found.split("\n")[2]


def test_results_fit_the_window_and_paging_loses_nothing(docs):
    text = "".join(f"Line {number} is about tea.\n" for number in range(2000))
    write(docs / "long.txt", text)
    assert 1000 < len(search("tea", docs, llm_context_window=4000)) <= 2000
    pages, offset = [], 0
    while offset is not None:
        page = read(docs, "long.txt", offset=offset)
        more = re.search(r"\n\[Read on with offset=(\d+).*", page)
        assert len(page) <= 2000
        pages.append(page[: more and more.start()].partition("\n")[2])
        offset = more and int(more[1])
    assert "\n".join(pages) == text.rstrip() and "has only" in read(docs, "long.txt", offset=10**6)


def test_only_changed_files_are_read_again_and_the_index_is_private(docs, home, monkeypatch):
    word(docs / "a.docx", "<p><t>apples</t></p>"), write(docs / "b.txt", "pears")
    assert sorted(sources(search("apples pears", docs))) == ["a.docx", "b.txt"]
    opened, real = [], zsmith.document_bytes
    monkeypatch.setattr(zsmith, "document_bytes", lambda *x: opened.append(x[0]) or real(*x))
    (docs / "a.docx").unlink(), write(docs / "b.txt", "plums")
    assert search("apples pears", docs).startswith("No passage") and opened == [str(docs / "b.txt")]
    [index] = home.glob("documents/*/*.sqlite")
    assert index.stat().st_mode & 0o077 == index.parent.stat().st_mode & 0o077 == 0
    for damage in (b"no database" * 99, index.read_bytes()[:5000]):
        index.write_bytes(damage)
        assert sources(search("plums", docs)) == ["b.txt"]


def test_skipped_files_are_named_to_the_model_and_the_user(docs, work, capsys):
    write(docs / "old.doc", b"\xd0\xcf\x11\xe0"), write(docs / "x.bin", b"\0\1")
    write(docs / ".env", "secret"), write(docs / "~$a.docx", "lock"), os.mkfifo(docs / "pipe")
    (docs / "out").symlink_to(write(work / "outside.txt", "secret"))
    for _ in range(2):  # also when the index has them already
        found = search("secret", docs, log_sink="none")
        for text in (found, capsys.readouterr().err):
            assert re.findall(r"Not searched: (.+?):", text) == ["old.doc", "out", "pipe", "x.bin"]
    assert found.startswith("No passage")
    for name in ("out", ".env", "../outside.txt", str(work / "outside.txt"), "a\0", ""):
        assert read(docs, name).startswith("Error: Cannot read")


def test_what_is_lost_of_a_file_is_named_to_the_model_and_the_user(docs, capsys):
    word(docs / "b.docx", "<p><t>tea</t><blip/></p>")
    for said in search("tea", docs, log_sink="none"), capsys.readouterr().err:
        assert "Not read in b.docx: pictures." in said
    assert read(docs, "b.docx").endswith("[Not read: pictures.]")
    assert "Not read in b.docx: pictures." in capsys.readouterr().err


def test_the_exact_text_ranks_first(docs):
    days = {n: f"2026-{n % 12 + 1:02}-{n // 12 + 1:02}" for n in range(120)}
    for n, day in days.items():
        written = f"{n // 12 + 1} May {2000 + n % 12}"
        write(docs / f"{n}.txt", f"Invoice INV-2026-{n:04} of {day}, due on {written}. {n} pieces")
    index = zsmith.DocumentIndex(zsmith.DocumentCollection([docs]), zsmith.Config())
    index.refresh()
    for n, day in days.items():
        due = f"What was due on {n // 12 + 1} May {2000 + n % 12}?"
        for query in day, f"INV-2026-{n:04}", f"Which invoice is of {day}?", due:
            assert index.search(query, 5).hits[0].name == f"{n}.txt", query


def test_a_search_says_how_many_passages_match(docs):
    for number in range(9):
        write(docs / f"{number}.txt", "green tea" if number < 2 else "black tea")
    assert "[Matches: 2 passages with all the words, 9 with some; 5 shown.]" in search(
        "green tea", docs
    )


def test_a_file_that_was_locked_is_tried_again(docs, monkeypatch):
    def locked(*_):
        raise PermissionError(13, "It is used by another process")

    with monkeypatch.context() as patch:
        patch.setattr(zsmith, "document_bytes", locked)
        assert "rules.md: It is used by another process" in search("leave", docs)
    assert sources(search("leave", docs)) == ["rules.md, Leave"]


def test_a_long_document_is_parsed_once_for_all_its_parts(docs, monkeypatch):
    write(docs / "t.csv", "a,b\n" + "x,1\n" * 5000)
    parsed, real = [], zsmith.read_delimited
    monkeypatch.setattr(zsmith, "read_delimited", lambda text: parsed.append(1) or real(text))
    pages = [call("read_document", path="t.csv", offset=start) for start in (0, 9000, 18000)]
    result = scripted(*pages, "Done.")[0].with_documents(docs).run("Read it.")
    assert [each.outcome for each in result.calls] == ["success"] * 3 and len(parsed) == 1
    search("x", docs)
    assert "x | 1" in read(docs, "t.csv", offset=9000) and len(parsed) == 2  # by the index alone


def test_the_list_names_files_tables_and_what_is_unread(docs):
    write(docs / "2026/Sales.csv", "Customer,Net\nAnn,1.5\n"), write(docs / "x.bin", b"\0")
    assert with_documents("list_documents", docs).split("\n")[:5] == [
        "3 files:",
        "2026/Sales.csv",
        "  table sales, 1 row: customer text ('Ann'), net number",
        "rules.md",
        "x.bin",
    ]
    assert with_documents("list_documents", docs, pattern="*.md") == "1 file:\nrules.md"
    for number in range(900):
        write(docs / f"many/{number}.txt", "x")
    few = with_documents("list_documents", docs, settings={"llm_context_window": 4000})
    assert few.startswith("903 files:") and re.search(r"And \d+ more", few) and len(few) < 2000


def test_the_command_indexes_ahead(docs):
    write(docs / "x.bin", b"\0")
    done = command("index", docs)
    assert done.stdout.startswith("Indexed 1 file, with 1 passage and 0 tables.\nSearch goes by w")
    assert "Not searched: x.bin" in done.stderr and done.returncode == 0


def test_a_file_in_another_encoding_is_named_and_read_once_that_is_stated(docs):
    write(docs / "a.csv", "item\n名前,tea".encode("shift_jis"))
    write(docs / "b.txt", "Tee für zwei, tea")
    found = search("tea", docs)
    assert sources(found) == ["b.txt"]
    assert "a.csv: it is not UTF-8: line 2" in found and "text.encodings=a.csv=" in found
    assert "名前 | tea" in read(docs, "a.csv", encoding="shift_jis")
    found = search("tea", docs, text_encodings="*.csv=shift_jis")
    assert "名前 | tea" in found and "für" in found


def test_settings_and_keys_are_no_documents(docs, home):
    secrets = {
        "app.properties": "openai.api.key=vacation-hush",
        "id_rsa": "vacation hush",
        "prod.yaml": "vacation: hush",
        "key.txt": "vacation\n-----BEGIN RSA PRIVATE KEY-----\nhushhushhushhushhushhush\n",
    }
    for name, text in secrets.items():
        write(docs / name, text)
        assert "hush" not in read(docs, name)
    found = search("vacation", docs)
    assert sources(found) == ["rules.md, Leave"] and "hush" not in found
    assert not any(b"hush" in path.read_bytes() for path in home.rglob("*.sqlite*"))
    assert "vacation: hush" in search("vacation", docs, documents_patterns="*.yaml")
    assert "vacation: hush" in search("vacation", docs / "prod.yaml")


@pytest.mark.parametrize("change", [os.unlink, lambda path: write(path, "Nothing.")])
def test_the_words_of_a_deleted_text_leave_the_index(docs, home, change):
    path = write(docs / "memo.txt", "The password is zqxjkvw. " * 50)
    assert "zqxjkvw" in search("password", docs)
    change(path)
    search("vacation", docs)
    assert not any(b"zqxjkvw" in path.read_bytes() for path in home.rglob("*.sqlite*"))


SECOND_LAYOUT = """
CREATE TABLE files (name BLOB PRIMARY KEY, stamp TEXT, problem TEXT);
CREATE TABLE passages (id INTEGER PRIMARY KEY, name BLOB, place TEXT, start INTEGER, text TEXT);
CREATE VIRTUAL TABLE words USING fts5(title, body, content='');
INSERT INTO passages VALUES (1, CAST('rules.md' AS BLOB), 'Leave', 0, 'Vacation is 20 days.');
"""


def test_an_index_of_an_earlier_layout_is_brought_up_to_date(docs, home):
    search("vacation", docs)
    [index] = home.rglob("*.sqlite")
    index.unlink()
    with contextlib.closing(sqlite3.connect(index.with_name("index-2.sqlite"))) as earlier:
        earlier.executescript(SECOND_LAYOUT)
    assert "25 days" in search("vacation", docs)
    assert list(home.rglob("*.sqlite")) == [index]


def test_a_file_is_tried_again_when_its_limit_is_raised(docs):
    assert "larger than documents.max.bytes" in search("leave", docs, documents_max_bytes=9)
    assert sources(search("leave", docs)) == ["rules.md, Leave"]


def test_several_paths_and_odd_names(docs, work):
    note = write(work / "note.txt", "vacation")
    write(docs / os.fsdecode(b"caf\xe9.txt"), "coffee")
    agent = pickle.loads(pickle.dumps(Agent().with_documents(docs).with_documents(note)))
    found = sources(use("search_documents", agent=agent, query="vacation coffee"))
    assert sorted(found) == ["docs/caf\ufffd.txt", "docs/rules.md, Leave", "note.txt"]
    assert use("read_document", agent=agent, path="note.txt") == "[note.txt]\nvacation"
    assert "25 days" in use("read_document", agent=agent, path="docs/rules.md")
    pytest.raises(ConfigError, Agent().with_documents, "absent")


def test_without_fts5_it_says_so(docs, monkeypatch):
    with pytest.raises(sqlite3.OperationalError, match="no such module: fts5x"):
        sqlite3.connect(":memory:").execute("CREATE VIRTUAL TABLE a USING fts5x(b)")
    monkeypatch.setattr(zsmith, "INDEX_TABLES", zsmith.INDEX_TABLES.replace("fts5", "fts5x"))
    assert "lacks FTS5" in search("leave", docs)


def test_the_command_gives_the_source(chat, docs):
    chat.will(call("search_documents", query="vacation"), "25 days.")
    done = command("run", "--documents", docs, "How long?", env=chat.environment())
    assert done.stdout == "25 days.\n\nSource: rules.md, Leave\n"
    assert "25 days" in chat.sent["messages"][-1]["content"]


def test_a_long_word_table_keeps_its_header_and_is_no_heading(docs):
    rows = [("#", "Item"), *((n, f"item{n}") for n in range(400))]
    cells = "".join(
        f"<tr><tc><p><t>{a}</t></p></tc><tc><p><t>{b}</t></p></tc></tr>" for a, b in rows
    )
    word(docs / "a.docx", f"<tbl>{cells}</tbl>")
    assert re.match(r"\[a.docx\] \(offset \d+\)\n# \| Item\n", search("item300", docs))


def test_a_cut_passage_keeps_the_match_and_an_accent_has_two_spellings(docs):
    write(docs / "e\u0301.txt", "filler " * 230 + "zebra is 42")
    assert "zebra is 42" in search("zebra", docs, llm_context_window=2048)
    assert "filler" in read(docs, "\u00e9.txt")


def test_an_index_that_is_deleted_during_a_run_is_made_again(docs):
    index = zsmith.DocumentIndex(zsmith.DocumentCollection([docs]), zsmith.Config())
    index.refresh(), os.unlink(index.path)
    assert [hit.name for hit in index.search("leave", 5).hits] == ["rules.md"]
