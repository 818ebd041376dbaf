#!/usr/bin/env python3
"""Reads every document under a folder, beside independent readers, and lists where they differ.

It compares three things: the other reader's words, its runs of ten words (which test the order),
and its table rows, whose cells must stand on one line and keep their columns. It needs pymupdf,
python-calamine, python-docx, python-pptx, odfpy, striprtf, lxml and pandas.
"""

import collections
import csv
import email
import email.policy
import io
import re
import sys
import unicodedata
import warnings
from pathlib import Path

from measure import ROOT, heading, row

sys.path.append(str(ROOT))

import zsmith

warnings.simplefilter("ignore")

RUN = 10
LEAST_SHARE = 0.97  # a file below it in any respect is listed


def words(text):
    text = unicodedata.normalize("NFKC", text).replace("\u00ad", "")
    text = re.sub(r"(?<=\w)-\s*(?=[^\W\d])", "", text)  # readers differ on hyphens
    text = re.sub(r" \((https?|mailto):\S+\)|\[\^\w+\]|\(hidden \w+\)|~~|\^", "", text)
    return re.findall(r"[^\W_]+", text.casefold())


def pdf(path):
    import pymupdf

    pages = [page.get_text("blocks") for page in pymupdf.open(path)]
    return [block[4] for page in pages for block in page], []


def workbook(path):
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_path(path)
    shown = [x.name for x in book.sheets_metadata if x.visible != SheetVisibleEnum.VeryHidden]
    sheets = [book.get_sheet_by_name(name).to_python() for name in shown]
    # It gives raw numbers, so those are compared by `workbook_numbers`.
    return [], [[[x if isinstance(x, str) else "" for x in each] for each in s] for s in sheets]


def workbook_numbers(path, document):
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_path(path)
    found = total = 0
    for sheet in document.sheets:
        cells = [cell for each in sheet.table.rows for cell in each]
        ours = collections.Counter(f"{x.value:.9g}" for x in cells if is_number(x))
        cells = [x for each in book.get_sheet_by_name(sheet.name).to_python() for x in each]
        theirs = collections.Counter(f"{x:.9g}" for x in cells if type(x) in (int, float))
        found += sum((ours & theirs).values())
        total += sum(theirs.values())
    return found, total


def is_number(cell):
    return isinstance(getattr(cell, "value", None), float)


def word_file(path):
    import docx

    document = docx.Document(path)
    tables = [[without_repeats(each.cells) for each in table.rows] for table in document.tables]
    return [paragraph.text for paragraph in document.paragraphs], tables


def without_repeats(cells):
    """python-docx repeats a merged cell in each of its columns."""
    return ["" if i and x._tc is cells[i - 1]._tc else x.text for i, x in enumerate(cells)]


def slides(path):
    import pptx

    shapes = [shape for slide in pptx.Presentation(path).slides for shape in slide.shapes]
    tables = [shape.table for shape in shapes if getattr(shape, "has_table", False)]
    frames = [shape.text_frame for shape in shapes if shape.has_text_frame]
    texts = [paragraph.text for frame in frames for paragraph in frame.paragraphs]
    return texts, [[[x.text for x in each.cells] for each in table.rows] for table in tables]


def page(markup):
    import lxml.html

    root = lxml.html.document_fromstring(markup.encode(), lxml.html.HTMLParser(encoding="utf-8"))
    for element in root.xpath("//script|//style|//noscript|//template|//svg|//select|//iframe"):
        element.drop_tree()
    for element in root.xpath("//br|//p|//div|//li|//td|//th"):
        element.text = " " + (element.text or "")
        element.tail = " " + (element.tail or "")
    tables = []
    for table in root.xpath("//table[not(.//table or .//h1 or .//h2 or .//h3 or @role)]"):
        rows = [each.xpath("td|th") for each in table.xpath(".//tr")]
        has_spans = table.xpath(".//*[@colspan>1 or @rowspan>1]")
        texts = [[cell.text_content() for cell in cells] for cells in rows]
        tables += [[each] for each in texts] if has_spans else [texts]
    return [x.text_content() for x in root.xpath("//p[not(.//img)]|//h1|//h2|//h3")], tables


def mail(path):
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    body = message.get_body(("plain", "html"))
    text = body.get_content() if body else ""
    texts, tables = page(text) if body and body.get_content_subtype() == "html" else ([text], [])
    return [message["subject"] or "", *texts], tables


def delimited(path):
    text = path.read_text(encoding="utf-8-sig")
    return [], [list(csv.reader(io.StringIO(text), csv.Sniffer().sniff(text[:20000], ",;\t|")))]


