"""`zsmith extract`: the table, and what a repeated command leaves of the user's work."""

import csv
import json
import re
import shutil
import subprocess
import sys

import pytest

from support import PROGRAM, command, engines, eventually, execute, write
from support.replies import reply
from support.server import STALL, Response
from zsmith import Config
from zsmith_cli.extract.files import TableFile
from zsmith_cli.extract.merging import Entry, merged, with_check

FIELDS = "who, total: decimal"


@pytest.fixture
def extract(chat, work):
    """Runs it on a model that takes the first word, and the first amount or else the last."""
    chat.check_types = False

    def answer(request):
        system, *_, last = request.json["messages"]
        text = last["content"].partition("\n\nFrom this")[0]
        if "stall" in text:
            return STALL
        amounts = re.findall(r"\d+\.\d\d", text) or [None]
        total = amounts[-1] if "last" in system["content"] else amounts[0]
        lines = [{"price": each} for each in amounts]
        values = {"who": text.split()[0], "total": total, "city": text.split()[-1], "lines": lines}
        return reply(chat.wire, json.dumps(values))

    chat.answer = answer
    write(work / "in/a.txt", "Zoë 1.50 9.00 Oslo")
    write(work / "in/b.txt", "Bob 2.00 8.00 Rome")
    write(work / "in/c.txt", "Cy 3.00 7.00 Bern")

    def run(*more, source="in", fields=FIELDS, out="t.csv"):
        options = source, "--fields", fields, "--out", out, *more
        return command("extract", *options, env=chat.environment())

    return run


def lines_of(path):
    return path.read_text("utf-8-sig").replace("\\", "/").splitlines()


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    write(path, text.replace(old, new))


def test_a_folder_becomes_a_table_with_its_evidence(extract, chat, work):
    write(work / "in/d.txt", "=1+1 owes nothing")
    write(work / "in/e.docx", b"PK\3\4")
    done = extract()
    assert done.returncode == 1 and "t.csv: 4 done, 1 of them flagged; 1 failed." in done.stderr
    *rows, failed = lines_of(work / "t.csv")
    assert rows == [
        "source,who,total,check",
        "in/a.txt,Zoë,1.50,",
        "in/b.txt,Bob,2.00,",
        "in/c.txt,Cy,3.00,",
        "in/d.txt,'=1+1,,total",
    ]
    assert failed.startswith("in/e.docx,,,failed: Cannot read in/e.docx: it is damaged")
    assert "in/a.txt,total,1.50,1.50,line 1,," in lines_of(work / "t.evidence.csv")
    before = (work / "t.csv").read_bytes()
    extract()
    assert len(chat.requests) == 4 and (work / "t.csv").read_bytes() == before


def test_a_sheets_columns_go_through_and_a_list_gives_rows(extract, work):
    write(work / "s.csv", "who;Text;source\n007;Ann 1.00 2.00;web\n")
    fields = "who, lines: [price: decimal]"
    assert extract("--column", "text", source="s.csv", fields=fields).returncode == 0
    assert lines_of(work / "t.csv") == [
        "source,input_who,Text,input_source,who,lines.price,check",
        '"s.csv, row 2",007,Ann 1.00 2.00,web,Ann,1.00,',
        '"s.csv, row 2",007,Ann 1.00 2.00,web,Ann,2.00,',
    ]


def test_json_lines_hold_their_evidence_and_keep_corrections(extract, work):
    extract(out="t.jsonl")
    edit(work / "t.jsonl", '"total":2.0', '"total":2.5')
    extract("--system", "last", out="t.jsonl")
    rows = list(map(json.loads, (work / "t.jsonl").read_text("utf-8").splitlines()))
    assert [row["total"] for row in rows] == [9, 2.5, 7]
    assert rows[0]["evidence"]["total"]["quote"] == "9.00"


