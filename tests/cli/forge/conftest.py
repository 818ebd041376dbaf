import pytest

from support.forging import Cast


@pytest.fixture
def cast(chat):
    chat.check_types = False
    return Cast(chat)
