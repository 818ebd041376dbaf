"""Reads a memory folder by the Java version's rules, with another XML parser than ours."""

import re

from lxml import etree

XHTML = "{http://www.w3.org/1999/xhtml}"


def parse(path):
    data = path.read_bytes()
    assert data.startswith(b"<!DOCTYPE html>\n<html") and b"\r" not in data
    page = etree.fromstring(data, etree.XMLParser(huge_tree=True))
    assert all(element.tag.startswith(XHTML) and not element.prefix for element in page.iter())
    assert not page.findall(f".//{XHTML}script")
    assert page.findtext(f"{XHTML}head/{XHTML}title") == page.findtext(
        f"{XHTML}body/{XHTML}main/{XHTML}h1"
    )
    return page


def read_table(folder):
    assert (folder / "index.html").exists()
    records = {}
    for path in sorted(folder.glob("*.html")):
        page = parse(path)
        assert re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]*", path.stem)
        if path.stem != "index":
            names, values = (
                ["".join(x.itertext()) for x in page.iter(XHTML + tag)] for tag in ("dt", "dd")
            )
            assert len(names) == len(values) and names == sorted(names)
            records[path.stem] = dict(zip(names, values))
    return records


def indexed_keys(folder):
    """The records that the index pages link to, oldest first."""
    older = sorted(folder.glob("older/*.html"), key=lambda path: int(path.stem))
    pages = [(path, parse(path)) for path in [*older, folder / "index.html"]]
    assert all(
        (path.parent / a.get("href")).exists()
        for path, page in pages
        for a in page.iter(XHTML + "a")
    )
    links = (a.get("href") for _, page in pages for a in page.iterfind(f".//{XHTML}li//{XHTML}a"))
    return [link.removeprefix("../").removesuffix(".html") for link in links]
