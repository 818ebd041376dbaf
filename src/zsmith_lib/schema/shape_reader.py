"""Reading type hints into shapes."""

from __future__ import annotations

import enum
import types
import typing
from collections import abc
from collections.abc import Callable
from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json, dump_json
from .conform import Mismatch
from .docstrings import parse_docstring
from .hints import AnyOf, evaluate_hint, module_names, special_form_name
from .members import NO_DEFAULT, Member, dataclass_members, named_tuple_members, typed_dict_member
from .pydantic_types import pydantic_adapter, pydantic_validated, refuse_dropped_fields
from .shapes import (
    SCALAR_JSON_TYPES,
    Shape,
    annotated_shape,
    choice_shape,
    fixed_tuple_shape,
    mapping_shape,
    member_schema,
    told_apart_shapes,
    union_shape,
)
from .text_types import text_type

_UNION_FORMS = (AnyOf, typing.Union, getattr(types, "UnionType", typing.Union))
# Hints that only stand for another one: the name of their class, and the attribute that holds the
# other. On Python 3.9, a NewType is a function.
_WRAPPING_FORMS = {
    "NewType": "__supertype__",
    "function": "__supertype__",
    "TypeAliasType": "__value__",
    "InitVar": "type",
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
_DEEPEST_HINT = 100
# The attributes by which a dataclass, a TypedDict and a NamedTuple are known.
_RECORD_CLASS_MARKS = ("__dataclass_fields__", "__total__", "_fields")


class ShapeReader:
    """Reads the hints of one tool or one output type, which share their `$defs`."""

    def __init__(self, local_names: Json) -> None:
        self._local_names = local_names
        self._root: Json = {"$defs": {}}
        self._records: dict[type, Shape | None] = {}  # None while its fields are being read
        self._type_arguments: dict[Any, Shape] = {}  # by type variable, inside a generic class
        self._recursive: set[type] = set()
        self._depth = 0  # of the hint that is being read, within others

    def finish(self, shape: Shape) -> Shape:
        """Add the definitions that recursive types refer to."""
        definitions = self._root["$defs"]
        if not definitions:
            return shape
        # If the type itself is recursive, its definition takes the place of the reference.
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
            declared_in = member.owner or owner
            try:
                shape = self._read_member(member, owner)
            except ConfigError as error:
                raise ConfigError(f"{member.name}: {error}") from None
            if hasattr(member.default, "get_default"):  # Pydantic's Field(...)
                field = member.default
                hint = self.evaluate(member.hint, declared_in)
                shape = annotated_shape(shape, hint, (field,))
                member = member._replace(default=NO_DEFAULT if field.is_required() else None)
                pydantic_fields[member.name] = field
            properties[member.name] = member_schema(shape, member)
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
        if self._depth > _DEEPEST_HINT:
            raise ConfigError("its type alias contains itself. Use Any, or a dataclass")
        self._depth += 1
        try:
            return self._read_evaluated(self.evaluate(hint, owner), owner)
        finally:
            self._depth -= 1

    def _read_evaluated(self, hint: Any, owner: Any) -> Shape:
        form = typing.get_origin(hint) or hint
        arguments = typing.get_args(hint)
        if hint in (Any, object) or isinstance(hint, typing.TypeVar):
            return self._type_arguments.get(hint, Shape({}))
        if hasattr(hint, "__metadata__"):  # Annotated[...]
            bare = hint.__origin__
            return annotated_shape(self.read(bare, owner), bare, hint.__metadata__)
        form_name = special_form_name(form)
        if form_name in ("Required", "NotRequired", "ReadOnly", "Final"):
            return self.read(arguments[0], owner)
        if form_name == "Literal":
            return choice_shape(arguments)
        if form in _UNION_FORMS:
            options = self._read_each(arguments, owner)
            return self._union(told_apart_shapes(options))
        inner_attribute = _WRAPPING_FORMS.get(type(hint).__name__)
        if inner_attribute:
            return self.read(getattr(hint, inner_attribute, hint.__class__), owner)
        if form in (dict, abc.Mapping, abc.MutableMapping):
            key_and_item = self._read_each(arguments or (str, Any), owner)
            return mapping_shape(*key_and_item)
        if isinstance(form, type) and form in _LIST_BUILDERS:
            return self._collection(form, arguments, owner)
        if hint is None:
            return self._class(type(None))
        return self._generic_class(form, arguments, owner)

    def _read_each(self, hints: tuple[Any, ...], owner: Any) -> list[Shape]:
        return [self.read(hint, owner) for hint in hints]

    def _generic_class(self, cls: Any, arguments: tuple[Any, ...], owner: Any) -> Shape:
        """Read a class with its type arguments filled in, such as `Item` in `Page[Item]`."""
        given = self._arguments_of(cls, arguments, owner)
        outer = self._type_arguments
        self._type_arguments = given or outer
        shape = self._class(cls)
        self._type_arguments = outer
        is_written_in_place = self._records.get(cls) and cls not in self._recursive
        if given and is_written_in_place:
            del self._records[cls]  # its next use may have other arguments
        return shape

    def _arguments_of(self, cls: Any, arguments: tuple[Any, ...], owner: Any) -> dict[Any, Shape]:
        """Return the shape that each of a generic class's type variables stands for."""
        variables = getattr(cls, "__parameters__", ()) if isinstance(cls, type) else ()
        return {name: self.read(argument, owner) for name, argument in zip(variables, arguments)}

    def _union(self, options: list[Shape]) -> Shape:
        """Return the shape of a union. A subclass may treat its options differently."""
        return union_shape(options, self._root)

    def _collection(self, form: type, arguments: tuple[Any, ...], owner: Any) -> Shape:
        """Return the shape of a list, a set or a tuple."""
        if not arguments:
            arguments = (Any,)
        elif form is tuple and arguments[-1] is not Ellipsis:
            return fixed_tuple_shape(self._read_each(arguments, owner))
        item = self.read(arguments[0], owner)
        collect = _LIST_BUILDERS[form]
        schema = {"type": "array", "items": item.schema}
        return Shape(schema, lambda items: collect(map(item.build, items)))

    def _class(self, cls: Any) -> Shape:
        """Return the shape of a class that is no container. Raises ConfigError if it has none."""
        if not isinstance(cls, type):
            raise _no_json_form(cls)
        if cls is float:
            return Shape({"type": "number"}, float)  # the model may write 3 for 3.0
        if cls in SCALAR_JSON_TYPES:
            return Shape({"type": SCALAR_JSON_TYPES[cls]})
        if issubclass(cls, enum.Enum):
            return choice_shape(tuple(cls))
        if hasattr(cls, "model_json_schema"):
            model: Any = cls
            return self._pydantic(cls, model.model_json_schema(), model.model_validate_json)
        if any(hasattr(cls, mark) for mark in _RECORD_CLASS_MARKS):
            return self._record(cls)
        if as_text := text_type(cls):
            schema, parse = as_text
            return Shape(schema, parse)
        if hasattr(cls, "__get_pydantic_core_schema__"):  # such as HttpUrl or SecretStr
            adapter = pydantic_adapter(cls)
            return self._pydantic(cls, adapter.json_schema(), adapter.validate_json)
        raise _no_json_form(cls)

    def _pydantic(self, cls: type, schema: Json, validate: Callable[[str], Any]) -> Shape:
        """Return the shape of a class that Pydantic describes and builds."""

        def build(value: Any) -> Any:
            built = pydantic_validated(validate, dump_json(value))
            refuse_dropped_fields(built, value)
            return built

        schema = dict(schema)
        for name, definition in schema.pop("$defs", {}).items():
            if self._root["$defs"].setdefault(name, definition) != definition:
                raise ConfigError(f"two different classes are named {name}. Rename one")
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
        if shape is None:  # it is met again among its own fields
            self._recursive.add(cls)
            return Shape(reference, lambda value: self._record(cls).build(value))
        if cls not in self._recursive:
            return shape
        self._root["$defs"][cls.__name__] = shape.schema
        return Shape(reference, shape.build)

    def _read_member(self, member: Member, owner: Any) -> Shape:
        """Read a member's hint. An inherited one has the type arguments of its own class."""
        declared_in = member.owner or owner
        outer = self._type_arguments
        heir = owner
        while isinstance(heir, type) and heir is not declared_in:
            base = _base_towards(declared_in, heir)
            parent = typing.get_origin(base) or base
            self._type_arguments = self._arguments_of(parent, typing.get_args(base), heir)
            heir = parent
        shape = self.read(member.hint, declared_in)
        self._type_arguments = outer
        return shape

    def _fields(self, cls: Any) -> list[Member]:
        """Return a record class's fields, each with any description from the class's docstring."""
        if hasattr(cls, "__dataclass_fields__"):
            fields = dataclass_members(cls)
        elif hasattr(cls, "_fields"):
            fields = named_tuple_members(cls)
        else:
            fields = []
            for name, hint in cls.__annotations__.items():
                fields.append(typed_dict_member(cls, name, self.evaluate(hint, cls)))
        _, described = parse_docstring(cls.__doc__, [field.name for field in fields])
        return [
            field._replace(description=field.description or described.get(field.name, ""))
            for field in fields
        ]


def _base_towards(ancestor: type, heir: type) -> Any:
    """Return the base through which a class inherits, as it is written: such as `Page[User]`."""
    for base in vars(heir).get("__orig_bases__", heir.__bases__):
        if ancestor in (typing.get_origin(base) or base).__mro__:
            return base
    return ancestor


def _no_json_form(hint: Any) -> ConfigError:
    return ConfigError(
        f"{getattr(hint, '__name__', hint)} has no JSON form. Use str, int, float, bool, a "
        "Literal, an Enum, a list, a dict, a dataclass or a TypedDict"
    )


def _build_member(name: str, build: Callable[[Any], Any] | None, value: Any) -> Any:
    """Build a member's value, and report a failure as a Mismatch under its name."""
    try:
        return build(value) if build else value
    except (ValueError, TypeError, ArithmeticError) as error:
        raise Mismatch(name, str(error)) from None
