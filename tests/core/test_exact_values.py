"""A typed value arrives as it was written, or is refused with the form that is wanted."""

import datetime
import json
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from support import call, results, scripted, use
from zsmith import OutputError, tool

DIGITS = "12345678901234567.89"


class Parcel(BaseModel):
    weight_kg: int = Field(0, alias="weightKg")


class Pallet(BaseModel):
    parcels: list[Parcel]
    height_cm: int = Field(0, serialization_alias="heightCm")


class Invoice(BaseModel):
    total: Decimal


@tool(safe=True)
def weigh() -> Parcel:
    return Parcel(weightKg=9)


@tool(safe=True)
def ship(parcel: Parcel) -> int:
    return parcel.weight_kg


@tool(safe=True)
def load(pallet: Pallet) -> str:
    return "loaded"


def test_a_model_with_aliases_goes_from_one_tool_to_another():
    agent, _ = scripted(tools=[weigh, ship])
    assert use("ship", agent=agent, parcel=json.loads(use("weigh", agent=agent))) == "9"


@pytest.mark.parametrize(
    ("pallet", "advice"),
    [
        ({"parcels": [{"weight_kg": 9}]}, "write weight_kg as weightKg"),
        ({"parcels": [], "heightCm": 9}, "write heightCm as height_cm"),
    ],
)
def test_a_value_that_pydantic_would_drop_is_refused(pallet, advice):
    assert advice in use("load", agent=scripted(tools=[load])[0], pallet=pallet)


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
