"""How each family of models writes a tool call: a grammar for it, and the way back to arguments."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from ....base.jsondata import Json, parse_json
from ....core.messages import CALL_WAS_CUT, call_block
from ....core.tool import ToolSpec
from ....schema.conform import const_or_enum, fits_exactly
from .grammar import JsonGrammar, spaced_json
from .python_literals import PythonGrammar, read_python_literal
from .rules import Form, Rules, all_of, any_of, repeated, separated
from .turns import masked

_MOST_CALLS_IN_A_TURN = 8
_DEEPEST_XML_OPTIONS = 3
_GEMMA_QUOTE = '<|"|>'
_GEMMA_KEY = r"[^:,{}<\[\]]+"
_NINE_CHARACTER_ID = repeated(("class", "a-zA-Z0-9"), 9, 9)


def cut_call_block(name: str) -> Json:
    """Return the block for a call that was cut off before its arguments were complete."""
    return {**call_block(None, name, {}), "fault": CALL_WAS_CUT}


class Dialect:
    """JSON in `<tool_call>`, as Hermes, Qwen 2.5 and 3, Granite 4 and SmolLM3 write it.

    `sample` finds a call to `probe` in what a template renders, and `hint` recognises a template
    that renders no calls. `triggers` maps each text that opens calls to what must follow it before
    the first one; a tag's `>` is left out, since most tokenizers join that to what follows.
    `head` starts a call and takes the tool's name, `between` separates two calls, and `closing`
    follows the last.
    """

    name = "hermes"
    sample = r'<tool_call>\s*\{"name": "probe", "arguments"'
    hint = r'<tool_call>\s*\{"name": '
    triggers: ClassVar[Mapping[str, str]] = {"<tool_call": ">\n"}
    head = '{{"name": "{}", "arguments": '
    between = "\n</tool_call>\n<tool_call>\n"
    closing = "\n</tool_call>"
    most_calls = _MOST_CALLS_IN_A_TURN
    opens_only_at_start = False
    has_tool_role = False  # results keep their own role, even where calls are `written` here
    trusts_template = True  # to write earlier calls

    def written(self, calls: list[Json]) -> str:
        """Write earlier calls as the model would, for a template that does not."""
        return "\n".join(f"<tool_call>\n{spaced_json(call)}\n</tool_call>" for call in calls)

    def for_template(self, argument: Any) -> Any:
        """Adapt an earlier call's masked argument to what the template does with it."""
        return argument

    def calls(self, rules: Rules, tools: Sequence[ToolSpec]) -> Form:
        """Return the form of a turn's calls, from the first one's head to the end."""
        forms = [
            all_of(self.head.format(tool.name), self._rest(rules, tool.schema)) for tool in tools
        ]
        call = rules.add(any_of(forms))
        return all_of(separated(call, self.between, 1, self.most_calls), self.closing)

    def _rest(self, rules: Rules, schema: Json) -> Form:
        """Return the form of one call after its head."""
        return all_of(JsonGrammar(rules, schema).arguments(), "}")

    def read(self, text: str, tools: Sequence[ToolSpec]) -> Iterator[Json]:
        """Yield a block for each call in the text. The grammar leaves one fault: being cut off."""
        schemas = {tool.name: tool.schema for tool in tools}
        place = 0
        escaped_head = re.escape(self.head.format("NAME"))
        head = re.compile(escaped_head.replace("NAME", r"([\w-]+)"))
        while found := head.search(text, place):
            name = found[1]
            try:
                arguments, place = self._arguments(text, found.end(), schemas[name])
            except (ValueError, LookupError, RecursionError):
                yield cut_call_block(name)
                return
            yield call_block(None, name, arguments)

    def _arguments(self, text: str, start: int, schema: Json) -> tuple[Any, int]:
        """Return the arguments that follow a head, as an object or as JSON, and where they end."""
        start = text.index("{", start)
        end = json.JSONDecoder().raw_decode(text, start)[1]
        return text[start:end], end


