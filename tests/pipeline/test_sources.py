import collections
import dataclasses

import numpy as np
import pytest
import torch

import feedline as fl
from feedline import transforms as T
from support.loaders import AUGMENT, epoch, plain
from support.sources import Unforeseen


class Backwards(fl.Source):
    lookahead = 3

    def __init__(self, name="a"):
        self.name, self.events = name, []

    def __len__(self):
        return 6

    def __getitem__(self, index):
        self.events.append(("read", index))
        return 10 // (index - 2)

    def order(self, seed, lap, shuffle):
        return lambda position: 5 - position

    def replacement(self, index, key):
        return 3

    def read_ahead(self, index):
        self.events.append(("ahead", index))

    def set_epoch(self, epoch):
        self.events.append(("epoch", epoch))

    def fingerprint(self):
        return self.name

    def describe(self, index):
        return f"{self.name}{index}"


@pytest.mark.parametrize("depth", range(3))
def test_a_users_source_is_heard_also_through_mixes(depth):
    def make(source):
        for _ in range(depth):
            source = fl.Mix([range(4), source], [0, 1], length=6)
        return fl.Pipeline(source, on_error="replace")

    loader = make(source := Backwards())
    loader.set_epoch(7)
    assert list(loader) == [3, 5, 10, 10, -10, -5]
    assert source.events[:6] == [("epoch", 7), *(("ahead", i) for i in (5, 4, 3, 2)), ("read", 5)]
    assert [failure.source for failure in loader.failures] == ["a2"]
    with pytest.raises(ValueError, match="other samples"):
        make(Backwards("b")).load_state_dict(loader.state_dict())


def test_a_datasets_own_methods_are_not_taken_for_the_protocol():
    class Table(list):
        order = describe = fingerprint = lookahead = "something else"

    assert sorted(fl.Pipeline(Table(range(5)), shuffle=True)) == list(range(5))


@pytest.mark.parametrize("processes", [0, 2])
def test_a_mix_passes_on_the_epoch_before_any_sample_of_it_is_read(processes):
    class Growing:
        def set_epoch(self, epoch):
            self.epoch = epoch

        def __len__(self):
            return 8

        def __getitem__(self, index):
            return self.epoch

    loader = fl.Pipeline(fl.Mix([fl.Mix([Growing()]), Growing()]), processes=processes).batch(16)
    assert [epoch(loader) for _ in range(3)] == [[[number] * 16] for number in range(3)]


def test_a_length_that_changes_with_the_epoch():
    class Curriculum(collections.UserList):
        def set_epoch(self, epoch):
            self.data = list(range(epoch + 2))

    loader = fl.Pipeline(Curriculum([0]))
    assert [list(loader), list(loader)] == [[0, 1], [0, 1, 2]]


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    image: object
    label: int
    extra: dict

    def __post_init__(self):
        assert isinstance(self.label, int)


@pytest.mark.parametrize("processes", [0, 2])
def test_requests_in_a_dataclass_are_decoded_batched_and_made_tensors(image_folder, processes):
    samples = fl.Pipeline(fl.ImageFolder(image_folder, AUGMENT), processes=processes)
    examples = samples.map(lambda s: Example(*s, {"w": np.ones(2)}))
    dicts = samples.map(lambda s: {"image": s[0], "label": s[1], "extra": {"w": np.ones(2)}})
    for shape in (lambda p: p.batch(5), lambda p: p, lambda p: p.batch(5, collate=lambda r: r[0])):
        for ours, expected in zip(shape(examples).to("cpu"), shape(dicts).to("cpu"), strict=True):
            assert type(ours) is Example and isinstance(ours.image, torch.Tensor)
            assert plain(dataclasses.asdict(ours)) == plain(expected)


def test_other_dataclasses_stay_whole_even_if_they_refer_to_themselves(image_folder):
    @dataclasses.dataclass(eq=False)
    class Tree:
        children: list

    tree = Tree([])
    tree.children.append(tree)
    image = fl.Image(next(image_folder.rglob("*.jpg")), T.Resize((4, 4)))
    ((images, trees),) = fl.Pipeline([(image, tree)] * 2).map(lambda s: s).batch(2).to("cpu")
    assert images.shape == (2, 4, 4, 3) and trees == [tree, tree]


def test_a_wrapper_that_forwards_attributes_keeps_the_order_of_a_mix():
    class Doubled(Unforeseen):
        def __getitem__(self, index):
            return 2 * self.inner[index]

    mix = fl.Mix([range(90), range(100, 110)], [1, 1], length=40)
    assert list(fl.Pipeline(Doubled(mix))) == [2 * x for x in fl.Pipeline(mix)]


def test_an_attribute_of_a_subclass_hides_no_method(image_folder):
    class Mine(fl.ImageFolder):
        pass

    (source := Mine(image_folder)).order = source.describe = [2, 1]
    assert len(list(fl.Pipeline(source, shuffle=True))) == 23


def test_an_order_cannot_reach_into_the_next_source_of_a_mix():
    class OffByOne(Backwards):
        def order(self, seed, lap, shuffle):
            return lambda position: 6

    with pytest.raises(IndexError, match="index 6"):
        list(fl.Pipeline(fl.Mix([OffByOne(), range(3)])))


def test_a_source_that_cannot_name_its_sample_is_an_error_and_no_hang():
    class Nameless(fl.Source):
        __len__, __getitem__ = lambda _: 4, lambda _, index: {}

        def describe(self, index):
            return 1 / 0

    with pytest.raises(ZeroDivisionError):
        list(fl.Pipeline(Nameless(), timeout=30).map(lambda sample: sample["x"], 2))
