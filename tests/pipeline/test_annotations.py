"""Users' annotations may name types that are imported only for a type checker."""

import dataclasses
import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pytest

import feedline as fl

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import ArrayLike


def add_noise(value: ArrayLike, rng: Generator, scale: float = 1.0) -> ArrayLike:
    return value + rng.random() * scale


class AddNoise:
    def __call__(self, value: ArrayLike, rng: Generator) -> ArrayLike:
        return add_noise(value, rng)


@dataclasses.dataclass
class DataclassSample:
    value: ArrayLike


class NamedTupleSample(NamedTuple):
    value: ArrayLike


@pytest.mark.parametrize("function", [add_noise, functools.partial(add_noise, scale=1), AddNoise()])
def test_an_annotated_function_receives_rng(function):
    expected = list(fl.Pipeline(range(4)).map(lambda value, rng: value + rng.random()))
    assert list(fl.Pipeline(range(4)).map(function)) == expected


@pytest.mark.parametrize("processes", [0, 1])
@pytest.mark.parametrize("sample_type", [DataclassSample, NamedTupleSample])
def test_an_annotated_sample_type_is_collated(sample_type, processes):
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 2, 2, 3)
    loader = fl.Pipeline(pixels, processes=processes).map(fl.Image).map(sample_type).batch(4)
    (batch,) = loader
    assert type(batch) is sample_type
    np.testing.assert_array_equal(batch.value, pixels)