def test_whatever_the_user_has_changed_stays(extract, work):
    extract()
    saved = "Note;source;total;who;check\n=A1;in/c.txt;3;Cy;\nsum;;5,5;;\n;in/b.txt;2,50;Bob;\n"
    write(work / "t.csv", saved)
    write(work / "in/d.txt", "Di 4.00 6.00 Graz")
    for _ in range(2):
        done = extract("--system", "last", fields=FIELDS + ", city")
        assert lines_of(work / "t.csv") == [
            "Note;source;total;who;city;check",
            "=A1;in/c.txt;7.00;Cy;Bern;",
            "sum;;5,5;;;",
            ";in/b.txt;2,50;Bob;Rome;",
            ";in/d.txt;6.00;Di;Graz;",
        ]
        assert "as you deleted them: 1 source" in done.stderr
    extract("--restore-deleted", fields=FIELDS + ", city")
    assert lines_of(work / "t.csv")[3:] == [
        ";in/b.txt;2,50;Bob;Rome;",
        ";in/d.txt;4.00;Di;Graz;",
        ";in/a.txt;1.50;Zoë;Oslo;",
    ]


def test_a_correction_follows_its_row_when_the_sheet_changes(extract, work):
    extract(source=write(work / "s.csv", "text\nAnn 1.00\nBob 2.00\nBob 2.00\n").name)
    edit(work / "t.csv", "Ann,1.00", "Anne,1.00")
    extract(source=write(work / "s.csv", "text\nCy 3.00\nBob 2.00\nAnn 1.00\n").name)
    rows = csv.DictReader(lines_of(work / "t.csv"))
    found = {row["source"][-1]: row["who"] for row in rows}
    assert found == {"2": "Cy", "3": "Bob", "4": "Anne"} and len(lines_of(work / "t.csv")) == 4


def test_rows_with_one_text_are_told_apart_by_their_other_cells(extract, work):
    def table(sheet):
        extract("--column", "text", source=write(work / "s.csv", sheet).name, fields="who")
        return sorted((x["id"], x["who"]) for x in csv.DictReader(lines_of(work / "t.csv")))

    table("id,text,state\n1,help,a\n2,help,a\n")
    edit(work / "t.csv", "2,help,a,help", "2,help,a,mine")
    for state in "ab":
        found = table(f"id,text,state\n3,help,a\n1,help,a\n2,help,{state}\n")
        assert found == [("1", "help"), ("2", "mine"), ("3", "help")]


@pytest.mark.parametrize(
    ("written", "found", "other_date", "is_the_same"),
    [
        ("12.50", "12,5", "", True),
        ("1.250", "1250", "", False),
        ("true", "TRUE", "", True),
        ("2024-03-04", "4/3/2024", "", False),
        ("2024-03-04", "4/3/2024", "25/3/2024", True),
        ("2024-03-04", "4/3/2024", "3/25/2024", False),
    ],
)
def test_only_a_cell_with_one_meaning_counts_as_unchanged(
    written, found, other_date, is_the_same, work
):
    file = TableFile(str(write(work / "t.csv", f"source,date\na,{other_date}\n")), Config())
    list(file.read())
    assert file.means_the_same(written, found) == is_the_same


def test_a_field_can_be_dropped_and_taken_up_again(extract, work):
    extract()
    extract(fields="who")
    write(work / "in/b.txt", "Rob 5.00")
    assert "Kept your changes" not in extract().stderr
    assert "in/b.txt,Rob,5.00," in lines_of(work / "t.csv")


def test_a_corrected_row_whose_file_has_changed_is_flagged_once(extract, work):
    extract()
    edit(work / "t.csv", "Bob", "Rob")
    write(work / "in/b.txt", "Bob 5.00")
    assert "1 of them flagged" in extract().stderr
    edit(work / "t.csv", "Rob,2.00,source has changed", "Rob,5.00,")
    assert "0 of them flagged" in extract().stderr


def test_a_row_follows_a_renamed_file_and_outlasts_one_that_is_gone(extract, work):
    extract()
    edit(work / "t.csv", "Bob", "Rob")
    (work / "in/b.txt").rename(work / "in/z.txt")
    (work / "in/c.txt").unlink()
    for _ in range(2):
        assert "Kept your changes for 1 source" in extract().stderr
        rows = lines_of(work / "t.csv")[2:]
        assert rows == ["in/z.txt,Rob,2.00,", "in/c.txt,Cy,3.00,source is gone"]


