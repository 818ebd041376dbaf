import time

import pytest

from support import User, use
from zsmith import Agent, Tools


@pytest.mark.parametrize(
    ("operation", "a", "b", "expected"),
    [
        ("multiply", 4217, "1789", "7544213"),
        ("multiply", 2**62, 3, str(3 * 2**62)),
        ("add", 0.1, 0.2, "0.3"),
        ("subtract", 1, 2.5, "-1.5"),
        ("divide", 10**20 + 1, 2, "50000000000000000000.5"),
        ("divide", 1, 4, "0.25"),
        ("divide", 1, 0, "Error: Cannot divide by zero."),
    ],
)
def test_calculator(operation, a, b, expected):
    assert (
        use("calculator", agent=Agent(tools=[Tools.CALCULATOR]), operation=operation, a=a, b=b)
        == expected
    )


def test_current_time_is_local():
    told = use("current_time", agent=Agent(tools=[Tools.CURRENT_TIME]))
    assert abs(time.mktime(time.strptime(told, "%Y-%m-%d %H:%M:%S")) - time.time()) < 60


def test_the_user_tools():
    user = User(" Ada ", None, "Y", "maybe", None)
    agent = Agent().with_user_io_tools().with_user(user)
    use("user_message", agent=agent, message="Hello")
    assert use("user_question", agent=agent, question="Name?") == "Ada"
    assert "Nobody is there" in use("user_question", agent=agent, question="Name?")
    assert [use("user_confirmation", agent=agent, question="Sure?") for _ in "abc"] == [
        "yes",
        "no",
        "no",
    ]
    assert user.seen[:2] == ["Hello", "Name?"]
