import pytest

import zsmith
from support import call
from zsmith import tool

TEXT = {"type": "string"}
FOREIGN_SCHEMAS = {
    "any of at the root": {
        "anyOf": [{"properties": {"a": TEXT}, "required": ["a"]}, {"$ref": "#/$defs/B"}],
        "$defs": {"B": {"properties": {"b": TEXT}, "required": ["b"]}},
    },
    "one of beside properties": {"properties": {"a": TEXT}, "oneOf": [{"required": ["a"]}]},
    "no items": {"properties": {"a": TEXT, "b": {"anyOf": [{"type": "array"}, TEXT]}}},
    "old tuple": {"properties": {"a": TEXT, "b": {"type": "array", "items": [TEXT]}}},
    "reference to a property": {"properties": {"a": TEXT, "b": {"$ref": "#/properties/a"}}},
    "reference to nothing": {"properties": {"a": TEXT, "b": {"$ref": "#/$defs/Gone"}}},
    "reference to itself": {"properties": {"a": TEXT, "b": {"$ref": "#"}}},
    "reference with siblings": {
        "properties": {"a": {"$ref": "#/$defs/A", "title": "A"}},
        "$defs": {"A": TEXT},
    },
    "list of types": {"properties": {"a": TEXT, "b": {"type": ["null", "array"]}}},
    "required, but not defined": {"properties": {"a": TEXT, "b": {"required": ["type"]}}},
    "required as a flag": {"properties": {"a": TEXT, "b": {"type": "object", "required": True}}},
    "empty list for an object": {"properties": {"a": TEXT, "b": {"properties": []}}},
    "true for a schema": {"properties": {"a": TEXT, "b": True}},
    "odd name": {"properties": {"a": TEXT, "filter[name]": TEXT}},
}


@pytest.mark.parametrize("kind", FOREIGN_SCHEMAS)
def test_a_foreign_schema_fits_every_wire_and_still_checks(service, kind):
    seen = []
    schema = FOREIGN_SCHEMAS[kind]
    foreign = tool(lambda **given: seen.append(given), name="it", schema=schema, safe=True)
    service.will(call("it", a=[]), call("it", a="x"), "done")
    assert service.agent(foreign).chat("go") == "done"
    assert seen == [{"a": "x"}] and len(service.requests) == 3
    assert kind != "odd name" or b"filter[name]" in service.requests[0].raw


def test_a_strict_schema_keeps_its_structure_or_is_not_strict():
    maybe_list = {"type": ["array", "null"], "items": {"type": "string"}}
    assert zsmith.strict_schema(maybe_list, True) == maybe_list
    older = {"type": "array", "items": {"$ref": "#/definitions/A"}, "definitions": {"A": {}}}
    assert zsmith.strict_schema(older, True) is None
