"""Lets a forked worker read URLs through its parent, whose connections it must not share."""

import functools
import threading
from collections.abc import Callable
from typing import Any, Protocol


class Channel(Protocol):
    def send(self, message: Any) -> None: ...

    def receive(self) -> Any: ...


_parent: tuple[Channel, threading.Lock] | None = None


def relay_through(channel: Channel) -> None:
    """Call this in the child, with a channel whose other end is given to `serve`."""
    global _parent
    _parent = channel, threading.Lock()


def relayed[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _parent is None:
            return function(*args, **kwargs)
        channel, lock = _parent
        with lock:
            channel.send((call, args, kwargs))
            result, error = channel.receive()
        if error is not None:
            raise error
        return result

    return call


def serve(channel: Channel) -> None:
    """Answer the child until it is gone, which raises what the channel does."""
    while True:
        function, args, kwargs = channel.receive()
        answer: tuple[Any, Exception | None]
        try:
            answer = function(*args, **kwargs), None
        except Exception as error:
            answer = None, error
        channel.send(answer)
