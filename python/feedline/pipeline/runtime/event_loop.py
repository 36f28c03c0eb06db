"""The event loop of users' async code. It lasts as long as the process, as its clients expect."""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Coroutine
from typing import Any

_loops: dict[int, asyncio.AbstractEventLoop] = {}


def submit(coroutine: Coroutine[Any, Any, Any]) -> concurrent.futures.Future[Any]:
    if (loop := _loops.get(os.getpid())) is None:
        loop = _loops.setdefault(os.getpid(), new := asyncio.new_event_loop())
        if loop is new:
            threading.Thread(target=loop.run_forever, name="feedline-async", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def is_blocked(seconds: float) -> bool:
    asked = [submit(asyncio.sleep(0))] if os.getpid() in _loops else []
    return bool(concurrent.futures.wait(asked, seconds).not_done)
