"""`filter`."""

from typing import Any

from feedline.pipeline.runtime import Item
from feedline.pipeline.stages.map import Map
from feedline.pipeline.steps import Trait


class Filter(Map):
    verb = "filter"
    own_traits = Trait.REJECTS | Trait.UNCOUNTABLE

    def take(self, item: Item, result: Any) -> None:
        if not result:
            item.stop(self.number)
