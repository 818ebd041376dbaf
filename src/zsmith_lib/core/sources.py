"""What an answer rests on."""

from __future__ import annotations

from ..base.records import Record


class Source(Record):
    """A passage of a document that an answer rests on.

    Args:
        file: The document's name, as the document tools show it.
        place: Where in it, such as "page 3" or a heading. It is empty for a short text, and for
            figures from a table it is the query.
        quote: Words that zsmith has found there, or the rows that the query gave.
    """

    file: str
    place: str
    quote: str
