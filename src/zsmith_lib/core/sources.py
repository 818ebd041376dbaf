"""The passages that an answer cites."""

from __future__ import annotations

from ..base.records import Record


class Source(Record):
    """A passage of a document that supports an answer.

    Args:
        file: The document's name, as the document tools show it.
        place: Where in the document the passage is, such as "page 3" or a heading. It is empty for
            a short text. For figures from a table, it is the query that gave them.
        quote: Words that zsmith has found in the passage, or the rows that the query gave.
    """

    file: str
    place: str
    quote: str
