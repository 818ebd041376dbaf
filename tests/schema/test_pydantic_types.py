"""Pydantic's types as parameters and results, and unions of classes that look alike."""

import dataclasses
import decimal
import json
import uuid
from typing import Annotated, Union

import pytest

import zsmith
from support import scripted, use

pydantic = pytest.importorskip("pydantic")
Field = pydantic.Field
RANDOM_ID = uuid.UUID(int=1, version=4)


def allowed(tool):
    return scripted(tools=[tool], tools_permissions_default="allow")[0]


def even(number):
    if number % 2:
        raise ValueError("must be even")
    return number


@pytest.mark.parametrize(
    ("hint", "bad", "why", "good", "built"),
    [
        (Annotated[str, Field(pattern=r"^A\d$")], "B1", "must match", "A1", "A1"),
        (Annotated[float, Field(multiple_of=0.1)], 0.35, "multiple of", 0.3, 0.3),
        (pydantic.UUID4, str(uuid.UUID(int=1)), "version 4", str(RANDOM_ID), RANDOM_ID),
        (pydantic.Base64Str, "a", "Base64", "YQ==", "a"),
        (Annotated[int, Field(multiple_of=5)], 7, "multiple of 5", 10, 10),
        (Annotated[int, pydantic.AfterValidator(even)], 3, "must be even", "4", 4),
        (list[Annotated[int, pydantic.AfterValidator(even)]], [2, 3], "must be even", [2], [2]),
        (pydantic.constr(to_upper=True, min_length=2), "a", "at least 2", "ab", "AB"),
        (Annotated[Union[int, None], Field(gt=0, strict=True)], 0, "more than 0", None, None),
        (pydantic.HttpUrl, "nope", "valid URL", "http://a.test", pydantic.HttpUrl("http://a.test")),
    ],
)
def test_pydantics_types_check_what_pydantic_checks(hint, bad, why, good, built):
    seen = []

    def take(value):
        seen.append(value)

    take.__annotations__ = {"value": hint}
    refusal = use("take", agent=allowed(take), value=bad)
    assert why in refusal and "https:" not in refusal and not seen
    use("take", agent=allowed(take), value=good)
    assert seen == [built]


def test_a_pydantic_dataclass_comes_out_as_pydantic_says():
    @pydantic.dataclasses.dataclass
    class Login:
        name: str
        password: str = Field(exclude=True)

    assert zsmith.plain_value([Login("ann", "made-up")]) == [{"name": "ann"}]


@pytest.mark.parametrize("is_pydantic", [False, True])
def test_a_model_can_choose_between_classes_with_the_same_fields(is_pydantic):
    def made(name):
        if is_pydantic:
            return pydantic.create_model(name, summary=(str, ...))
        return dataclasses.make_dataclass(name, [("summary", str)])

    billing, tech = made("Billing"), made("Tech")
    agent, model = scripted('{"summary": "x"}', '{"kind": "Tech", "summary": "x"}')
    assert agent.run("go", output_type=Union[billing, tech]).output == tech(summary="x")
    assert '"enum":["Tech"]' in model.requests[0].messages[0].text
    assert "missing required kind" in model.requests[1].messages[-1].text


def test_classes_that_their_fields_tell_apart_get_no_tag():
    one, other = (dataclasses.make_dataclass(name, [(name, str)]) for name in "ab")
    assert "kind" not in json.dumps(zsmith.OutputType(Union[one, other]).schema)


class Parcel(pydantic.BaseModel):
    weight_kg: int = Field(0, alias="weightKg")


class Pallet(pydantic.BaseModel):
    parcels: list[Parcel]
    height_cm: int = Field(0, serialization_alias="heightCm")


@zsmith.tool(safe=True)
def weigh() -> Parcel:
    return Parcel(weightKg=9)


@zsmith.tool(safe=True)
def ship(parcel: Parcel) -> int:
    return parcel.weight_kg


@zsmith.tool(safe=True)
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


def test_a_decimal_field_loses_no_digit():
    class Invoice(pydantic.BaseModel):
        total: decimal.Decimal

    agent, _ = scripted('{"total": 12345678901234567.89}')
    assert str(agent.run("go", output_type=Invoice).output.total) == "12345678901234567.89"


def test_a_parameters_description_beats_its_classs():
    class Address(pydantic.BaseModel):
        """A postal address."""

    def ship(to: Address):
        """Send it.

        Args:
            to: Where it goes.
        """

    assert zsmith.tool(ship)._spec.schema["properties"]["to"]["description"] == "Where it goes."


def test_two_inner_classes_of_one_name_are_refused():
    order = pydantic.create_model("Order", item=pydantic.create_model("Item", sku=str))
    bill = pydantic.create_model("Bill", item=pydantic.create_model("Item", amount=int))

    def match(first: order, second: bill): ...

    with pytest.raises(zsmith.ConfigError, match="two different classes are named Item"):
        allowed(match)
