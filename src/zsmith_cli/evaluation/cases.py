"""A file of cases: each line a prompt, and what must hold of its run."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from zsmith import (
    Agent,
    ConfigError,
    Json,
    Mismatch,
    UndecodableText,
    conform,
    conversation_of,
    decode_text,
    did_you_mean,
    dump_json,
    is_async,
    open_regular_file,
    parse_json,
    split_lines,
    with_sub_agents,
)

EXPECTATIONS = ("contains", "excludes", "matches", "output", "calls", "no_calls", "check")
FIELDS = ("prompt", "id", "note", "agent", "output_type", *EXPECTATIONS)
OUTCOMES = ("success", "error", "denied")
PLAIN_TYPES = {"str": str, "int": int, "float": float, "bool": bool}
EXAMPLE = '{"prompt": "What is 6 * 7?", "contains": "42"}'


class CallPattern(NamedTuple):
    """Fits a call to `tool` that has these arguments, and maybe others. A tool of "" fits all.

    An expected call must also end with the `outcome`. A forbidden one counts however it ends.
    """

    tool: str
    arguments: Json
    outcome: str = "success"


class Case(NamedTuple):
    """One checked line of the file, with the script's names looked up."""

    id: str
    place: str  # its file and line
    fields: Json  # as the line has them
    agent: Agent | Callable[[], Agent]
    output_type: Any
    contains: list[str]
    excludes: list[str]
    patterns: list[re.Pattern[str]]
    calls: list[CallPattern]
    no_calls: list[CallPattern]
    checks: dict[str, Callable[..., Any]]


def read_cases(path: str, names: Mapping[str, Any]) -> list[Case]:
    """Read all cases, or refuse the file with the line that is wrong.

    `names` are what the script defines.
    """
    with open_regular_file(path) as file:
        try:
            text = decode_text(file.read())
        except UndecodableText as error:
            raise ConfigError(f"Cannot read {path}: {error}. Save it as UTF-8.") from None
    cases: dict[str, Case] = {}
    for number, line in enumerate(split_lines(text), 1):
        if not line.strip():
            continue
        try:
            case = _case(_fields(line), path, number, names)
            if case.id in cases:
                raise ValueError(f'an earlier case has the id "{case.id}". Give it another')
            cases[case.id] = case
        except ValueError as error:
            ending = "" if str(error).endswith((".", "?")) else "."
            raise ConfigError(f"{path}, line {number}: {error}{ending}") from None
    if not cases:
        raise ConfigError(f"{path} has no cases. Write one on each line, like {EXAMPLE}.")
    return list(cases.values())


def _fields(line: str) -> Json:
    advice = f"Write each case on one line, like {EXAMPLE}"
    try:
        fields = parse_json(line)
    except ValueError as error:
        raise ValueError(f"it is not JSON ({getattr(error, 'msg', error)}). {advice}") from None
    if not isinstance(fields, dict):
        raise ValueError(f"it is not an object. {advice}")
    for name in fields:
        if name not in FIELDS:
            known = f"The fields are: {', '.join(FIELDS)}"
            raise ValueError(f'there is no field "{name}".{did_you_mean(name, FIELDS)} {known}')
    prompt = fields.get("prompt")
    if not isinstance(prompt, str) or not prompt.strip():
        raise ValueError('it needs a "prompt", which is a text')
    has_expectation = any(fields.get(name) for name in EXPECTATIONS)
    if not has_expectation and "output" not in fields:  # an output may well be 0, false or null
        raise ValueError(f"nothing must hold, so it cannot fail. Add {', '.join(EXPECTATIONS)}")
    return fields


def _case(fields: Json, path: str, line: int, names: Mapping[str, Any]) -> Case:
    return Case(
        id=str(fields.get("id", f"line {line}")),
        place=f"{path}, line {line}",
        fields=fields,
        agent=_agent(fields.get("agent", "agent"), names),
        output_type=_output_type(fields.get("output_type"), names),
        contains=_texts(fields, "contains"),
        excludes=_texts(fields, "excludes"),
        patterns=[_pattern(text) for text in _texts(fields, "matches")],
        calls=_call_patterns(fields, "calls"),
        no_calls=_forbidden_calls(fields),
        checks={name: _function(name, names) for name in _texts(fields, "check")},
    )