def test_corrections_become_examples(extract, chat, work):
    extract()
    assert "no corrected row" in extract("--examples", "t.csv").stderr
    edit(work / "t.csv", "2.00", "8")
    for _ in range(2):
        assert extract("--examples", "t.csv").returncode == 0 and len(chat.requests) == 6
    _, shown, answer, _ = chat.sent["messages"]
    assert shown["content"].startswith("Bob") and json.loads(answer["content"])["total"] == "8.00"
    extract("--examples", "t.csv", out="other.csv")
    examples = chat.sent["messages"][1:-1:2]
    assert [each["content"].split()[0] for each in examples] == ["Bob", "Zoë", "Cy"]


def test_a_failure_does_not_replace_values(extract, chat, work):
    extract()
    before = (work / "t.csv").read_bytes()
    chat.answer = lambda _: Response({"error": {"message": "bad key"}}, 401)
    done = extract("--system", "last")
    assert done.returncode == 1 and (work / "t.csv").read_bytes() == before
    extract(fields=FIELDS + ", city")
    assert lines_of(work / "t.csv")[1].replace('"', "").startswith("in/a.txt,Zoë,1.50,,failed: ")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fields": "total: money"}, "Write them as in 'number, date: date"),
        ({"fields": "source"}, "Rename that field"),
        ({"fields": '{"type": '}, "is not JSON"),
        ({"fields": '{"properties": {"a": {"enum": 5}}}'}, "no valid JSON schema"),
        ({"fields": "missing.json"}, "no JSON schema"),
        ({"out": "t.xlsx"}, ".csv, .tsv or .jsonl"),
        ({"out": "mine.csv"}, "was not written here"),
        ({"out": "mine.csv", "source": "mine.csv"}, "is also a source"),
        ({"source": "nowhere"}, "no file or folder"),
    ],
)
def test_a_mistake_is_refused_before_anything_happens(extract, chat, work, options, cause):
    write(work / "mine.csv", "a,b\n1,2\n")
    done = extract(**options)
    assert done.returncode and cause in done.stderr and not chat.requests
    assert sorted(path.name for path in work.iterdir()) == ["in", "mine.csv"]
    assert (work / "mine.csv").read_text() == "a,b\n1,2\n"


def test_its_own_files_are_no_sources_and_changed_evidence_stays(extract, work):
    extract(out="in/t.csv")
    write(work / "in/t.evidence.csv", "mine")
    assert extract(out="in/t.csv").returncode == 0 and len(lines_of(work / "in/t.csv")) == 4
    assert (work / "in/t.evidence.csv").read_text() == "mine"
    assert "3 done" in extract(out="in/other.csv").stderr


def test_a_kill_loses_no_finished_row(extract, chat, work, monkeypatch):
    write(work / "in/d.txt", "stall")
    for name, value in chat.environment().items():
        monkeypatch.setenv(name, str(value))
    line = [sys.executable, PROGRAM, "extract", "in", "--fields", FIELDS, "--out", "t.csv"]
    with subprocess.Popen(line) as job:
        try:
            eventually(lambda: (work / "t.csv").exists() and len(lines_of(work / "t.csv")) == 4)
            assert "no other process" in extract().stderr
        finally:
            job.kill()
    write(work / "in/d.txt", "Di 4.00")
    assert extract().returncode == 0 and len(chat.requests) == 5
    assert len(lines_of(work / "t.csv")) == 5


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_a_full_disk_loses_nothing(extract, chat, work):
    extract()
    before = (work / "t.csv").read_bytes()
    (work / ".t.csv.zsmith/staged").symlink_to("/dev/full")
    done = extract("--system", "last")
    assert done.returncode == 1 and "No space left" in done.stderr
    assert (work / "t.csv").read_bytes() == before
    (work / ".t.csv.zsmith/staged").unlink()
    assert extract("--system", "last").returncode == 0 and len(chat.requests) == 6
    assert "in/b.txt,Bob,8.00," in lines_of(work / "t.csv")


