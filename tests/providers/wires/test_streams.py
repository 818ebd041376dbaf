import pytest

import zsmith
from support.replies import chunk, sse
from support.server import Response
from support.service import Service
from zsmith import tool


def fragment(index, call_id=None, name=None, arguments=""):
    function = {"name": name, "arguments": arguments}
    return chunk(tool_calls=[{"index": index, "id": call_id, "function": function}])


@pytest.mark.parametrize(
    "fragments",
    [
        [(0, "a", "note", '{"x"'), (0, "b", None, ":1}")],
        [(0, "a", "note", ""), (0, "b", "note", '{"x"'), (0, "c", "note", ":1}")],
        [(0, "a", "note", '{"x":1}'), (1, "a", "note", '{"x":1}')],
        [(0, "a", "note", '{"x"'), (1, "a", "note", '{"x":1}')],
        [(2, "a", "note", ""), (1, None, None, '{"x":1}')],
        [(0, "a", "note", '{"x":1}'), (0, None, None, '{"x":1}')],
        [(0, "a", "note", '{"x":1}'), (0, None, "note", '{"x":1}')],
        [(0, "a", "note", '{"'), (0, None, None, '{"x"'), (0, None, None, '{"x":1}')],
        [(0, "a", "note", "{}"), (0, None, None, '{"x"'), (0, None, None, ":1}")],
        [(0, "a", "no", ""), (0, None, "te", '{"x":1}')],
    ],
)
def test_a_streams_fragments_make_one_call(chat, fragments):
    seen = []
    note = tool(lambda x: seen.append(x), name="note", safe=True)
    chat.will(sse(*(fragment(*parts) for parts in fragments), chunk("tool_calls")), "done")
    assert chat.agent(note).chat("go") == "done" and seen == [1]
    assert len(chat.sent["messages"][2]["tool_calls"]) == 1


@pytest.mark.parametrize("wire", ["openai-chat", "ollama"])
def test_reasoning_with_only_its_closing_tag_is_no_part_of_the_answer(wire):
    def answer_to(text):
        choices = [{"message": {"content": text}, "finish_reason": "stop"}]
        whole = {"message": {"content": text}, "done": True, "choices": choices}
        with Service(wire) as service:
            return service.will(Response(whole)).agent().chat("go")

    assert answer_to("Let me see.\n</think>\n\nFour.") == "Four."
    assert answer_to("Strip `</think>` first.") == "Strip `</think>` first."


def test_an_answer_may_show_the_end_of_thinking_in_its_code(chat):
    answer = "Strip it with:\n```\n.*</think>\n```\nThen parse the rest."
    assert zsmith.Agent(config=chat.will(answer).settings()).chat("How?") == answer
