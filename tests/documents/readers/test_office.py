"""What Office files hold beside plain text, and the formats that LibreOffice reads for us."""

import io

import pytest

import zsmith
from support import PNG, engines, eventually, execute, write
from support.documents import document_of, search, text_of_file, word, zipped


def numbered(text, depth=0, number=1):
    settings = f'<numPr><ilvl val="{depth}"/><numId val="{number}"/></numPr>'
    return f"<p><pPr>{settings}</pPr><t>{text}</t></p>"


def test_clauses_have_the_numbers_that_word_shows(work):
    forms = ("decimal", "§ %1"), ("decimal", "%1.%2"), ("lowerRoman", "(%3)"), ("bullet", "o")
    levels = "".join(
        f'<lvl ilvl="{depth}"><start val="1"/><numFmt val="{form}"/><lvlText val="{text}"/></lvl>'
        for depth, (form, text) in enumerate(forms)
    )
    restart = '<lvlOverride ilvl="0"><startOverride val="9"/></lvlOverride>'
    numbering = f'<abstractNum abstractNumId="4">{levels}</abstractNum>'
    numbering += '<num numId="1"><abstractNumId val="4"/></num>'
    numbering += f'<num numId="2"><abstractNumId val="4"/>{restart}</num>'
    styles = '<style styleId="a"><name val="heading 1"/><basedOn val="b"/></style>'
    styles += '<style styleId="b"><pPr><numPr><numId val="1"/></numPr></pPr></style>'
    body = numbered("Rent") + numbered("Sum", 1) + numbered("Day", 1) + numbered("Late", 2) * 2
    body += '<p><pPr><pStyle val="a"/></pPr><t>Keys</t></p>' + numbered("Two", 1)
    body += numbered("Spare", 3) + numbered("Annex", number=2) + numbered("None", number=0)
    text = text_of_file(word(work / "a.docx", body, numbering=numbering, styles=styles))
    assert text.split("\n") == [
        *("§ 1 Rent", "1.1 Sum", "1.2 Day", "(i) Late", "(ii) Late", ""),
        *("# § 2 Keys", "2.1 Two", "- Spare", "§ 9 Annex", "None"),
    ]


def test_links_and_footnotes(work):
    document = pytest.importorskip("docx").Document()
    from docx.opc.constants import RELATIONSHIP_TYPE
    from docx.oxml import OxmlElement, ns

    paragraph = document.add_paragraph("See ")
    key = paragraph.part.relate_to("https://a.test/x", RELATIONSHIP_TYPE.HYPERLINK, True)
    link = OxmlElement("w:hyperlink", {ns.qn("r:id"): key})
    link.append(paragraph.add_run("the form")._r)
    paragraph._p.append(link)
    document.add_picture(io.BytesIO(PNG))
    document.save(work / "a.docx")
    assert text_of_file(work / "a.docx") == "See the form (https://a.test/x)\n[Not read: pictures.]"

    body = '<p><instrText> HYPERLINK "https://b.test/"</instrText><t>Here</t>'
    body += '<fldChar fldCharType="end"/><footnoteReference id="2"/></p>'
    notes = '<footnote id="2"><p><t>Until May</t></p></footnote>'
    text = text_of_file(word(work / "b.docx", body, footnotes=notes))
    assert text == "Here (https://b.test/)[^2]\n\n[footnotes]\n[^2]: Until May"


def test_a_slides_chart_and_a_hidden_slide(work):
    deck = pytest.importorskip("pptx").Presentation()
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE

    data = CategoryChartData(number_format="0%")
    data.categories = ["North", "South"]
    data.add_series("2025", [0.1, None]), data.add_series("2026", [0.3, 0.4])
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    chart = slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data).chart
    chart.chart_title.text_frame.text = "Share"
    slide._element.set("show", "0")
    deck.save(work / "a.pptx")
    assert text_of_file(work / "a.pptx").split("\n") == [
        "[slide 1 (hidden)]",
        "Chart: Share",
        " | 2025 | 2026",
        "North | 10% | 30%",
        "South |  | 40%",
    ]


def test_a_workbooks_text_box(work):
    book = pytest.importorskip("xlsxwriter").Workbook(work / "a.xlsx")
    sheet = book.add_worksheet("Prices")
    sheet.write("A1", 5), sheet.insert_textbox("C3", "All without tax")
    book.close()
    assert text_of_file(work / "a.xlsx").endswith("[drawings on sheet Prices]\nAll without tax")


