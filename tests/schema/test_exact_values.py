"""A typed value arrives as it was written, or is refused with the form that is wanted."""

import dataclasses
import datetime
from decimal import Decimal
from typing import Any, Optional, Union

import pytest

from support import call, results, scripted
from zsmith import OutputError, conform, tool

DIGITS = "12345678901234567.89"


@dataclasses.dataclass
class Invoice:
    total: Decimal


def output_of(answer, output_type):
    return scripted(*[answer] * 3)[0].run("go", output_type=output_type).output


@pytest.mark.parametrize("answer", ['"NaN"', '"Infinity"', '"-sNaN"', '"1,5"'])
def test_a_decimal_is_a_finite_number(answer):
    with pytest.raises(OutputError, match=f"expected a decimal number.*got {answer}"):
        output_of(answer, Decimal)


def test_no_digit_is_lost():
    assert output_of(DIGITS, Decimal) == Decimal(DIGITS)
    assert output_of(f'{{"total": {DIGITS}}}', Invoice).total == Decimal(DIGITS)
    assert output_of("12345678901234567.0", int) == 12345678901234567
    assert type(output_of(DIGITS, float)) is float
    with pytest.raises(OutputError, match="expected integer"):
        output_of(DIGITS, int)


def test_a_tool_gets_every_digit():
    @tool(safe=True)
    def book(amount: Decimal) -> str:
        return str(amount)

    written = {**call("book"), "arguments": f'{{"amount": {DIGITS}}}'}
    agent, model = scripted(written, "done", tools=[book])
    agent.run("go")
    assert results(model)[0]["content"] == DIGITS


def test_a_wrong_date_is_quoted_as_it_was_written():
    with pytest.raises(OutputError, match=r'expected a date as YYYY-MM-DD, got "05\.03\.2026"'):
        output_of('"05.03.2026"', datetime.date)


def test_a_numbers_last_zeros_stay_where_they_matter():
    assert output_of("[3.10]", list[Optional[str]]) == ["3.10"]
    assert str(output_of('{"total": 19.90}', Invoice).total) == "19.90"
    [number] = output_of("[3.10]", list[Union[float, str]])
    [anything] = output_of("[3.10]", list[Any])
    assert number == anything == 3.1 and type(anything) is float


def test_a_nullable_value_may_be_null():
    assert conform(None, {"type": "string", "nullable": True}) is None


def test_a_bound_holds_however_it_is_spelt():
    schema = '{"type": "object", "properties": {"x": {"type": "number", "maximum": 99.90}}}'
    made = tool(lambda x: "ran", name="f", description="d", schema=schema, safe=True)
    agent, model = scripted(call("f", x=5000), "Over.", tools=[made])
    agent.run("go")
    assert results(model)[0]["is_error"]
