"""The zip of XML parts that a Word, Excel or PowerPoint file is."""

from __future__ import annotations

import io
import posixpath
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..core.scope import check_cancelled
from .sections import UnreadableDocument

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_PROLOG_CHUNK_BYTES = 512
_ZIP_ENCRYPTED_FLAG = 1


def local_name(name: str) -> str:
    """Drop the namespace, which differs between the format's strict and usual forms."""
    return name.rpartition("}")[2]


def xml_attribute(element: Element | None, name: str) -> str:
    """Return an attribute of any namespace, or "" if it or the element is missing."""
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if local_name(key) == name), "")


def relation_id(element: Element) -> str:
    """Return `r:id`, beside which there may be a plain `id`."""
    return next(value for key, value in element.items() if key.endswith("}id"))


class OfficePackage:
    """Reads parts, while together they stay within a limit."""

    def __init__(self, data: bytes, limit: int) -> None:
        import zipfile

        self._archive = zipfile.ZipFile(io.BytesIO(data))
        self._entries = {entry.filename.lower(): entry for entry in self._archive.infolist()}
        self._limit = limit
        self._unpacked = 0

    def related(self, part: str, kind: str) -> dict[str, str]:
        """Return the parts of one kind that a part refers to, by id. "" is the package itself."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", name + ".rels")
        if listing.lower() not in self._entries:
            return {}
        found = {}
        for relation in self.tree(listing):
            if relation.get("Type", "").endswith("/" + kind):
                target = posixpath.join("/", folder, relation.get("Target", ""))
                found[relation.get("Id", "")] = posixpath.normpath(target).lstrip("/")
        return found

    def tree(self, part: str) -> Element:
        from xml.etree import ElementTree

        return ElementTree.fromstring(self._checked_xml(part))

    def elements(self, part: str, name: str) -> Iterator[Element]:
        """Yield each element of one name, and then empty it, so that a large part stays small."""
        from xml.etree import ElementTree

        ending = "}" + name
        for _, element in ElementTree.iterparse(io.BytesIO(self._checked_xml(part))):
            if element.tag.endswith(ending):
                check_cancelled()
                yield element
                element.clear()

    def check_size(self, size: int) -> None:
        if size > self._limit:
            raise UnreadableDocument(f"it unpacks past documents.max.bytes, {self._limit:,}")

    def _checked_xml(self, part: str) -> bytes:
        check_cancelled()
        entry = self._entries[part.lower()]
        if entry.flag_bits & _ZIP_ENCRYPTED_FLAG:
            raise UnreadableDocument("it is encrypted; save a copy without the password")
        self._unpacked += entry.file_size
        self.check_size(self._unpacked)
        with self._archive.open(entry) as file:
            data = file.read(entry.file_size)  # which bounds it, if the stated size is a lie
        _refuse_entities(data)
        return data


def _refuse_entities(data: bytes) -> None:
    """Read up to the first element. Only a DOCTYPE before it could declare entities."""
    from xml.parsers import expat

    def refuse(*_: object) -> None:
        raise UnreadableDocument("its XML has a DOCTYPE, whose entities could expand without end")

    begun: list[object] = []
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler = lambda name, _: begun.append(name)
    start = 0
    while start < len(data) and not begun:
        end = 2 * start + _PROLOG_CHUNK_BYTES
        parser.Parse(data[start:end], end >= len(data))  # newer expats put work off until the end
        start = end