def saved_as(ending, path):
    execute(engines.program("soffice"), "--headless", "--convert-to", ending, path)
    return path.with_suffix(f".{ending}")


@pytest.mark.parametrize("ending", ["doc", "odt", "rtf"])
def test_older_texts(work, ending):
    document = pytest.importorskip("docx").Document()
    document.add_paragraph("Frau Müller pays")
    for cell, text in zip(document.add_table(2, 2)._cells, ["Item", "Net", "Rent", "900"]):
        cell.text = text
    document.add_paragraph("End")  # Word never ends a file with a table
    document.save(work / "a.docx")
    text = text_of_file(saved_as(ending, work / "a.docx"))
    assert text == "Frau Müller pays\nItem | Net\nRent | 900\n\nEnd"


@pytest.mark.parametrize("ending", ["xls", "ods"])
def test_older_sheets(work, ending):
    path = saved_as(ending, write(work / "a.csv", "Item,Net\nRent,900.5\n"))
    [sheet] = document_of(path.read_bytes(), path.name).sheets
    assert zsmith.typed_sheet(sheet)[1] == [("Rent", 900.5)]


OPEN_DOCUMENT = """<office:document-content office:version="1.2"
 xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
 xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0"
 xmlns:draw="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"
 xmlns:xlink="http://www.w3.org/1999/xlink"><office:body><office:text><text:p>Own text
<draw:frame><draw:image xlink:href="{url}/a.png" xlink:type="simple"/></draw:frame></text:p>
<text:section text:name="a"><text:section-source xlink:href="{url}/b.txt"/><text:p/></text:section>
<text:section text:name="b"><text:section-source xlink:href="{file}" text:filter-name="Text"/>
<text:p/></text:section></office:text></office:body></office:document-content>"""
MANIFEST = """<m:manifest xmlns:m="urn:oasis:names:tc:opendocument:xmlns:manifest:1.0">
<m:file-entry m:full-path="/" m:media-type="application/vnd.oasis.opendocument.text"/>
<m:file-entry m:full-path="content.xml" m:media-type="text/xml"/></m:manifest>"""


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_libreoffice_follows_no_link(work, server, mode):
    engines.program("soffice")
    content = OPEN_DOCUMENT.format(url=server.url, file=write(work / "b.txt", "hush").as_uri())
    parts = {"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content}
    data = zipped({**parts, "META-INF/manifest.xml": MANIFEST})
    assert document_of(data, "a.odt", confine_mode=mode).text.strip() == "Own text"
    assert not server.requests


def test_without_libreoffice_it_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(zsmith, "_LIBREOFFICE_PLACES", ("soffice",))
    with pytest.raises(zsmith.UnreadableDocument, match=r"reading \.rtf needs LibreOffice"):
        document_of(b"{\\rtf1 Hello}", "a.doc")


def test_a_helper_that_hangs_is_ended_and_costs_only_its_file(work, monkeypatch):
    script = f"#!/bin/sh\n/bin/sleep 600 &\necho $! >>{work}/pids\nwait\n"
    write(work / "bin/soffice", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(work / "bin"))
    write(work / "d/a.rtf", "{\\rtf1 tea}"), write(work / "d/b.txt", "tea")
    for _ in range(2):  # the second search does not wait for it again
        found = search("tea", work / "d", documents_helper_timeout=2, confine_mode="off")
        assert (
            found.startswith("[b.txt]") and "a.rtf: LibreOffice did not finish it in 2 s" in found
        )
    [child] = (work / "pids").read_text().split()
    eventually(lambda: execute("/bin/ps", "-o", "stat=", "-p", child).stdout[:1] in ("", "Z"))


def test_text_that_a_style_hides_is_left_out(work):
    styles = '<style styleId="hide"><rPr><vanish/></rPr></style>'
    styles += '<style styleId="note"><basedOn val="hide"/></style>'
    body = '<p><r><t>Price 10.</t></r><r><rPr><rStyle val="hide"/></rPr><t>Floor 7.</t></r></p>'
    body += '<p><pPr><pStyle val="note"/></pPr><r><t>Draft.</t></r>'
    body += '<r><rPr><vanish val="0"/></rPr><t>Shown.</t></r></p>'
    assert text_of_file(word(work / "a.docx", body, styles=styles)) == "Price 10.\nShown."