class GenericDialect(Dialect):
    """SmolLM2's own form, and ours for any model whose template has none that we know."""

    name = "generic"
    sample = r'<tool_call>\s*\[\{"name": "probe", "arguments"'
    triggers: ClassVar = {"<tool_call": ">["}
    between = ", "
    closing = "]</tool_call>"

    def written(self, calls: list[Json]) -> str:
        return f"<tool_call>{spaced_json(calls)}</tool_call>"


class _LlamaDialect(Dialect):
    name = "llama3"
    sample = r'\n\{"name": "probe", "parameters"'
    triggers: ClassVar = {
        '{"name"': "",
        '{"type": "function", "name"': "",
        "<|python_tag|>": '{"name"',
    }
    head = ': "{}", "parameters": '
    closing = ""
    most_calls = 1  # its template takes no more
    opens_only_at_start = True


class _MistralDialect(Dialect):
    name = "mistral"
    sample = r"\[TOOL_CALLS\]probe\[ARGS\]"
    triggers: ClassVar = {"[TOOL_CALLS": ""}
    head = "]{}["
    between = "[TOOL_CALLS"
    closing = ""

    def _rest(self, rules: Rules, schema: Json) -> Form:
        return all_of("ARGS]", JsonGrammar(rules, schema).arguments())


class _MistralIdDialect(_MistralDialect):
    name = "mistral-id"
    sample = r"\[TOOL_CALLS\]probe\[CALL_ID\]"

    def _rest(self, rules: Rules, schema: Json) -> Form:
        return all_of("CALL_ID]", _NINE_CHARACTER_ID, "[", super()._rest(rules, schema))


class _MistralListDialect(Dialect):
    name = "mistral-list"
    sample = r'\[TOOL_CALLS\] ?\[\{"name": "probe"'
    triggers: ClassVar = {"[TOOL_CALLS": "]["}
    between = ", "
    closing = "]"

    def _rest(self, rules: Rules, schema: Json) -> Form:
        call_id = repeated(all_of(', "id": "', _NINE_CHARACTER_ID, '"'), 0, 1)
        return all_of(JsonGrammar(rules, schema).arguments(), call_id, "}")


class _XmlDialect(Dialect):
    """Qwen 3.5, Qwen3-Coder and Nemotron 3: a text stands bare, and any other value as JSON."""

    name = "xml"
    sample = r"<tool_call>\n<function=probe>\n<parameter="
    head = "<function={}>\n"
    closing = "\n</tool_call>"
    grammar = JsonGrammar
    parameter_head = "<parameter={}>\n"
    value_end = "\n</parameter>"
    parameter_end = "\n"
    parameter_pattern = r"(?s)<parameter=(?P<name>[^\n]*)>\n(?P<value>.*?)\n</parameter>\n"
    _PYTHON_WORDS: ClassVar = {"True": True, "False": False, "None": None}

    def _rest(self, rules: Rules, schema: Json) -> Form:
        grammar = self.grammar(rules, schema)

        def parameter(name: str, part: Any) -> Form:
            value = self._value(grammar, part, schema)
            return all_of(self.parameter_head.format(name), value, self.parameter_end)

        return all_of(grammar.in_order(grammar.flattened(schema), parameter, ""), "</function>")

    def _value(self, grammar: JsonGrammar, part: Any, root: Json, depth: int = 0) -> Form:
        """Return the form of one parameter's value, up to and with `value_end`."""
        flat = grammar.flattened(part)
        options = flat.get("anyOf") or flat.get("oneOf")
        if options and depth < _DEEPEST_XML_OPTIONS:
            return any_of([self._value(grammar, option, root, depth + 1) for option in options])
        if choices := const_or_enum(flat):
            spellings: list[Form | str] = []
            for choice in choices:
                spellings.append(choice if isinstance(choice, str) else grammar.choice(choice))
            return all_of(any_of(spellings), self.value_end)
        implied_type = "object" if "properties" in flat else "string"
        if "string" in flat.get("type", implied_type):
            return self._any_text(grammar.rules)
        spellings = [grammar.value(part)]
        for word, value in self._PYTHON_WORDS.items():
            if fits_exactly(value, flat, root):
                spellings.append(word)
        return all_of(any_of(spellings), self.value_end)

    def _any_text(self, rules: Rules) -> Form:
        return rules.up_to(self.value_end)

    def _arguments(self, text: str, start: int, schema: Json) -> tuple[Any, int]:
        arguments = {}
        grammar = JsonGrammar(Rules(), schema)
        members = grammar.members(grammar.flattened(schema))
        pattern = re.compile(self.parameter_pattern)
        while found := pattern.match(text, start):
            name = found["name"]
            arguments[name] = self._typed(found["value"], members[name] or {}, schema)
            start = found.end()
        if not text.startswith("</function>", start):
            raise ValueError
        return arguments, start

    def _typed(self, text: str, part: Any, root: Json) -> Any:
        """Return the value that a bare text stands for under its schema.

        Where a text would fit too, only the word for nothing is read as something else.
        """
        fits = functools.partial(fits_exactly, schema=part, root=root)
        try:
            value = self._parsed(text)
        except ValueError:
            return text
        if isinstance(value, str) or not fits(value):
            return text
        # A schema that also takes a list takes anything, and so does not ask for a text.
        asks_for_a_text = fits(text) and fits("") and not fits([])
        if asks_for_a_text and value is not None:
            return text
        return value

    def _parsed(self, text: str) -> Any:
        if text in self._PYTHON_WORDS:
            return self._PYTHON_WORDS[text]
        return parse_json(text)


