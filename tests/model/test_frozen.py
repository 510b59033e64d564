"""A `frozen` class compares, hashes and shows itself as a frozen dataclass does."""

from dataclasses import dataclass, field, replace

import pytest

from nbpatch.model.frozen import frozen


def define(decorate, decorate_keywords):
    @decorate
    class Point:
        x: int
        tags: tuple = field(default_factory=tuple)
        cache: object = field(default=None, repr=False, compare=False)

    @decorate_keywords
    class Named(Point):
        name: str

    @decorate
    class Twin(Point):
        def __repr__(self):
            return "twin"

    points = [Point(1), Point(1, cache=[]), Point(2), Point(1, ("a",)), Twin(1), (1, ())]
    return [*points, Named(1, name="a"), replace(Named(1, name="b"), name="a"), Named(1, name="c")]


OURS = define(frozen, frozen(kw_only=True))
THEIRS = define(dataclass(frozen=True), dataclass(frozen=True, kw_only=True))


@pytest.mark.parametrize(
    "look",
    [
        lambda values: [[one == other for other in values] for one in values],
        lambda values: [values.index(each) for each in dict.fromkeys(values)],
        lambda values: [repr(each) for each in values],
    ],
)
def test_it_behaves_as_a_frozen_dataclass(look):
    assert look(OURS) == look(THEIRS)
