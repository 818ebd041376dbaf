"""Holding copied values to their source while a model writes them."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from ..documents.sheets.dates import dates_in
from .answers import AnswerValue, unescaped_string, values_in_answer
from .fields import COPIED_KINDS, WantedField
from .text import SourceText

# Models rewrite dates whatever they are told. Refusing that would push them to another date.
_USUAL_DATE_FORMS = ("{year}-{month}-{day}", "{day}/{month}/{year}")
_LONGEST_GAP = 40  # any run of spaces matches one, so a model could write them for ever


class QuoteHold:
    """For `Constraints.admits`: a copied value can only go on as the source does."""

    def __init__(self, fields: Sequence[WantedField], source: SourceText) -> None:
        self._source = source
        self._kinds: dict[tuple[str, ...], str] = {(field.name,): field.kind for field in fields}
        for field in fields:
            self._kinds[field.label_key,] = "text"
            for member in field.members:
                keys = (field.name, member.name) if member.path else (field.name,)
                self._kinds[keys] = member.kind

    def __call__(self, answer: str, piece: str) -> bool:
        values = values_in_answer(answer + piece)
        return all(self._admits(each) for each in values if each.string and each.end > len(answer))

    def _admits(self, value: AnswerValue) -> bool:
        kind = self._kinds.get(tuple(key for key in value.path if isinstance(key, str)))
        if kind not in COPIED_KINDS:
            return True
        quote = unescaped_string(value.string or "")
        if quote[-_LONGEST_GAP:].isspace() and len(quote) >= _LONGEST_GAP:
            return False
        if unfinished := re.search(r"[\udc80-\udcff]+\Z", quote):
            start = unfinished[0].encode(errors="surrogateescape")
            spans = self._source.spans_of(quote[: unfinished.start()], is_whole=False)
            following = (self._source.text[span.end : span.end + 1] for span in spans)
            return any(each.encode().startswith(start) for each in following)
        if kind != "date" or not quote.strip():
            return self._source.has(quote, value.is_whole)
        dates = self._spellings_of_dates
        if quote in dates or (not value.is_whole and any(x.startswith(quote) for x in dates)):
            return True
        spans = self._source.spans_of(quote, value.is_whole)
        is_a_time = re.compile(r"\d\d?:\d\d").match
        return any(not is_a_time(self._source.text, span.start) for span in spans)

    @functools.cached_property
    def _spellings_of_dates(self) -> set[str]:
        spellings: set[str] = set()
        for _, date in dates_in(self._source.text):
            for reading in filter(None, date):
                parts = dict(zip(("year", "month", "day"), reading[:10].split("-")))
                spellings.update(form.format(**parts) for form in _USUAL_DATE_FORMS)
        return spellings
