import shutil

import pytest

import zsmith
from support import command, engines, write
from support.documents import document_of, pdf, scan, search, sources, text_of_file, with_documents

LINES = (
    "The deposit is three months of rent, and is paid back within six weeks.",
    "",
    "Item|Count|Price",
    "Front door key|24|120.50",
    "Cellar key|16|45.00",
)


@pytest.fixture
def docs(work):
    (work / "docs").mkdir()
    return work / "docs"


@pytest.mark.parametrize("name", ["a.pdf", "a.png"])
def test_a_scan_is_read_with_its_rows(docs, name):
    text = text_of_file(scan(docs / name, *LINES, stamp="Scanned with an app"))
    assert "scan" in text.split("\n")[0] and LINES[0] in text and "Not read" not in text
    assert "Item | Count | Price\nFront door key | 24 | 120.50\nCellar key | 16 | 45.00" in text


def test_a_stamped_scan_is_named_until_tesseract_is_there_and_then_read_once(
    docs, work, monkeypatch
):
    scan(docs / "a.pdf", *LINES, stamp="Scanned with an app"), scan(docs / "b.png", *LINES)
    (work / "bin").mkdir()
    for name in "pdftotext", "pdfimages", "pdftoppm":
        (work / "bin" / name).symlink_to(shutil.which(name))
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(work / "bin"))
        found = search("deposit", docs)
        assert "a.pdf: page 1, without real text, as in a scan; install tesseract" in found
        assert "b.png: it is an image; install tesseract" in found
        assert "scans and pictures: missing. Install tesseract" in command("doctor").stdout
    assert sorted(sources(search("deposit", docs))) == ["a.pdf, page 1 (scan)", "b.png, scan"]
    monkeypatch.delattr(zsmith, "Recogniser")
    assert LINES[0] in search("deposit", docs)
    assert LINES[0] in with_documents("read_document", docs, path="a.pdf")


def test_a_language_that_is_not_installed_is_named(docs):
    path = scan(docs / "a.png", *LINES)
    with pytest.raises(zsmith.UnreadableDocument, match="lacks the language xyz"):
        document_of(path.read_bytes(), "a.png", documents_ocr_languages="eng,xyz")


def test_a_missing_language_pack_is_named(docs, work, monkeypatch):
    real = engines.program("pdftotext")
    warning = "Syntax Error: Missing language pack for 'Adobe-Japan1' mapping"
    script = f'#!/bin/sh\necho "{warning}" >&2\n{real} "$@"'
    write(work / "bin/pdftotext", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(work / "bin"))
    text = text_of_file(pdf(docs / "a.pdf", "Half"))
    assert text.endswith("[Not read: text in some fonts; install poppler-data to have it read.]")


def test_the_doctor_names_each_missing_helper(monkeypatch):
    from zsmith_cli.setup import doctor

    monkeypatch.setattr(doctor, "helper_path", lambda _: "")
    monkeypatch.setattr(doctor, "pdf_reader", lambda: "")
    lines = list(doctor.documents(zsmith.Config()))
    for line, remedy in zip(lines, ["poppler", "tesseract", "LibreOffice", "pull --embedding"]):
        assert "missing" in line and remedy in line
    assert len(lines) == 4
