"""From type hints to a JSON schema, and from checked JSON to values of those types."""

from __future__ import annotations

import enum
import math
import re
import types
import typing
from collections import abc
from collections.abc import Callable
from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json, dump_json
from ..base.records import Record
from .conform import Mismatch, conform, fits_exactly
from .docstrings import parse_docstring
from .hints import AnyOf, evaluate_hint, module_names
from .lookalikes import class_tag, tagged_schema
from .members import NO_DEFAULT, Member, dataclass_members, named_tuple_members
from .pydantic_types import (
    pydantic_adapter,
    pydantic_check,
    pydantic_validated,
    refuse_dropped_fields,
)
from .text_types import text_type

_PLAIN_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_UNION_FORMS = (AnyOf, typing.Union, getattr(types, "UnionType", typing.Union))
# The classes of hints that stand for another one (NewType is a function on 3.9), and where.
_WRAPPING_FORMS = {
    "NewType": "__supertype__",
    "function": "__supertype__",
    "TypeAliasType": "__value__",
    "InitVar": "type",
}
# Bounds as Pydantic and annotated-types name them.
_BOUND_KEYWORDS = {
    "ge": "minimum",
    "le": "maximum",
    "gt": "exclusiveMinimum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}
_LIST_BUILDERS: dict[Any, Callable[[Any], Any]] = {
    list: list,
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Iterable: list,
    abc.Collection: list,
    set: set,
    abc.Set: set,
    abc.MutableSet: set,
    frozenset: frozenset,
    tuple: tuple,
}
# The attributes by which a dataclass, a TypedDict and a NamedTuple are known.
_RECORD_CLASS_MARKS = ("__dataclass_fields__", "__total__", "_fields")


class Shape(Record):
    """A type's schema, and how to build the type from JSON that conforms to it."""

    schema: Json
    build: Callable[[Any], Any] = lambda value: value
    class_name: str = ""  # of a class that is built from an object


class ShapeReader:
    """Reads the hints of one tool or one output type, which share their `$defs`."""

    def __init__(self, local_names: Json) -> None:
        self._local_names = local_names
        self._root: Json = {"$defs": {}}
        self._records: dict[type, Shape | None] = {}  # None while its fields are being read
        self._type_arguments: dict[Any, Shape] = {}
        self._recursive: set[type] = set()

    def finish(self, shape: Shape) -> Shape:
        """Add the definitions that recursive types refer to."""
        definitions = self._root["$defs"]
        if not definitions:
            return shape
        referred_name = shape.schema.get("$ref", "").rpartition("/")[2]
        schema = definitions.get(referred_name, shape.schema)
        return Shape({**schema, "$defs": definitions}, shape.build)

    def members(self, members: abc.Iterable[Member], owner: Any) -> Shape:
        """Return the shape of an object with these members, which is built as a dict."""
        properties = {}
        builders = {}
        required = []
        pydantic_fields = {}
        for member in members:
            try:
                shape = self.read(member.hint, member.owner or owner)
            except ConfigError as error:
                raise ConfigError(f"{member.name}: {error}") from None
            if hasattr(member.default, "get_default"):  # Pydantic's Field(...)
                field = member.default
                shape = _with_metadata(
                    shape, self.evaluate(member.hint, member.owner or owner), (field,)
                )
                member = member._replace(default=NO_DEFAULT if field.is_required() else None)
                pydantic_fields[member.name] = field
            properties[member.name] = _annotated_schema(shape.schema, member)
            builders[member.name] = shape.build
            if member.default is NO_DEFAULT:
                required.append(member.name)

        def build(value: Json) -> Json:
            built = {}
            for name in pydantic_fields.keys() - value.keys():
                built[name] = pydantic_fields[name].get_default(call_default_factory=True)
            for name, given in value.items():
                built[name] = _build_member(name, builders.get(name), given)
            return built

        schema = {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }
        return Shape(schema, build)

    def evaluate(self, hint: Any, owner: Any) -> Any:
        """Evaluate a postponed hint among the names that its function or class can see."""
        if not isinstance(hint, (str, typing.ForwardRef)):
            return hint
        names = {**module_names(owner), **self._local_names}
        if isinstance(owner, type):
            for name, value in vars(owner).items():
                if isinstance(value, type):
                    names[name] = value
            names[owner.__name__] = owner
        for variable in getattr(owner, "__type_params__", ()):
            names[variable.__name__] = variable
        return evaluate_hint(hint, names)

    def read(self, hint: Any, owner: Any) -> Shape:
        """Return the shape of a hint that was written in `owner`. Raises ConfigError."""
        hint = self.evaluate(hint, owner)
        form = typing.get_origin(hint) or hint
        arguments = typing.get_args(hint)
        if hint in (Any, object) or isinstance(hint, typing.TypeVar):
            return self._type_arguments.get(hint, Shape({}))
        if hasattr(hint, "__metadata__"):
            bare = hint.__origin__
            return _with_metadata(self.read(bare, owner), bare, hint.__metadata__)
        if _form_name(form) in ("Required", "NotRequired", "ReadOnly", "Final"):
            return self.read(arguments[0], owner)
        if _form_name(form) == "Literal":
            return _choice_shape(arguments)
        if form in _UNION_FORMS:
            return self._union(_told_apart([self.read(member, owner) for member in arguments]))
        inner_attribute = _WRAPPING_FORMS.get(type(hint).__name__)
        if inner_attribute:
            return self.read(getattr(hint, inner_attribute, hint.__class__), owner)
        if form in (dict, abc.Mapping, abc.MutableMapping):
            key_and_item = [self.read(argument, owner) for argument in arguments or (str, Any)]
            return _mapping_shape(*key_and_item)
        if isinstance(form, type) and form in _LIST_BUILDERS:
            return self._collection(form, arguments, owner)
        return self._generic_class(type(None) if hint is None else form, arguments, owner)

    def _generic_class(self, cls: Any, arguments: tuple[Any, ...], owner: Any) -> Shape:
        """Read a class with its type variables set: for `Page[Item]`, that of Page is Item."""
        variables = getattr(cls, "__parameters__", ()) if isinstance(cls, type) else ()
        given = {
            variable: self.read(argument, owner) for variable, argument in zip(variables, arguments)
        }
        outer = self._type_arguments
        self._type_arguments = given or outer
        shape = self._class(cls)
        self._type_arguments = outer
        if given and cls not in self._recursive and self._records.get(cls):
            del self._records[cls]  # its next use may have other arguments
        return shape

    def _union(self, options: list[Shape]) -> Shape:
        def build(value: Any) -> Any:
            problems = []
            for option in options:
                if not fits_exactly(value, option.schema, self._root):
                    continue
                try:  # a date and a plain text look alike until they are built
                    return option.build(value)
                except ValueError as problem:
                    problems.append(problem)
            raise problems[0]

        schemas = []
        for option in options:
            is_bare_union = list(option.schema) == ["anyOf"]
            if is_bare_union:
                schemas.extend(option.schema["anyOf"])
            else:
                schemas.append(option.schema)
        return Shape({"anyOf": schemas}, build)

    def _collection(self, form: type, arguments: tuple[Any, ...], owner: Any) -> Shape:
        if form is tuple and arguments and arguments[-1] is not Ellipsis:
            return _fixed_tuple_shape([self.read(argument, owner) for argument in arguments])
        item = self.read(arguments[0] if arguments else Any, owner)
        collect = _LIST_BUILDERS[form]
        schema = {"type": "array", "items": item.schema}
        return Shape(schema, lambda items: collect(map(item.build, items)))

    def _class(self, cls: Any) -> Shape:
        if isinstance(cls, type):
            if cls in _PLAIN_TYPES:
                schema = {"type": _PLAIN_TYPES[cls]}
                return Shape(schema, float) if cls is float else Shape(schema)
            if issubclass(cls, enum.Enum):
                return _choice_shape(tuple(cls))
            if hasattr(cls, "model_json_schema"):
                model: Any = cls
                return self._pydantic(cls, model.model_json_schema(), model.model_validate_json)
            if any(hasattr(cls, mark) for mark in _RECORD_CLASS_MARKS):
                return self._record(cls)
            if schema_and_reader := text_type(cls):
                return Shape(*schema_and_reader)
            if hasattr(cls, "__get_pydantic_core_schema__"):  # such as HttpUrl or SecretStr
                adapter = pydantic_adapter(cls)
                return self._pydantic(cls, adapter.json_schema(), adapter.validate_json)
        raise ConfigError(
            f"{getattr(cls, '__name__', cls)} has no JSON form. Use str, int, float, bool, a "
            "Literal, an Enum, a list, a dict, a dataclass or a TypedDict"
        )

    def _pydantic(self, cls: type, schema: Json, validate: Callable[[str], Any]) -> Shape:
        def build(value: Any) -> Any:
            built = pydantic_validated(validate, dump_json(value))
            refuse_dropped_fields(built, value)
            return built

        schema = dict(schema)
        self._root["$defs"].update(schema.pop("$defs", {}))
        return Shape(schema, build, cls.__name__)

    def _record(self, cls: type) -> Shape:
        """Read a dataclass, TypedDict or NamedTuple.

        Its schema is written in place, unless it contains itself.
        """
        reference = {"$ref": "#/$defs/" + cls.__name__}
        if cls not in self._records:
            self._records[cls] = None
            fields = self.members(self._fields(cls), cls)
            self._records[cls] = Shape(
                fields.schema, lambda value: cls(**fields.build(value)), cls.__name__
            )
        shape = self._records[cls]
        if shape is None:
            self._recursive.add(cls)
            return Shape(reference, lambda value: self._record(cls).build(value))
        if cls not in self._recursive:
            return shape
        self._root["$defs"][cls.__name__] = shape.schema
        return Shape(reference, shape.build)

    def _fields(self, cls: Any) -> list[Member]:
        if hasattr(cls, "__dataclass_fields__"):
            fields = dataclass_members(cls)
        elif hasattr(cls, "_fields"):
            fields = named_tuple_members(cls)
        else:
            hints = cls.__annotations__
            fields = [self._typed_dict_key(cls, name, hint) for name, hint in hints.items()]
        _, described = parse_docstring(cls.__doc__, [field.name for field in fields])
        return [
            field._replace(description=field.description or described.get(field.name, ""))
            for field in fields
        ]

    def _typed_dict_key(self, cls: Any, name: str, hint: Any) -> Member:
        """Describe one key of a TypedDict.

        `__required_keys__` cannot see Required and NotRequired in a postponed annotation.
        """
        hint = self.evaluate(hint, cls)
        bare = hint
        while hasattr(bare, "__metadata__"):
            bare = bare.__origin__
        mark = _form_name(typing.get_origin(bare))
        if mark in ("Required", "NotRequired"):
            required = mark == "Required"
        else:
            required = name in cls.__required_keys__
        return Member(name, hint, NO_DEFAULT if required else None)


def _form_name(form: Any) -> str:
    """Return the name of a special form, be it from `typing` or from `typing_extensions`."""
    from_typing = type(form).__module__ in ("typing", "typing_extensions")
    return str(getattr(form, "_name", "")) if from_typing else ""


def _build_member(name: str, build: Callable[[Any], Any] | None, value: Any) -> Any:
    """Build a member's value, and report a failure as a Mismatch under its name."""
    try:
        return build(value) if build else value
    except (ValueError, TypeError, ArithmeticError) as error:
        raise Mismatch(name, str(error)) from None


def _annotated_schema(schema: Json, member: Member) -> Json:
    """Return a schema with a member's description, and its default if that is a plain value."""
    schema = dict(schema)
    if member.description:
        schema.setdefault("description", member.description)
    default = member.default.value if isinstance(member.default, enum.Enum) else member.default
    if isinstance(default, (str, int)) or (isinstance(default, float) and math.isfinite(default)):
        schema["default"] = default
    return schema


def _with_metadata(shape: Shape, hint: Any, metadata: tuple[Any, ...]) -> Shape:
    """Add what `Annotated` holds: a text is the description, and a dict has more keywords."""
    schema = dict(shape.schema)
    size = "Items" if schema.get("type") == "array" else "Length"
    bounds = {**_BOUND_KEYWORDS, "min_length": "min" + size, "max_length": "max" + size}
    items = []
    for outer in metadata:
        items.append(outer)
        items.extend(getattr(outer, "metadata", ()))  # where Pydantic's Field keeps its bounds
    for item in items:
        for attribute, keyword in bounds.items():
            bound = getattr(item, attribute, None)
            if isinstance(bound, (int, float)):
                schema[keyword] = bound
        pattern = getattr(item, "pattern", None)
        if isinstance(pattern, str) and not isinstance(item, re.Pattern):
            schema["pattern"] = pattern
        description = item if isinstance(item, str) else getattr(item, "description", None)
        if isinstance(description, str):
            schema["description"] = description
        elif isinstance(item, dict):
            schema.update(item)
    check = pydantic_check(hint, items)
    return Shape(schema, (lambda value: check(shape.build(value))) if check else shape.build)


def _told_apart(options: list[Shape]) -> list[Shape]:
    """Give the classes of a union a field with their name, if their values could be confused."""
    classes = [option for option in options if option.class_name and "properties" in option.schema]
    tag, is_required = class_tag([option.schema for option in classes])

    def tagged(option: Shape) -> Shape:
        def build(value: Json) -> Any:
            return option.build({name: item for name, item in value.items() if name != tag})

        return Shape(tagged_schema(option.schema, tag, option.class_name, is_required), build)

    return [tagged(option) if tag and option in classes else option for option in options]


def _choice_shape(choices: tuple[Any, ...]) -> Shape:
    """Return the shape of Literal values or Enum members."""
    spelt = [_choice_in_json(choice) for choice in choices]
    if not spelt or any(type(value) not in _PLAIN_TYPES for value in spelt):
        raise ConfigError(f"the choices {choices!r} have no JSON form. Use texts or numbers")
    kinds = {_PLAIN_TYPES[type(value)] for value in spelt}
    schema: Json = {"type": kinds.pop()} if len(kinds) == 1 else {}
    by_json = {dump_json(value): choice for value, choice in zip(spelt, choices)}
    return Shape({**schema, "enum": spelt}, lambda value: by_json[dump_json(value)])


def _choice_in_json(choice: Any) -> Any:
    """Return what stands for a choice: of an Enum member, its value if JSON has it, or its name."""
    if not isinstance(choice, enum.Enum):
        return choice
    return choice.value if type(choice.value) in _PLAIN_TYPES else choice.name


def _fixed_tuple_shape(parts: list[Shape]) -> Shape:
    def build(items: list[Any]) -> tuple[Any, ...]:
        return tuple(part.build(item) for part, item in zip(parts, items))

    schema = {
        "type": "array",
        "prefixItems": [part.schema for part in parts],
        "items": {},  # OpenAI rejects an array without it, even beside `prefixItems`
        "minItems": len(parts),
        "maxItems": len(parts),
    }
    return Shape(schema, build)


def _mapping_shape(key: Shape, item: Shape) -> Shape:
    """Return the shape of a dict. JSON's keys are texts, so each is converted on its own."""

    def build(value: Json) -> dict[Any, Any]:
        return {
            key.build(conform(name, key.schema)): item.build(given) for name, given in value.items()
        }

    return Shape({"type": "object", "additionalProperties": item.schema or True}, build)
