"""The text of a PowerPoint file."""

from __future__ import annotations

from ..sections import Document, Section
from .office import PartReader
from .package import OfficePackage, relation_id


def read_slides(package: OfficePackage, main: str) -> Document:
    """Return each slide's text, with the speaker's notes and the comments."""
    sections = []
    entries = package.tree(main).iterfind("{*}sldIdLst/{*}sldId")
    for number, entry in enumerate(entries, 1):
        part = package.target(main, relation_id(entry))
        slide = package.tree(part)
        texts = [PartReader(package, part).text(slide)]
        for notes in package.related(part, "notesSlide"):
            texts.append(PartReader(package, notes).text())
        for comments in package.related(part, "comments"):
            root = package.tree(comments)
            # Older files have a comment as plain text, and newer ones as paragraphs.
            texts += [f"Comment: {each.text}" for each in root.iterfind("{*}cm/{*}text")]
            if paragraphs := PartReader(package, comments).text(root):
                texts.append(f"Comment: {paragraphs}")
        place = f"slide {number}"
        if slide.get("show") in ("0", "false"):
            place += " (hidden)"
        sections.append(Section(place, "\n".join(filter(None, texts))))
    return Document(sections, package.unread)
