import dataclasses

from support import scripted


@dataclasses.dataclass
class City:
    name: str
    people: int


def test_scripted_replies_may_be_data():
    agent, _ = scripted({"name": "Oslo", "people": 1}, [City("Oslo", 1)])
    assert agent.run("a", output_type=City).output == City("Oslo", 1)
    assert agent.run("b", output_type=list[City]).output == [City("Oslo", 1)]
