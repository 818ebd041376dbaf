"""Writing `docs/reference.md` from the docstrings of the public names."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Iterator
from typing import Union

from .flatten import BuildError

# The page's sections. Together they must have every name of `__all__`.
SECTIONS = {
    "Agents": "Agent Result ToolCall Usage Source FieldEvidence Event Approval",
    "Tools": "tool Tool Tools SandboxTools SubAgentTool RunContext check_cancelled",
    "Skills and memory": "SkillStore EpisodicMemoryStore TranscriptLog",
    "Tests and recordings": "ScriptedModel RecordedModel EventLog RunReport RunDiagnostics",
    "Models of your own": "Model Request Reply Message ToolSpec Constraints Price ask_of",
    "Front ends": (
        "conversation_of Conversation Control CancelToken Cancelled Config RunScope current_scope"
    ),
    "Errors": (
        "ZsmithError ConfigError RunInProgressError NetworkError ModelError AuthError QuotaError "
        "ContextOverflowError OutputError RefusalError ToolError Denied"
    ),
}
# The library does much of its own work with these classes, so only some members are promised.
PROMISED_MEMBERS = {
    "Conversation": ("config", "tools", "open_model", "ask", "resume", "call_tool", "scope"),
    "CancelToken": ("__init__", "cancelled", "cancel", "check"),
    "Config": ("is_set", "text"),
    "RunScope": ("model", "notice", "show"),
}
INTRODUCTION = """\
# Reference

These are the names in `zsmith.__all__`. `./zsbuild` writes this page from their docstrings, which
`help()` shows too.

Later releases keep all that this page lists. They also keep the configuration keys, flags, routes
and stored files. Any other name in `zsmith.py` is internal. Events and named tuples such as
`Result` and `Usage` may gain fields, so read their fields by name.
"""
_ENTRY = r"(?m)^    (\w+): (.*(?:\n {8}.*)*)"  # of an "Args:" or "Attributes:" section
_Function = Union[ast.FunctionDef, ast.AsyncFunctionDef]


def public_names(tree: ast.Module) -> list[str]:
    """Return what a module lists in `__all__`."""
    for node in tree.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return list(ast.literal_eval(node.value))
    return []


def reference_page(tree: ast.Module) -> str:
    """Return the page for the library's syntax tree."""
    if misplaced := set(public_names(tree)) ^ set(" ".join(SECTIONS.values()).split()):
        raise BuildError(f"__all__ and the reference's sections differ in {sorted(misplaced)}")
    # Of a function's overloads the last one counts, which is the function itself.
    definitions = {
        node.name: node for node in tree.body if isinstance(node, (ast.ClassDef, ast.FunctionDef))
    }
    parts = [INTRODUCTION.strip()]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts.append(f"### {name}")
            node = definitions[name]
            if isinstance(node, ast.ClassDef):
                parts += _class_parts(node, definitions)
            else:
                parts += [_code_block(_signature(name, node)), _prose(node)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _class_parts(
    node: ast.ClassDef, definitions: dict[str, ast.ClassDef | ast.FunctionDef]
) -> Iterator[str]:
    """Yield what the page says of a class. The members of an internal base count as its own."""
    public = " ".join(SECTIONS.values()).split()
    bases = [ast.unparse(base) for base in node.bases]
    statements = list(node.body)
    for base in bases:
        if base in definitions and base not in public:
            statements += definitions[base].body
    methods = _promised_methods(node.name, statements)
    if constructor := methods.pop("__init__", None):
        yield _code_block(_signature(node.name, constructor))
    yield _prose(node)
    for base in bases:
        if base in public:
            yield f"It is a [`{base}`](#{base.lower()})."
    for name, method in methods.items():
        yield f"**`{_signature(f'{node.name}.{name}', method)}`**"
        yield _prose(method)


def _promised_methods(class_name: str, statements: list[ast.stmt]) -> dict[str, _Function]:
    methods = {}
    for node in statements:
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            continue
        if class_name in PROMISED_MEMBERS:
            is_promised = node.name in PROMISED_MEMBERS[class_name]
        else:
            is_promised = node.name == "__init__" or not node.name.startswith("_")
        if is_promised:
            methods[node.name] = node
    return methods


def _signature(name: str, function: _Function) -> str:
    """Write how a function is called. Its types are left out, since the prose has them."""
    if "property" in map(ast.unparse, function.decorator_list):
        return name
    arguments = copy.deepcopy(function.args)
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    listed = re.sub(r"^(self|cls)(, /)?(, )?", "", ast.unparse(arguments))
    prefix = "await " if isinstance(function, ast.AsyncFunctionDef) else ""
    return f"{prefix}{name}({listed})"


def _code_block(code: str) -> str:
    return f"```py\n{code}\n```"


def _prose(node: ast.ClassDef | _Function) -> str:
    """Return a docstring as Markdown, with its arguments and attributes as a list."""
    text, *sections = re.split(r"\n\n(?:Args|Attributes):\n", ast.get_docstring(node) or "")
    entries = []
    for name, meaning in re.findall(_ENTRY, "\n".join(sections)):
        entries.append(f"- `{name}`: {' '.join(meaning.split())}")
    return "\n\n".join([text, "\n".join(entries)]).strip()
