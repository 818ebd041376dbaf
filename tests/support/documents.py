"""Documents, as other programs write them."""

import io
import zipfile

import pytest

from . import write

MAIN = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def pdf(path, *pages, **options):
    canvas = pytest.importorskip("reportlab.pdfgen.canvas").Canvas(str(path), **options)
    for text in pages:
        canvas.drawString(50, 700, text) if text else canvas.rect(50, 50, 200, 200)
        canvas.showPage()
    canvas.save()
    return path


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


def word(path, body):
    """The smallest Word file, for what python-docx cannot write."""
    return write(path, word_bytes(f'<document xmlns="w"><body>{body}</body></document>'))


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
