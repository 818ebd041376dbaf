import csv
import datetime

import pytest

import zsmith
from support import PNG, engines, execute, scripted, use, write
from support.documents import (
    document_of,
    document_text,
    pdf,
    word,
    word_bytes,
    workbook_bytes,
    zipped,
)

DAY = 45356.6255  # 5 March 2024, 15:00:43.2
SHOWN = [
    (1234.5, "General", "1234.5"),
    (0.1 + 0.2, "General", "0.3"),
    (123456789012, "General", "123456789012"),
    (2.675, "0.00", "2.68"),
    (0.5, "0", "1"),
    (-1234567.891, "#,##0.00", "-1,234,567.89"),
    (0.125, "0.0%", "12.5%"),
    (0.07, "0%", "7%"),
    (-1200, '"$"#,##0_);[Red]("$"#,##0)', "($1,200)"),
    (-5, '"$"0.00', "-$5.00"),
    (19.9, "#,##0.00\\ [$€-407]", "19.90 €"),
    (0, '_(* #,##0_);_(* (#,##0);_(* "-"_);_(@_)', "-"),
    (501, "00000", "00501"),
    (5551234, "000-0000", "555-1234"),
    (2125551234, "[<=9999999]###-####;(###) ###-####", "(212) 555-1234"),
    (2500000, '0.0,,"M"', "2.5M"),
    (12345.678, "0.00E+00", "1.23E+04"),
    (0.00012, "##0.0E+0", "120.0E-6"),
    (1.75, "# ?/?", "1 3/4"),
    (1.25, '#" "?/?', "1 1/4"),
    (612345678, '0#" "##" "##" "##" "##', "06 12 34 56 78"),
    (-0.001, "0.00", "0.00"),
    (12, '0 "days"', "12 days"),
    (42, "@", "42"),
    (DAY, "yyyy-mm-dd", "2024-03-05"),
    (DAY, "DD.MM.YYYY hh:mm:ss", "05.03.2024 15:00:43"),
    (DAY, "dddd, mmmm d, yyyy", "Tuesday, March 5, 2024"),
    (DAY, "[$-409]d-mmm-yy;@", "5-Mar-24"),
    (DAY, "h:mm AM/PM", "3:00 PM"),
    (DAY, "mm:ss.0", "00:43.2"),
    (DAY, 'yyyy"年"m"月"d"日"', "2024年3月5日"),
    (1.5, "[h]:mm", "36:00"),
]


def read(path, **settings):
    agent, _ = scripted(**settings)
    return use("read_file", agent=agent.with_sandbox(path.parent), path=path.name)


@pytest.mark.parametrize(
    ("value", "code", "shown"), [*SHOWN, (-3, "0;[Red]0", "-3"), (DAY, "ggge年m月", "2024-03-05")]
)
def test_a_number_reads_as_it_is_shown(value, code, shown):
    assert zsmith.shown_number(value, code) == shown


def test_libreoffice_shows_the_same_and_what_it_saves_is_read(work):
    engines.program("soffice")
    book = pytest.importorskip("openpyxl").Workbook()
    for row, (value, code, _) in enumerate(SHOWN, 1):
        book.active.cell(row, 1, value).number_format = code
    book.save(work / "a.xlsx")
    for kind in ("csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,false,true,true", "xlsx"):
        execute("soffice", "--headless", "--convert-to", kind, "--outdir", "saved", "a.xlsx")
    with open(work / "saved/a.csv", encoding="utf-8") as file:
        theirs = [row[0].strip() for row in csv.reader(file)]
    assert theirs == [shown for *_, shown in SHOWN]
    assert read(work / "saved/a.xlsx").split("\n")[1:] == theirs


@pytest.mark.parametrize("year", [1900, 1904])
def test_a_workbook(work, year):
    book = pytest.importorskip("openpyxl").Workbook()
    book.epoch = datetime.datetime(1904, 1, 1) if year == 1904 else book.epoch
    sheet = book.active
    sheet["B1"] = "Staff"
    sheet.append([]), sheet.append([None, "Name", "Since", "Lead", "Sum"])
    sheet.append([None, "two\nlines", datetime.date(2021, 2, 1), True, "=1+1"])
    sheet.append([None, "語", None, False])
    book.create_sheet("Old").sheet_state = "hidden"
    book["Old"]["A1"] = 7
    book["Old"]["A1"].comment = pytest.importorskip("openpyxl.comments").Comment("Why?", "")
    book.save(work / "a.xlsx")
    assert read(work / "a.xlsx").split("\n") == [
        "[sheet Sheet]",
        "Staff |",
        "Name | Since | Lead | Sum",
        "two / lines | 2021-02-01 | TRUE | =1+1",
        "語 |  | FALSE",
        "",
        "[sheet Old (hidden)]",
        "7",
        "",
        "[comments on sheet Old (hidden)]",
        "A1: Why?",
        "[Not read: the results of formulas; open the file and save it again.]",
    ]


