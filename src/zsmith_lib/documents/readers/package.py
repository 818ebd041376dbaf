"""The zip of XML parts that a Word, Excel or PowerPoint file is."""

from __future__ import annotations

import io
import posixpath
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ...base.records import Record
from ...core.scope import check_cancelled
from ..sections import IS_ENCRYPTED, UnreadableDocument

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element
    from zipfile import ZipInfo

_PROLOG_CHUNK_BYTES = 512
_ZIP_ENCRYPTED_FLAG = 1
_USUAL_MAIN_PARTS = ("word/document.xml", "xl/workbook.xml", "ppt/presentation.xml")
_LONGEST_MEDIA_TYPE = 100


def local_name(name: str) -> str:
    """Drop the namespace, which differs between the format's strict and usual forms."""
    return name.rpartition("}")[2]


def xml_attribute(element: Element | None, name: str) -> str:
    """Return an attribute of any namespace, or "" if it or the element is missing."""
    if element is None:
        return ""
    for key, value in element.items():
        if local_name(key) == name:
            return value
    return ""


def child_value(element: Element | None, *path: str) -> str:
    """Return the `val` of the element at the end of a path of names, or ""."""
    if element is None:
        return ""
    child = element.find("/".join("{*}" + name for name in path))
    return xml_attribute(child, "val")


def relation_id(element: Element) -> str:
    """Return `r:id`, beside which there may be a plain `id`."""
    for key, value in element.items():
        if key.endswith("}id"):
            return value
    return ""


class _Relation(Record):
    kind: str
    target: str  # a part, or the URL of something outside
    is_external: bool


class OfficePackage:
    """Reads the parts of an Office file, up to a limit on their total unpacked size.

    Attributes:
        unread: What its readers have met and could not read.
    """

    def __init__(self, data: bytes, limit: int) -> None:
        import zipfile

        self.unread: list[str] = []
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self._entries = {_part_key(entry.filename): entry for entry in self._archive.infolist()}
        self._relations: dict[str, dict[str, _Relation]] = {}
        self._limit = limit
        self._unpacked = 0

    def note_unread(self, what: str) -> None:
        if what not in self.unread:
            self.unread.append(what)

    def has(self, part: str) -> bool:
        return _part_key(part) in self._entries

    def media_type(self) -> bytes:
        """Return what an OpenDocument file states as its type, or nothing."""
        if not self.has("mimetype"):
            return b""
        with self._archive.open(self._entries["mimetype"]) as file:
            return file.read(_LONGEST_MEDIA_TYPE)

    def main_part(self) -> str:
        """Return the name of the part that holds the document, or "" if there is none in XML."""
        candidates = [*self.related("", "officeDocument"), *_USUAL_MAIN_PARTS]
        for part in candidates:
            if part.endswith(".xml") and self.has(part):
                return part
        return ""

    def root_name(self, part: str) -> str:
        """Return the name of a part's root element."""
        with self._archive.open(self._checked_entry(part)) as file:
            return _first_element(file.read(self._limit))

    def related(self, part: str, kind: str) -> list[str]:
        """Return the parts of one kind that a part refers to. "" is the package itself."""
        relations = self._relations_of(part).values()
        targets = [relation.target for relation in relations if relation.kind == kind]
        return [target for target in targets if self.has(target)]

    def target(self, part: str, key: str) -> str:
        """Return the part that another refers to by an id, or ""."""
        relation = self._relations_of(part).get(key)
        if relation is None or relation.is_external:
            return ""
        return relation.target

    def link(self, part: str, key: str) -> str:
        """Return the URL that a part refers to by an id, or ""."""
        relation = self._relations_of(part).get(key)
        if relation is None or not relation.is_external:
            return ""
        return relation.target

    def _relations_of(self, part: str) -> dict[str, _Relation]:
        if part not in self._relations:
            folder, name = posixpath.split(part)
            listing = posixpath.join(folder, "_rels", name + ".rels")
            relations = {}
            if self.has(listing):
                for entry in self.tree(listing):
                    relations[entry.get("Id", "")] = _relation(entry, folder)
            self._relations[part] = relations
        return self._relations[part]

    def tree(self, part: str) -> Element:
        from xml.etree import ElementTree

        return ElementTree.fromstring(self._checked_xml(part))

    def elements(self, part: str, names: Iterable[str]) -> Iterator[Element]:
        """Yield each element of these names and then empty it, so that a large part stays small."""
        from xml.etree import ElementTree

        endings = tuple("}" + name for name in names)
        for _, element in ElementTree.iterparse(io.BytesIO(self._checked_xml(part))):
            if element.tag.endswith(endings):
                check_cancelled()
                yield element
                element.clear()

    def check_size(self, size: int) -> None:
        if size > self._limit:
            raise UnreadableDocument(f"it unpacks past documents.max.bytes, {self._limit:,}")

    def _checked_entry(self, part: str) -> ZipInfo:
        entry = self._entries[_part_key(part)]
        if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
            raise UnreadableDocument(IS_ENCRYPTED)
        self.check_size(self._unpacked + entry.file_size)
        return entry

    def _checked_xml(self, part: str) -> bytes:
        check_cancelled()
        entry = self._checked_entry(part)
        self._unpacked += entry.file_size
        with self._archive.open(entry) as file:
            data = file.read(entry.file_size)  # which bounds it, if the stated size is a lie
        _first_element(data)  # which refuses a DOCTYPE
        return data


def _part_key(name: str) -> str:
    """Return a part's name in one form, since programs differ in slashes and case."""
    return name.replace("\\", "/").lstrip("/").lower()


def _relation(entry: Element, folder: str) -> _Relation:
    kind = entry.get("Type", "").rpartition("/")[2]
    target = entry.get("Target", "")
    if entry.get("TargetMode") == "External":
        return _Relation(kind, target, is_external=True)
    path = posixpath.normpath(posixpath.join("/", folder, target.replace("\\", "/")))
    return _Relation(kind, path.lstrip("/"), is_external=False)


def _first_element(data: bytes) -> str:
    """Return the first element's name. A DOCTYPE before it could declare entities, so it raises."""
    from xml.parsers import expat

    def refuse(*_: object) -> None:
        raise UnreadableDocument("its XML has a DOCTYPE, whose entities could expand without end")

    begun: list[str] = []
    parser = expat.ParserCreate(namespace_separator="}")
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler = lambda name, _: begun.append(name)
    start = 0
    while start < len(data) and not begun:
        end = 2 * start + _PROLOG_CHUNK_BYTES
        is_final = end >= len(data)  # newer expats put work off until the end
        parser.Parse(data[start:end], is_final)
        start = end
    return begun[0] if begun else ""
