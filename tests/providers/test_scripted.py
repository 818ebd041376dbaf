import dataclasses

from support import scripted
from zsmith import Tools


@dataclasses.dataclass
class City:
    name: str
    people: int


def test_scripted_replies_may_be_data():
    agent, _ = scripted({"name": "Oslo", "people": 1}, [City("Oslo", 1)])
    assert agent.run("a", output_type=City).output == City("Oslo", 1)
    assert agent.run("b", output_type=list[City]).output == [City("Oslo", 1)]


def test_a_dict_with_only_a_name_is_an_answer_unless_a_tool_has_that_name():
    assert scripted({"name": "Ada"})[0].chat("Who?") == '{"name":"Ada"}'
    agent, _ = scripted({"name": "current_time"}, "Late.", tools=[Tools.CURRENT_TIME])
    assert [each.tool for each in agent.run("When?").calls] == ["current_time"]
