"""Each value stays in its row and under its heading, in every format."""

import io
import zipfile

import pytest

from support import engines, write
from support.documents import document_text, search, text_of_file, word, workbook_bytes, zipped


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<tr><td>a<td>b<td></tr><tr><td>1<td><td>3", "a | b\n1 |  | 3"),
        ("<tr><td><td>Net<tr><td><div>a</div><td><p>1</p><p>2</p>", "| Net\na | 1 / 2"),
        ("<tr><td>a|b<td>c<tr><td>d<td>", "a\\|b | c\nd |"),
        ("<tr><td><h3>Item</h3><td>Q1<td>Q2<tr><td>a<td><td>5", "### Item | Q1 | Q2\na |  | 5"),
        ("<tr><td>a<td>1<b hidden>0</b><tr><td>b<td>2", "a | 1(hidden: 0)\nb | 2"),
        ("<tr><td rowspan=2>1001<td>1<tr><td>2", "1001 | 1\n1001 | 2"),
        ("<tr><td rowspan=2>Ann<td>1<tr><td>2", "Ann | 1\nAnn | 2"),
        ("<tr><td>a<td rowspan=2>50<td>b<tr><td>c<td>d", "a | 50 | b\nc |  | d"),
        (
            "<tr><th><th colspan=2>2025<tr><th><th>Q1<th>Q2<tr><td>a<td>1<td>2",
            "| 2025 | 2025\n | Q1 | Q2\na | 1 | 2",
        ),
        (
            "<tr><td><h2>News</h2>Hello<td><table><tr><td>a<td>1</table>",
            "## News\n\nHello\n\na | 1",
        ),
    ],
)
def test_a_web_page(markup, text):
    assert document_text(f"<table>{markup}</table>", "a.html") == text


def test_a_vast_span_costs_nothing():
    cell = "<td colspan=99999999 rowspan=99999999>x"
    assert document_text(f"<table><tr>{cell * 50}<tr><td>y", "a.html").endswith("| y")


def test_a_word_table_with_merged_and_missing_cells(work):
    def cell(text, settings=""):
        return f"<tc><tcPr>{settings}</tcPr><p><t>{text}</t></p></tc>"

    rows = [
        cell("Who") + cell("Net") + cell("Tax"),
        cell("Ann", '<vMerge val="restart"/>') + cell("1") + cell("2"),
        cell("", "<vMerge/>") + cell("") + cell("3"),
        '<trPr><gridBefore val="2"/></trPr>' + cell("4"),
        "<trPr><del/></trPr>" + cell("gone"),
    ]
    body = f"<tbl><tr>{'</tr><tr>'.join(rows)}</tr></tbl>"
    lines = text_of_file(word(work / "a.docx", body)).split("\n")
    assert lines == ["Who | Net | Tax", "Ann | 1 | 2", "Ann |  | 3", " |  | 4"]


def test_what_a_workbook_hides_is_marked_or_left_out(work):
    book = pytest.importorskip("openpyxl").Workbook()
    sheet = book.active
    for cells in ["Name", "Pay", "Note"], ["Ann", 5, "a|b"], ["Bob", 6]:
        sheet.append(cells)
    sheet.column_dimensions["B"].hidden = True
    sheet.row_dimensions[3].hidden = True
    sheet["A2"].hyperlink = "https://ann.test/"
    book.create_sheet("Keys").append(["hush"])
    book["Keys"].sheet_state = "veryHidden"
    book.save(work / "a.xlsx")
    assert text_of_file(work / "a.xlsx").split("\n") == [
        "[sheet Sheet]",
        "Name | Pay (hidden column) | Note",
        "Ann | 5 | a\\|b",
        "Bob | 6 (hidden row)",
        "",
        "[links on sheet Sheet]",
        "A2: https://ann.test/",
        "[Not read: sheets that only a macro can show.]",
    ]


@pytest.mark.parametrize(
    "renamed", [str, lambda x: x.replace("/", "\\"), lambda x: x.replace("xl/", "")]
)
def test_workbooks_as_other_programs_write_them(renamed):
    book = zipfile.ZipFile(io.BytesIO(workbook_bytes(b'<row><c s=""><v>7</v></c></row>')))
    parts = {renamed(name): renamed(book.read(name).decode()) for name in book.namelist()}
    if "xl\\w.xml" in parts:
        parts = {renamed(name): book.read(name) for name in book.namelist()}
    assert document_text(zipped(parts), "a.xlsx") == "[sheet S]\n7"


