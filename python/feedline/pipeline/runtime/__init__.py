"""What runs a plan, and knows nothing of its steps: queues, threads and meters."""

from feedline.pipeline.runtime.item import Deferred, Item, ResumePoint
from feedline.pipeline.runtime.metrics import Meter, Meters
from feedline.pipeline.runtime.queue import Closed, OrderedQueue
from feedline.pipeline.runtime.run import Lap, Run

__all__ = [
    "Closed",
    "Deferred",
    "Item",
    "Lap",
    "Meter",
    "Meters",
    "OrderedQueue",
    "ResumePoint",
    "Run",
]