def test_cells_as_excel_writes_them(work):
    strings = "<si><r><t>東</t></r><r><t>京_x000D_</t></r><rPh><t>トウ</t></rPh></si>"
    row = b'<row><c t="s"><v>0</v></c><c s="1"><v>45356</v></c><c t="e"><v>#N/A</v></c></row>'
    styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
    path = write(work / "a.xlsx", workbook_bytes(row, strings, styles))
    assert read(path) == "[sheet S]\n東京 | 2024-03-05 | #N/A"


def test_a_word_file(work):
    document = pytest.importorskip("docx").Document()
    document.add_heading("Leave", 2)
    document.add_paragraph("Take ").add_run("25\tdays").bold = True
    table = document.add_table(2, 3)
    for cell, text in zip([*table.rows[0].cells, *table.rows[1].cells], "abcd f"):
        cell.text = text
    table.cell(1, 0).merge(table.cell(1, 1))
    document.sections[0].footer.paragraphs[0].text = "Internal"
    document.save(work / "a.docx")
    assert (
        read(work / "a.docx")
        == "## Leave\nTake 25\tdays\na | b | c\nd |  | f\n\n[footer]\nInternal"
    )


def test_tracked_changes_and_text_boxes(work):
    box = "<txbxContent><p><r><t>Boxed</t></r></p></txbxContent>"
    body = "<p><del><r><t>20</t></r></del><ins><r><t>25</t></r></ins><r><t> days</t></r>"
    body += (
        f"<AlternateContent><Choice>{box}</Choice><Fallback>{box}</Fallback></AlternateContent></p>"
    )
    assert read(word(work / "a.docx", body)) == "25 days\nBoxed"


def test_a_formula_keeps_its_numbers_apart(work):
    body = "<sSup><e><d><e><t>x+a</t></e></d></e><sup><t>n</t></sup></sSup><t>=</t>"
    body += "<f><num><sSup><e><t>10</t></e><sup><t>6</t></sup></sSup></num><den><t>2y</t></den></f>"
    assert read(word(work / "a.docx", f"<p><oMath>{body}</oMath></p>")) == "(x+a)^n =(10^6)/(2y)"


def test_formatting_that_changes_the_meaning(work):
    runs = [("<strike/>", "900"), ('<strike val="0"/>', "950 or 10"), ("<vanish/>", "x")]
    runs.append(('<vertAlign val="superscript"/>', "6"))
    body = "".join(f"<r><rPr>{form}</rPr><t>{text}</t></r>" for form, text in runs)
    body += '<r><sym font="Symbol" char="F06D"/><checkBox><default val="1"/></checkBox></r>'
    assert read(word(work / "a.docx", f"<p>{body}</p>")) == "~~900~~950 or 10^6µ[x]"


def test_slides_come_in_their_order_with_their_notes(work):
    deck = pytest.importorskip("pptx").Presentation()
    for title in ("Second", "First"):
        slide = deck.slides.add_slide(deck.slide_layouts[0])
        slide.shapes.title.text = title
    slide.notes_slide.notes_text_frame.text = "Speak up"
    deck.slides._sldIdLst.insert(0, deck.slides._sldIdLst[1])
    deck.save(work / "a.pptx")
    assert read(work / "a.pptx") == "[slide 1]\nFirst\nSpeak up\n\n[slide 2]\nSecond"


@pytest.mark.parametrize("reader", ["pdftotext", "pypdf"])
def test_a_pdf_and_what_can_be_wrong_with_one(work, monkeypatch, reader):
    if reader == "pypdf":
        pytest.importorskip("pypdf"), monkeypatch.setenv("PATH", "")
    else:
        engines.program("pdftotext")
    good = pdf(work / "a.pdf", "Café one", "Two")
    assert read(good) == "[page 1]\nCafé one\n\n[page 2]\nTwo"
    assert "it has no text" in read(pdf(work / "b.pdf", ""))
    assert "encrypted" in read(pdf(work / "c.pdf", "x", encrypt="word"))
    assert "damaged" in read(write(work / "d.pdf", good.read_bytes()[:200]))