def test_libreoffice_keeps_accents_and_text_and_its_saving_is_no_correction(extract, work):
    office = engines.require(shutil.which("soffice"), "LibreOffice")
    write(work / "in/d.txt", "=1+1 4.00")
    extract()
    execute(office, "--headless", "--infilter=CSV:44,34,76", "--convert-to", "ods", "t.csv")
    as_utf8 = "csv:Text - txt - csv (StarCalc):44,34,76"
    (work / "t.csv").unlink()
    execute(office, "--headless", "--convert-to", as_utf8, "t.ods")
    rows = lines_of(work / "t.csv")
    assert (rows[1], rows[4]) == ("in/a.txt,Zoë,1.5,", "in/d.txt,'=1+1,4,")
    assert "Kept your changes" not in extract().stderr


def test_a_check_that_is_no_text_takes_a_remark(extract, work):
    extract(out="t.jsonl")
    edit(work / "t.jsonl", '"check":""', '"check":true')
    (work / "in/c.txt").unlink()
    done = extract(out="t.jsonl")
    assert done.returncode == 0, done.stderr
    last = json.loads((work / "t.jsonl").read_text("utf-8").splitlines()[-1])
    assert last["check"] == "true, source is gone"


def test_zeros_that_a_spreadsheet_has_dropped_come_back(extract, work):
    write(work / "in/a.txt", "00873 1.50 9.00 Oslo")
    extract()
    edit(work / "t.csv", "00873,1.50", "873,1.5")
    extract()
    assert "in/a.txt,00873,1.5," in lines_of(work / "t.csv")


def test_the_zeros_come_back_in_a_corrected_row_too(extract, work):
    write(work / "in/a.txt", "00873 1.50 9.00 Oslo")
    extract()
    edit(work / "t.csv", "00873,1.50", "873,2.5")
    extract()
    assert "in/a.txt,00873,2.5," in lines_of(work / "t.csv")


def test_a_heading_may_hold_another_delimiter(work):
    table = TableFile(str(write(work / "t.csv", "source,Price; net|x\na,5\n")), Config())
    assert list(table.read()) == [{"source": "a", "Price; net|x": "5"}]


def test_a_long_code_that_a_spreadsheet_has_rounded_comes_back(extract, work):
    write(work / "in/a.txt", "4111222233334444555 1.50 9.00 Oslo")
    extract()
    edit(work / "t.csv", "4111222233334444555", "4.11122223333444E+018")
    assert "Kept your changes" not in extract().stderr
    assert "in/a.txt,4111222233334444555,1.50," in lines_of(work / "t.csv")


def test_a_new_file_under_the_name_of_a_deleted_row_gets_a_row(extract, work):
    extract()
    edit(work / "t.csv", "in/b.txt,Bob,2.00,\n", "")
    for _ in range(2):
        extract()
        assert "b.txt" not in (work / "t.csv").read_text()
    write(work / "in/b.txt", "Eve 4.00 6.00 Riga")
    extract()
    assert "in/b.txt,Eve,4.00," in lines_of(work / "t.csv")


def test_a_correction_follows_a_row_that_has_moved_and_changed_beside_its_text(extract, work):
    write(work / "s.csv", "text,state\nAnn 1.00,open\n")
    extract("--column", "text", source="s.csv")
    edit(work / "t.csv", ",Ann,", ",Anna,")
    write(work / "s.csv", "text,state\nBob 2.00,open\nAnn 1.00,closed\n")
    extract("--column", "text", source="s.csv")
    [row] = [line for line in lines_of(work / "t.csv") if "Ann" in line]
    assert ",Anna," in row and "gone" not in row


def test_a_new_column_joins_the_right_items_of_a_sorted_list():
    def entry(*rows):
        rows = [{"source": "a", **row, "check": ""} for row in rows]
        return Entry("k", "a", "", False, "c", rows, [["price"]], is_corrected=True)

    written = entry({"item": "a"}, {"item": "b"})
    new = entry({"item": "a", "price": "1"}, {"item": "b", "price": "2"})
    _, rows = merged(written, written.rows[::-1], new)
    assert [(row["item"], row["price"]) for row in rows] == [("b", "2"), ("a", "1")]


def test_a_remark_is_made_once():
    assert with_check({"check": "total, late"}, "late") == {"check": "total, late"}