def _listed(fields: Json, name: str) -> list[Any]:
    """Return a field as a list, since a single value may be written without one."""
    value = fields.get(name, [])
    return value if isinstance(value, list) else [value]


def _texts(fields: Json, name: str) -> list[str]:
    texts = _listed(fields, name)
    if not all(isinstance(text, str) and text for text in texts):
        raise ValueError(f'"{name}" takes a text in quotes, or a list of them. None may be empty')
    return texts


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f'"matches" is no regular expression: {error}') from None


def _call_patterns(fields: Json, name: str) -> list[CallPattern]:
    patterns = []
    for item in _listed(fields, name):
        parts = item if isinstance(item, dict) else {"tool": item}
        tool = parts.get("tool")
        arguments = parts.get("arguments", {})
        has_name = isinstance(tool, str) and tool != ""
        has_unknown_keys = bool(parts.keys() - CallPattern._fields)
        if not has_name or not isinstance(arguments, dict) or has_unknown_keys:
            raise ValueError(
                f'"{name}" lists tools by name, or as {{"tool": ..., "arguments": {{}}}}'
            )
        outcome = parts.get("outcome", "success")
        is_misplaced = name == "no_calls" and "outcome" in parts
        if is_misplaced or outcome not in OUTCOMES:
            raise ValueError(f'only "calls" take an "outcome": {", ".join(OUTCOMES)}')
        patterns.append(CallPattern(str(tool), arguments, outcome))
    return patterns


def _forbidden_calls(fields: Json) -> list[CallPattern]:
    if fields.get("no_calls") is True:
        return [CallPattern(tool="", arguments={})]
    return _call_patterns(fields, "no_calls")


def check_calls(case: Case, agent: Agent) -> None:
    """Raise ConfigError if a case names a tool or a parameter that its agent does not have.

    A forbidden call that is misspelt could never be made, so its case could never fail.
    """
    schemas: dict[str, list[Json]] = {}
    for conversation in with_sub_agents(conversation_of(agent)):
        for spec in conversation.definition.tool_specs():
            schemas.setdefault(spec.name, []).append(spec.schema)
    for pattern in [*case.calls, *case.no_calls]:
        if not pattern.tool:
            continue
        if pattern.tool not in schemas:
            raise ConfigError(
                f'{case.place}: the agent has no tool "{pattern.tool}".'
                f"{did_you_mean(pattern.tool, schemas)} It has: {', '.join(schemas) or 'none'}."
            )
        problems = [_argument_problem(pattern.arguments, each) for each in schemas[pattern.tool]]
        if all(problems):
            raise ConfigError(f"{case.place}: no call to {pattern.tool} can fit: {problems[0]}.")


def _argument_problem(arguments: Json, schema: Json) -> str:
    """Say why no call has these arguments, as its tool gets them, or return ""."""
    partial = _without_required(schema)
    if partial.get("properties"):
        partial.setdefault("additionalProperties", False)
    try:
        converted = conform(arguments, partial)
    except Mismatch as problem:
        return str(problem)
    if converted != arguments:
        return f"write the arguments as {dump_json(converted)}"
    return ""


def _without_required(schema: Any) -> Any:
    """Return a schema in which any field may be left out, as a pattern may."""
    if isinstance(schema, list):
        return [_without_required(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: _without_required(value) for key, value in schema.items()}
    if isinstance(copy.get("required"), list):
        del copy["required"]
    return copy


def _defined(name: object, names: Mapping[str, Any]) -> Any:
    if not isinstance(name, str) or name not in names:
        raise ValueError(f"no script defines `{name}`.{did_you_mean(str(name), names)}")
    return names[name]


def _agent(name: object, names: Mapping[str, Any]) -> Any:
    agent = _defined(name, names)
    if not (isinstance(agent, Agent) or callable(agent)):
        raise ValueError(f"`{name}` must be an Agent, or a function that returns one")
    return agent


def _output_type(name: object, names: Mapping[str, Any]) -> Any:
    if name is None:
        return None
    return _defined(name, {**PLAIN_TYPES, **names})


def _function(name: str, names: Mapping[str, Any]) -> Any:
    function = _defined(name, names)
    if not callable(function) or is_async(function):
        raise ValueError(f"`{name}` must be a plain function of a result and its calls")
    return function