class _MiniCpmDialect(_XmlDialect):
    """MiniCPM5: a text stands bare or in CDATA, and any other value as Python writes it."""

    name = "minicpm5"
    sample = r'<function name="probe"><param name="a">b'
    triggers: ClassVar = {"<function name=": ""}
    head = '"{}">'
    between = "\n<function name="
    closing = ""
    grammar = PythonGrammar
    parameter_head = '<param name="{}">'
    value_end = "</param>"
    parameter_end = ""
    parameter_pattern = (
        r'(?s)<param name="(?P<name>.*?)">'
        r"(?P<cdata><!\[CDATA\[)?(?P<value>.*?)(?(cdata)\]\]>)</param>"
    )

    def _any_text(self, rules: Rules) -> Form:
        bare = all_of(("class", "^<\\x00"), rules.up_to(self.value_end))
        in_cdata = all_of("<![CDATA[", rules.up_to("]]>" + self.value_end))
        return any_of([self.value_end, bare, in_cdata])

    def _parsed(self, text: str) -> Any:
        value, end = read_python_literal(text, 0)
        return value if end == len(text) else text

    def for_template(self, argument: Any) -> Any:
        """Wrap a text in CDATA where the template would miss that it needs to.

        The template wraps a text with `<`, `&` or a line break, but sees no masked `<`.
        """
        if not isinstance(argument, str):
            return argument
        is_wrapped_anyway = "&" in argument or "\n" in argument
        if masked("<") in argument and not is_wrapped_anyway:
            return masked("<![CDATA[") + argument + "]]>"
        return argument


