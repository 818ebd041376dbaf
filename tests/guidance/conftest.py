import pytest

from support.small import Desk


@pytest.fixture
def desk():
    return Desk()