def test_without_a_pdf_reader_it_says_what_to_install(work, monkeypatch):
    monkeypatch.setattr(zsmith, "pdf_reader", lambda: "")
    assert "pip install pypdf" in read(write(work / "a.pdf", "%PDF-1.3"))


ENTITIES = '<!DOCTYPE d [<!ENTITY a "x">]><d>&a;</d>'
LONG_STRING = f"<si><t>{'x' * 30_000}</t></si>"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (word_bytes(ENTITIES), "entities"),
        (word_bytes(f"<!--{' ' * 5000}-->{ENTITIES}".encode("utf-16")), "entities"),
        (word_bytes("<d>" + " " * 2_000_000 + "</d>"), "unpacks past documents.max.bytes"),
        (workbook_bytes(b'<row><c t="s"><v>0</v></c></row>' * 99, LONG_STRING), "unpacks past"),
        (word_bytes("<document>" + "<a>" * 5000 + "</a>" * 5000 + "</document>"), "damaged"),
        (word_bytes("<d/>")[:-30], "damaged"),
        (word_bytes("<document>"), "damaged"),
        (zipped({"a.txt": "x"}), "of a type that cannot be read"),
        (b"\xd0\xcf\x11\xe0" + b"\0" * 99, "damaged, or in an old"),
        (b"<html>Sign in</html>", "not a .docx"),
        (PNG, "an image|tesseract cannot"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_the_cause(data, reason):
    with pytest.raises(zsmith.UnreadableDocument, match=reason):
        document_of(data, "a.docx", documents_max_bytes=1_000_000)


def test_the_file_tools_name_what_they_did_not_search_and_edit_no_pdf(work):
    word(work / "a.docx", "<p><t>Vacation</t></p>"), write(work / "b.pdf", "%PDF-1.3 Vacation")
    agent = scripted(tools_permissions_default="allow")[0].with_sandbox(work)
    found = use("search_files", agent=agent, pattern="Vacation")
    assert found == "No matches.\n[Not searched, but read_file reads them: a.docx, b.pdf]"
    assert "only text" in use("edit_file", agent=agent, path="b.pdf", find="Vac", replace="x")


@pytest.mark.parametrize("form", ["0.00;[Red]0.0", "#,##0.00\\ ;[Red]#,##0.00"])
def test_a_number_that_only_its_colour_marks_as_negative_gets_a_sign(form):
    assert zsmith.shown_number(-5, form).startswith("-5.0")


@pytest.mark.parametrize("code", ["```\n~~~~^^\n# c\n```", "````\n```\n````", "```a``` b"])
def test_a_stray_fence_hides_no_heading(code):
    sections = zsmith.sections_by_heading(f"# One\n{code}\n# Two\ntext")
    assert [section.place for section in sections] == ["One", "Two"]


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p hidden>Old<p>New", "(hidden: Old)\n\nNew"),
        ('<b style="text-decoration: line-through">$<b>3</b>0</b> $20', "~~$30~~ $20"),
        ("<ol><li value=5>Five<li>Six</ol>", "5. Five\n6. Six"),
        ("Plan: <select><option selected>Gold</select>", "Plan:\n[Not read: drop-down lists.]"),
    ],
)
def test_a_page_loses_nothing_unsaid(html, text):
    assert document_text(html, "a.html") == text


def test_a_pdfs_raised_digit_is_no_part_of_a_number_and_its_ticks_are_named(work):
    engines.program("pdftotext")
    canvas = pytest.importorskip("reportlab.pdfgen.canvas").Canvas(str(work / "a.pdf"))
    line = canvas.beginText(50, 700)
    line.textOut("The fee is $100")
    line.setFont("Helvetica", 7)
    line.setRise(5)
    line.textOut("1")
    canvas.drawText(line)
    canvas.showPage()
    canvas.drawString(50, 750, "The deposit is $1001")
    canvas.drawText(line)
    canvas.acroForm.checkbox(name="smoker", checked=True, x=50, y=600)
    canvas.save()
    text = document_text((work / "a.pdf").read_bytes(), "a.pdf")
    assert "The deposit is $1001" in text
    assert "$100^1" in text and "any ticks in its form" in text
