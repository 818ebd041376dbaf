"""Documents, as other programs write them."""

import io
import re
import zipfile

import pytest

import zsmith

from . import engines, execute, scripted, use, write

MAIN = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def pdf(path, *pages, **options):
    canvas = pytest.importorskip("reportlab.pdfgen.canvas").Canvas(str(path), **options)
    for text in pages:
        canvas.drawString(50, 700, text) if text else canvas.rect(50, 50, 200, 200)
        canvas.showPage()
    canvas.save()
    return path


def scan(path, *lines, stamp=""):
    """A PDF whose page is only a picture of these lines, or that picture itself."""
    pytest.importorskip("reportlab")
    from reportlab.pdfgen.canvas import Canvas

    typed = path.parent.parent / f"{path.stem}-typed.pdf"
    canvas = Canvas(str(typed))
    for number, line in enumerate(lines):
        for column, cell in enumerate(line.split("|")):
            canvas.drawString(60 + 150 * column, 760 - 18 * number, cell)
    canvas.save()
    engines.program("tesseract")
    execute(engines.program("pdftoppm"), "-r", 200, "-png", "-singlefile", typed, typed)
    picture = typed.with_suffix(".pdf.png")
    if path.suffix == ".png":
        return write(path, picture.read_bytes())
    canvas = Canvas(str(path))
    canvas.drawImage(str(picture), 0, 0, 595, 842)
    canvas.drawString(400, 20, stamp)
    canvas.save()
    return path


def document_of(data, name, **settings):
    config = zsmith.Config(given={key.replace("_", "."): x for key, x in settings.items()})
    return zsmith.read_document(data, zsmith.Reading(name, config))


def document_text(data, name):
    document = document_of(data.encode() if isinstance(data, str) else data, name)
    return document.text + document.remark


def text_of_file(path):
    return document_text(path.read_bytes(), path.name)


def with_documents(tool, *paths, settings=(), **arguments):
    """Return what one of the document tools gives."""
    agent = scripted(**dict(settings))[0].with_documents(*paths)
    return use(tool, agent=agent, **arguments)


def search(query, *paths, **settings):
    return with_documents("search_documents", *paths, settings=settings, query=query)


def sources(result):
    return re.findall(r"(?m)^\[(?!Matches: )(.+?)\]", result)


def zipped(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return data.getvalue()


def relations(**targets):
    rows = (f'<Relationship Id="{k}" Type="{MAIN}/{k}" Target="{v}"/>' for k, v in targets.items())
    return f'<Relationships xmlns="r">{"".join(rows)}</Relationships>'


def word_bytes(xml):
    return zipped({"_rels/.rels": relations(officeDocument="word/d.xml"), "word/d.xml": xml})


def word(path, body, **parts):
    """The smallest Word file, for what python-docx cannot write. Parts are named by their kind."""
    files = {f"word/{kind}.xml": f'<{kind} xmlns="w">{xml}</{kind}>' for kind, xml in parts.items()}
    files["word/_rels/d.xml.rels"] = relations(**{kind: f"{kind}.xml" for kind in parts})
    files["word/d.xml"] = f'<document xmlns="w"><body>{body}</body></document>'
    return write(path, zipped({"_rels/.rels": relations(officeDocument="word/d.xml"), **files}))


def workbook_bytes(rows, strings="", styles=""):
    listed = {"worksheet": "s.xml", "sharedStrings": "t.xml", "styles": "/xl/y.xml"}
    sheets = f'<sheets><sheet xmlns:r="{MAIN}" name="S" r:id="worksheet"/></sheets>'
    return zipped(
        {
            "_rels/.rels": relations(officeDocument="xl/w.xml"),
            "xl/_rels/w.xml.rels": relations(**listed),
            "xl/w.xml": f'<workbook xmlns="x">{sheets}</workbook>',
            "xl/s.xml": b'<worksheet xmlns="x">%s</worksheet>' % rows,
            "xl/t.xml": f'<sst xmlns="x">{strings}</sst>',
            "xl/y.xml": f'<styleSheet xmlns="x">{styles}</styleSheet>',
        }
    )
