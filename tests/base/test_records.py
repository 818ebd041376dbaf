import copy

import pytest

import zsmith


class Point(zsmith.Record):
    x: int
    y: int = 2


def test_a_record_behaves_as_a_named_tuple():
    point = Point(1)
    assert point == (1, 2) == Point(y=2, x=1) and point._replace(y=3)._asdict() == dict(x=1, y=3)
    assert repr(copy.deepcopy(point)) == "Point(x=1, y=2)"
    pytest.raises(AttributeError, setattr, point, "x", 5)
    pytest.raises(TypeError, Point)
    pytest.raises(TypeError, point._replace, z=1)
