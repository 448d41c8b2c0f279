"""Records behave as frozen dataclasses do."""

from dataclasses import FrozenInstanceError, replace

import pytest

from regluon.ir.records import record, unique_record


@record
class Point:
    x: int
    y: int = 2


@record
class Weighted(Point):
    weight: float = 1.0


@unique_record
class Token:
    x: int


def test_records_are_equal_if_their_classes_and_fields_are():
    assert len({Point(1), Point(1, 2), Point(y=2, x=1), replace(Point(5), x=1)}) == 1
    assert Point(1) != Point(1, 3) and Point(1) != Weighted(1) and Weighted(1) != Weighted(1, weight=2)
    assert Token(1) != Token(1)
    assert repr(Weighted(1, weight=0.5)) == "Weighted(x=1, y=2, weight=0.5)"


def test_a_record_takes_its_own_fields_once_and_never_changes():
    for wrong in lambda: Point(), lambda: Point(1, 2, 3), lambda: Point(1, z=2), lambda: Point(1, x=1):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(FrozenInstanceError):
        Point(1).x = 2