def test_a_csv_file_with_an_unclosed_quote_is_refused():
    with pytest.raises(ValueError, match="row 2 has a quote that is not closed"):
        document_text('a,b\n"Ann,1\nBob,2\n"Cy",3\n', "a.csv")
    assert document_text('a,b\n"two\nlines",5" nail\n', "a.csv") == 'a | b\ntwo / lines | 5" nail'


def page_with(path, placed):
    engines.program("pdftotext")
    canvas = pytest.importorskip("reportlab.pdfgen.canvas").Canvas(str(path))
    for left, line, text in placed:
        canvas.setFont("Helvetica", 9)
        canvas.drawString(left, 780 - 11 * line, text)
    canvas.save()
    return text_of_file(path)


LEFT = """The tenant pays the rent on the first day of each month,
and the landlord sends a receipt for it within a week to the
address that is named above. A late payment needs a reim-
bursement of the costs, and a second one in the same year
ends the lease unless both sides agree otherwise in writing."""
RIGHT = """Repairs below two hundred euros are the tenant's own
matter, while anything above that sum is ordered and paid
for by the landlord, who must be told of it without delay and
who may send a craftsman of his choice on any working day
between eight in the morning and six in the evening."""
ROWS = [("Item", "Net", "Tax", "Gross"), ("Rent", "900", "", "900"), ("Garage", "50", "10", "60")]


def test_a_pdf_in_two_columns_is_read_in_order_and_its_table_by_rows(work):
    placed = [(150, 0, "The lease of the flat in the old mill, as it was agreed in March")]
    for left, text in (50, LEFT), (320, RIGHT):
        placed += [(left, 3 + number, line) for number, line in enumerate(text.split("\n"))]
    for number, cells in enumerate(ROWS):
        placed += [(50 + 130 * column, 14 + number, x) for column, x in enumerate(cells)]
    text = page_with(work / "a.pdf", placed)
    prose = " ".join(f"{LEFT} {RIGHT}".replace("-\n", "").split())
    assert f"in March {prose} Item" in " ".join(text.split())
    assert text.endswith("Item | Net | Tax | Gross\nRent | 900 |  | 900\nGarage | 50 | 10 | 60")


@pytest.mark.parametrize(
    "aside",
    [
        [(400, 2, "167")],
        [(10, 1.5, "Rent")],
        [(400, 1, "Figure 2"), (400, 2, "Rents by year")],
        [(400, 1.4, "2024   900"), (400, 2.6, "2025   950")],
    ],
)
def test_what_stands_beside_a_paragraph_is_kept_out_of_its_sentences(work, aside):
    placed = [(80, number, line) for number, line in enumerate(RIGHT.split("\n"))]
    text = " ".join(page_with(work / "a.pdf", placed + aside).split())
    assert " ".join(RIGHT.split()) in text and aside[0][2].split()[0] in text


def test_a_column_that_looks_like_a_paragraph_keeps_its_values(work):
    items = ["office chair with armrests", "standing desk in solid oak", "desk lamp with a clamp"]
    placed = [(50, number, item) for number, item in enumerate(items)]
    placed += [(300, number, f"{number + 1}0.00") for number in range(3)]
    lines = page_with(work / "a.pdf", placed).split("\n")
    assert [line for line in lines if "oak" in line and "20.00" in line]


def test_a_pdf_table_whose_columns_are_in_doubt_keeps_its_spacing(work):
    placed = [(50, 0, "Item"), (150, 0, "Net"), (300, 0, "Tax")]
    for line in 1, 2:
        placed += [(50, line, "Rent"), (220, line, "900"), (300, line, "10")]
    assert " |" not in page_with(work / "a.pdf", placed)


def test_a_markdown_table_keeps_its_headings_in_each_passage(work):
    rows = "".join(f"| item{number} | {number} |\n" for number in range(400))
    write(work / "d/a.md", f"| Name | Count |\n|-|-|\n{rows}")
    assert search("item300", work / "d").split("\n")[1] == "| Name | Count |"
