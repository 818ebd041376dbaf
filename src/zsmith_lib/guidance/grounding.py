"""Finding the ids, paths and numbers in a call that the conversation does not hold."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..base.jsondata import Json, dump_json
from ..base.records import Record
from ..core.messages import Message, text_of
from ..schema.conform import resolve_reference

ID_PARAMETER = r"(?i:(?:^|[_-])(?:id|uuid|key|sku|email|url)s?)$|[a-z]I[dD]s?$"
_PATH_LIKE = r"[\w~.:\\-]*[/\\][\w./\\-]*|[\w-]+\.[A-Za-z]\w{0,4}"
ID_LIKE = r"(?=.*\d\d)[\w#:.-]+|\S+@\S+"
_DATE_OR_TIME = r"\d{1,4}([-./])\d\d?\1\d{1,4}(T.*)?|\d\d?:\d\d\S*"
_WRITTEN_NUMBER = r"(\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d{1,2}\b)?) ?(%|percent|k\b|[a-z]+illion)?"
_NUMBER_SCALES = {"%": 0.01, "percent": 0.01, "k": 1e3, "million": 1e6, "billion": 1e9}
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_UNIT_FACTORS = (60, 100, 1000, 3600)
_MOST_OPERANDS = 12  # with more, nearly any number would be the result of some two
_LONGEST_CHECKED_TEXT = 300
_DEEPEST_OPTIONS = 8


class ArgumentValue(Record):
    """One text or number in a call. `kind` is "id", "path", "number" or "text"."""

    parameter: str
    value: str | float
    kind: str
    is_required: bool


class KnownValues:
    """What a conversation has told the model. What it has made up itself does not count."""

    def __init__(self, system: str, messages: Sequence[Message]) -> None:
        self._text = "\n".join([system, *_told_texts(messages)]).casefold()
        self._words = set(re.findall(r"[^\W\d_]+", self._text))
        self._digit_runs = {run.lstrip("0") for run in re.findall(r"\d+", self._text)}
        written = list(_numbers_in(self._text))
        self._operands = list(dict.fromkeys(reversed(written)))[:_MOST_OPERANDS]
        self._numbers = set(map(_rounded, written))
        spelt = (n for n, word in enumerate(_NUMBER_WORDS.split()) if word in self._words)
        self._numbers.update(map(_rounded, spelt))

    def holds(self, argument: ArgumentValue) -> bool:
        """Say whether a value stands in the conversation, or is plainly made of what does."""
        value = argument.value
        if not isinstance(value, str):
            return _rounded(value) in self._numbers or str(abs(value)) in self._digit_runs
        text = value.casefold().strip().removeprefix("./")
        if re.search(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])", self._text):
            return True
        digit_runs = {run.lstrip("0") for run in re.findall(r"\d+", text)}
        words = re.findall(r"[^\W\d_]+", text)
        if argument.kind == "text":  # free text may be reworded
            known_words = sum(word in self._words for word in words)
            has_known_words = 2 * known_words >= len(words)
            return has_known_words and (" " in text or "_" not in text)
        if argument.kind == "id" and digit_runs:  # as where a prefix was added to a number
            return digit_runs <= self._digit_runs and len(max(digit_runs, key=len)) > 1
        return not words or (text in self._text and argument.kind == "path")

    def can_derive(self, argument: ArgumentValue) -> bool:
        """Say whether a value is made of known words, and of one step of arithmetic."""
        results = set(map(_rounded, self._one_step_results()))
        if not isinstance(argument.value, str):
            return _rounded(argument.value) in results
        text = argument.value.casefold()
        runs = {run.lstrip("0") for run in re.findall(r"\d+", text)}
        words = set(re.findall(r"[^\W\d_]+", text))
        return words <= self._words and runs <= self._digit_runs | results

    def _one_step_results(self) -> Iterator[float]:
        for first, second in itertools.permutations(self._operands, 2):
            yield from (first + second, first - second, first * second, second and first / second)
        for number in self._operands:
            yield from (number - 1, number + 1)
            for factor in _UNIT_FACTORS:
                yield from (number * factor, number / factor)

    def invented(self, arguments: Json, schema: Json) -> list[ArgumentValue]:
        """List the ids, paths and numbers of a call that appear nowhere."""
        values = argument_values(arguments, schema)
        return [value for value in values if _needs_a_source(value) and not self.holds(value)]


def _needs_a_source(argument: ArgumentValue) -> bool:
    """Leave out what a model is free to choose: texts, and limits, offsets and the like."""
    if argument.kind == "number":
        return argument.is_required and argument.value not in (0, 1)
    return argument.kind != "text"


def _told_texts(messages: Sequence[Message]) -> Iterator[str]:
    """Yield the prompts, the answers, and the calls that succeeded with all results."""
    calls: dict[str, Json] = {}
    for message in messages:
        made = message.blocks("tool_use")
        calls.update((call["id"], call["input"]) for call in made)
        if not made:
            yield message.text
        for result in message.blocks("tool_result"):
            arguments = calls.get(result["tool_use_id"], {})
            text = text_of(result["content"])
            if result["is_error"]:  # it may echo a value that was made up
                for argument in argument_values(arguments, {}):
                    text = re.sub(rf"\b{re.escape(str(argument.value))}\b", " ", text)
            else:
                yield dump_json(arguments)
            yield re.sub(r"\\[nt]", " ", text)  # in JSON, a line's first word follows an "n"


def _numbers_in(text: str) -> Iterator[float]:
    for digits, scale in re.findall(_WRITTEN_NUMBER, text):
        number = float(digits.replace(",", ""))
        yield number
        yield number * _NUMBER_SCALES.get(scale, 1)
    for whole, fraction in re.findall(r"(?<!\d)(\d+),(\d+)", text):  # with a decimal comma
        yield float(f"{whole}.{fraction}")


def _rounded(number: float) -> str:
    """Spell a number so that 0.07 and 7 * 0.01 are alike. Its sign may be in the words."""
    return str(abs(number)) if isinstance(number, int) else f"{abs(number):.15g}"


def argument_values(arguments: Json, schema: Json) -> Iterator[ArgumentValue]:
    """Yield each text and number of a call, but for those that its schema offers as choices."""

    def walk(value: Any, part: Any, parameter: str, is_required: bool) -> Iterator[ArgumentValue]:
        options = list(_schema_options(part, schema))
        if any(_is_offered(value, option) for option in options):
            return
        if isinstance(value, dict):
            for name, item in value.items():
                members = [option.get("properties", {}).get(name) for option in options]
                is_needed = any(name in option.get("required", ()) for option in options)
                yield from walk(item, {"anyOf": members}, name, is_required and is_needed)
        elif isinstance(value, list):
            items = {"anyOf": [option.get("items") for option in options]}
            for item in value:
                yield from walk(item, items, parameter, is_required)
        elif isinstance(value, (str, int, float)) and not isinstance(value, bool):
            yield ArgumentValue(parameter, value, _kind_of(parameter, value), is_required)

    return walk(arguments, schema, "", True)


def _schema_options(part: Any, root: Json, depth: int = 0) -> Iterator[Json]:
    """Yield a schema and all its alternatives. A foreign one may be malformed."""
    if not isinstance(part, dict) or depth == _DEEPEST_OPTIONS:
        return
    part = resolve_reference(part, root)
    shapes = {"properties": dict, "required": list, "enum": list}
    yield {key: item for key, item in part.items() if isinstance(item, shapes.get(key, object))}
    for key in ("anyOf", "oneOf", "allOf"):
        if isinstance(part.get(key), list):
            for option in part[key]:
                yield from _schema_options(option, root, depth + 1)


def _is_offered(value: Any, schema: Json) -> bool:
    named = [schema[key] for key in ("const", "default") if key in schema]
    return value in [*named, *schema.get("enum", ())]


def _kind_of(parameter: str, value: str | float) -> str:
    is_id_parameter = re.search(ID_PARAMETER, parameter)
    if not isinstance(value, str):
        return "id" if is_id_parameter else "number"
    if len(value) > _LONGEST_CHECKED_TEXT or re.fullmatch(_DATE_OR_TIME, value):
        return "text"
    if is_id_parameter:
        return "id"
    if re.fullmatch(_PATH_LIKE, value):
        return "path"
    return "id" if re.fullmatch(ID_LIKE, value) else "text"