class _LfmDialect(Dialect):
    """LFM2 and LFM2.5: a list of Python calls with keyword arguments."""

    name = "lfm2"
    sample = r"<\|tool_call_start\|>\[probe\(a="
    hint = r"List of tools: (<\|tool_list_start\|>)?\["
    triggers: ClassVar = {"<|tool_call_start|": ">["}
    head = "{}("
    between = ", "
    closing = "]<|tool_call_end|>"
    has_tool_role = True
    trusts_template = False  # its templates escape no quotes

    def _rest(self, rules: Rules, schema: Json) -> Form:
        grammar = PythonGrammar(rules, schema)

        def keyword(name: str, part: Any) -> Form:
            return all_of(name + "=", grammar.value(part))

        return all_of(grammar.in_order(grammar.flattened(schema), keyword, ", "), ")")

    def _arguments(self, text: str, start: int, schema: Json) -> tuple[Any, int]:
        arguments = {}
        keyword = re.compile(r"(?:, )?(?P<name>[^=)][^=]*)=")  # `city=` or `, city=`
        while found := keyword.match(text, start):
            value, start = read_python_literal(text, found.end())
            arguments[found["name"]] = value
        if not text.startswith(")", start):
            raise ValueError
        return arguments, start

    def written(self, calls: list[Json]) -> str:
        joined = ", ".join(map(self._written_call, calls))
        return f"<|tool_call_start|>[{joined}{self.closing}"

    def _written_call(self, call: Json) -> str:
        keywords = []
        for name, value in call["arguments"].items():
            literal = spaced_json(value) if isinstance(value, (str, dict)) else repr(value)
            keywords.append(f"{name}={literal}")
        return f"{call['name']}({', '.join(keywords)})"


class _GemmaGrammar(JsonGrammar):
    """Gemma 4's values: JSON without spaces, with bare keys and a token for each quote."""

    comma = ","
    colon = ":"

    def literal(self, value: Any) -> str:
        if isinstance(value, dict):
            pairs = (f"{key}:{self.literal(item)}" for key, item in sorted(value.items()))
            return "{" + ",".join(pairs) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(self.literal, value)) + "]"
        if isinstance(value, str):
            return _GEMMA_QUOTE + value + _GEMMA_QUOTE
        return spaced_json(value)

    def key(self, name: str | None) -> Form:
        if name is None:
            return repeated(("class", "^:,{}<\\x5b\\x5d\\x00-\\x1f"), 1)
        if re.fullmatch(_GEMMA_KEY, name):
            return all_of(name)
        return all_of(self.literal(name))

    def string(self, schema: Json) -> Form:
        return all_of(_GEMMA_QUOTE, self.rules.up_to(_GEMMA_QUOTE))

    def members(self, schema: Json) -> Json:
        """Return the members in the order of Gemma's template."""
        return dict(sorted(super().members(schema).items(), key=lambda pair: pair[0].lower()))


class _GemmaDialect(Dialect):
    name = "gemma4"
    sample = r"<\|tool_call>call:probe\{"
    triggers: ClassVar = {"<|tool_call": ">"}
    head = "call:{}"
    between = "<tool_call|><|tool_call>"
    closing = "<tool_call|>"

    def _rest(self, rules: Rules, schema: Json) -> Form:
        return _GemmaGrammar(rules, schema).arguments()

    def _arguments(self, text: str, start: int, schema: Json) -> tuple[Any, int]:
        """Rewrite the arguments as JSON, by quoting their texts and keys, and parse that."""
        quote = re.escape(_GEMMA_QUOTE)
        depth = 0
        pieces: list[str] = []
        pattern = re.compile(
            rf"(?s){quote}(?P<string>.*?){quote}"
            rf"|(?P<key>{_GEMMA_KEY})(?=:)"
            rf"|{_GEMMA_KEY}"  # a number, true, false or null
            r"|[^<]"  # punctuation
        )
        while found := pattern.match(text, start):
            if found["key"] is not None:
                pieces.append(spaced_json(found["key"]))
            elif found["string"] is not None:
                pieces.append(spaced_json(found["string"]))
            else:
                pieces.append(found[0])
            start = found.end()
            if found[0] == "{":
                depth += 1
            elif found[0] == "}":
                depth -= 1
            if depth == 0:
                break
        return parse_json("".join(pieces)), start


GENERIC_DIALECT = GenericDialect()
# Those that can write their own calls, for a template that renders none.
HINTED_DIALECTS = (Dialect(), _LfmDialect())
DIALECTS = (
    *HINTED_DIALECTS,
    GENERIC_DIALECT,
    _XmlDialect(),
    _MiniCpmDialect(),
    _GemmaDialect(),
    _LlamaDialect(),
    _MistralDialect(),
    _MistralIdDialect(),
    _MistralListDialect(),
)
