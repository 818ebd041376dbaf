"""The text of a PowerPoint file."""

from __future__ import annotations

from ..sections import Document, Section
from .office import PartReader
from .package import OfficePackage, relation_id


def read_slides(package: OfficePackage, main: str) -> Document:
    """Return each slide's text, with the speaker's notes and the comments."""
    sections = []
    for number, entry in enumerate(package.tree(main).iterfind("{*}sldIdLst/{*}sldId"), 1):
        part = package.target(main, relation_id(entry))
        slide = package.tree(part)
        texts = [PartReader(package, part).text(slide)]
        for notes in package.related(part, "notesSlide").values():
            texts.append(PartReader(package, notes).text())
        for comments in package.related(part, "comments").values():
            root = package.tree(comments)
            texts += [f"Comment: {each.text}" for each in root.iterfind("{*}cm/{*}text")]
            if newer_form := PartReader(package, comments).text(root):
                texts.append(f"Comment: {newer_form}")
        hidden = " (hidden)" if slide.get("show") in ("0", "false") else ""
        sections.append(Section(f"slide {number}{hidden}", "\n".join(filter(None, texts))))
    return Document(sections, package.unread)
