import json

import pytest

from support import call, results, scripted
from zsmith import Agent, ConfigError, tool


def stored(agent):
    return json.loads(json.dumps(agent.messages))


def test_rows_go_to_any_wire_and_carry_no_private_state(claude, service):
    agent = claude.will([call("look")], "One.").agent(tool(lambda: "seen", name="look", safe=True))
    agent.chat("Look.")
    rows = stored(agent)
    assert "signed-state" not in str(rows) and len(rows) == 4
    other = service.will("Two.").agent().with_messages(rows)
    assert other.chat("Again.") == "Two." and other.messages[:4] == rows


def test_plain_rows_load_and_a_call_without_a_result_is_repaired():
    use = {"type": "tool_use", "id": "a", "name": "pay", "input": {}}
    rows = [("assistant", "Hello."), ("user", "Pay."), ("assistant", [use]), ("user", "And?")]
    agent, model = scripted("ok")
    agent.with_messages({"role": role, "content": content} for role, content in rows).chat("Well?")
    assert results(model) == [] and "may have had effects" in str(model.requests[0].messages[-2])


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ({"role": "system", "content": "x"}, "system prompt"),
        ({"role": "tool", "content": "x"}, "a row is"),
        ({"role": "user"}, "lacks 'content'"),
        ({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "z"}]}, "no call"),
        ({"role": "user", "content": "x", "version": 2}, "upgrade zsmith"),
        (None, "TypeError"),
    ],
)
def test_a_damaged_row_is_refused_by_name_and_changes_nothing(row, why):
    good = {"role": "user", "content": "x"}
    agent = Agent().with_messages([good])
    with pytest.raises(ConfigError, match=f"Row 1 .*{why}"):
        agent.with_messages([good, row])
    assert len(agent.messages) == 1


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ({"type": "image", "source": {"type": "url", "url": "x"}}, "base64 data"),
        ({"type": "image_url", "image_url": {}}, "'image_url' is no type of block"),
    ],
)
def test_a_block_that_could_not_be_sent_is_refused_with_its_cause(block, cause):
    with pytest.raises(ConfigError, match=cause):
        scripted()[0].with_messages([{"role": "user", "content": [block]}])
