"""Holding copied values to their source while a model writes them."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from .answers import AnswerValue, unescaped_string, values_in_answer
from .dates import possible_dates_in
from .fields import COPIED_KINDS, WantedField
from .text import SourceText

# Models rewrite dates whatever they are told. Refusing that would push them to another date.
_USUAL_DATE_FORMS = ("{year}-{month}-{day}", "{day}/{month}/{year}")
_LONGEST_GAP = 40  # any run of spaces matches one, so a model could write them for ever
_UNFINISHED_CHARACTER = r"[\udc80-\udcff]+\Z"  # its first bytes, as surrogateescape has them
_CLOCK_TIME = r"\d\d?:\d\d"


class QuoteHold:
    """For `Constraints.admits`: accepts a token only if each copied value stays in the source."""

    def __init__(self, fields: Sequence[WantedField], source: SourceText) -> None:
        self._source = source
        # By the keys that lead to a value in the answer, without the indexes of lists.
        self._kinds: dict[tuple[str, ...], str] = {(field.name,): field.kind for field in fields}
        for field in fields:
            self._kinds[(field.label_key,)] = "text"
            for member in field.members:
                keys = (field.name, member.name) if member.path else (field.name,)
                self._kinds[keys] = member.kind

    def __call__(self, answer: str, piece: str) -> bool:
        for value in values_in_answer(answer + piece):
            if value.end <= len(answer):  # it has been admitted already
                continue
            if value.string and not self._admits(value):
                return False
        return True

    def _admits(self, value: AnswerValue) -> bool:
        keys = tuple(key for key in value.path if isinstance(key, str))
        kind = self._kinds.get(keys)
        if kind not in COPIED_KINDS:
            return True
        quote = unescaped_string(value.string or "")
        if len(quote) >= _LONGEST_GAP and quote[-_LONGEST_GAP:].isspace():
            return False
        if unfinished := re.search(_UNFINISHED_CHARACTER, quote):
            first_bytes = unfinished[0].encode(errors="surrogateescape")
            return self._goes_on_with(quote[: unfinished.start()], first_bytes)
        if kind == "date" and quote.strip():
            return self._admits_date(quote, value.is_whole)
        return self._source.has(quote, value.is_whole)

    def _goes_on_with(self, quote: str, first_bytes: bytes) -> bool:
        """Say whether the source has a quote before a character that starts with these bytes."""
        for span in self._source.spans_of(quote, is_whole=False):
            following = self._source.text[span.end : span.end + 1]
            if following.encode().startswith(first_bytes):
                return True
        return False

    def _admits_date(self, quote: str, is_whole: bool) -> bool:
        """Accept a usual form of one of the source's dates, or any quote that is not a time."""
        spellings = self._spellings_of_dates
        if quote in spellings:
            return True
        if not is_whole and any(spelling.startswith(quote) for spelling in spellings):
            return True
        clock_time = re.compile(_CLOCK_TIME)
        spans = self._source.spans_of(quote, is_whole)
        return any(not clock_time.match(self._source.text, span.start) for span in spans)

    @functools.cached_property
    def _spellings_of_dates(self) -> set[str]:
        spellings = set()
        for date in possible_dates_in(self._source.text, "date"):
            year, month, day = date.split("-")
            for form in _USUAL_DATE_FORMS:
                spellings.add(form.format(year=year, month=month, day=day))
        return spellings