def open_document(path):
    from odf import opendocument, teletype, text

    return [teletype.extractText(x) for x in opendocument.load(path).getElementsByType(text.P)], []


def rich_text(path):
    from striprtf.striprtf import rtf_to_text

    return rtf_to_text(path.read_text(encoding="latin-1")).split("\n"), []


READERS = {
    ".pdf": pdf,
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), workbook),
    ".docx": word_file,
    ".pptx": slides,
    **dict.fromkeys((".html", ".htm"), lambda path: page(path.read_text(encoding="utf-8"))),
    ".eml": mail,
    **dict.fromkeys((".csv", ".tsv"), delimited),
    **dict.fromkeys((".odt", ".odp"), open_document),
    ".rtf": rich_text,
}


def rows_kept(table, lines):
    """Count the rows whose cells are on one line, each in the column where most rows have it."""
    placings = []
    for cells in table:
        filled = [(column, " ".join(words(x))) for column, x in enumerate(cells) if words(x)]
        if len(filled) > 1:
            candidates = (placing(filled, line) for line in lines.get(filled[0][1], ()))
            placings.append(list(filter(None, candidates)))
    votes = collections.Counter(pair for row_ in placings for x in row_[:1] for pair in x)
    usual = dict(pair for pair, _ in reversed(votes.most_common()))
    kept = sum(any(all(usual.get(a) == b for a, b in x) for x in row_) for row_ in placings)
    return kept, len(placings)


def placing(filled, line):
    pairs = []
    position = -1
    for column, text in filled:
        if text not in line[position + 1 :]:
            return None
        position = line.index(text, position + 1)
        pairs.append((column, position))
    return pairs


def comparison(path, document, texts, tables):
    """Count the other reader's words, runs, rows and numbers: those that we have, and all."""
    ours = words(document.text)
    vocabulary = set(ours)
    runs = {tuple(ours[start : start + RUN]) for start in range(len(ours))}
    theirs = [words(text) for text in texts]
    every = words(" ".join([*texts, *(x for table in tables for each in table for x in each)]))
    wanted = [tuple(x[i : i + RUN]) for x in theirs for i in range(0, len(x) - RUN + 1, RUN)]
    lines = collections.defaultdict(list)
    for line in document.text.split("\n"):
        cells = [" ".join(words(cell)) for cell in zsmith.cells_of(line)]
        for cell in set(cells):
            lines[cell].append(cells)
    kept = [rows_kept(table, lines) for table in tables]
    return {
        "words": (sum(word in vocabulary for word in every), len(every)),
        "runs": (sum(run in runs for run in wanted), len(wanted)),
        "rows": (sum(x for x, _ in kept), sum(x for _, x in kept)),
        "numbers": workbook_numbers(path, document) if READERS[path.suffix] is workbook else (0, 0),
    }


def compared(path):
    """Return the outcome for one file, and the counts if both have read it."""
    try:
        theirs = READERS[path.suffix](path)
    except BaseException:  # one of them panics
        theirs = None
    try:
        document = zsmith.read_document(
            path.read_bytes(), zsmith.Reading(str(path), zsmith.Config())
        )
    except zsmith.UnreadableDocument as error:
        print(f"{path}: refused{' (they read it)' if theirs else ''}: {error}")
        return "refused", {}
    if not theirs:
        return "read by us alone", {}
    counts = comparison(path, document, *theirs)
    short = [f"{kind} {a}/{b}" for kind, (a, b) in counts.items() if a < LEAST_SHARE * b]
    if short:
        print(f"{path}: {', '.join(short)}; unread: {'; '.join(document.unread) or 'nothing'}")
    return "differs" if short else "agrees", counts


def main():
    paths = [path for name in sys.argv[1:] for path in [Path(name), *Path(name).rglob("*")]]
    outcomes = collections.defaultdict(collections.Counter)
    for path in sorted(path for path in paths if path.suffix in READERS and path.is_file()):
        outcome, counts = compared(path)
        tally = outcomes[READERS[path.suffix].__name__.replace("<lambda>", "html")]
        tally[outcome] += 1
        for kind, (found, total) in counts.items():
            tally.update({kind: found, f"all {kind}": total})
    kinds = "agrees", "differs", "refused", "read by us alone"
    measures = "words", "runs", "rows", "numbers"
    heading("Reader", *kinds, *measures)
    for name, tally in outcomes.items():
        shares = (f"{tally[kind]:,} of {tally[f'all {kind}']:,}" for kind in measures)
        row(name, *(str(tally[kind]) for kind in kinds), *shares)


if __name__ == "__main__":
    main()
