"""Messages between two processes that speak in turn, through shared memory."""

import contextlib
import mmap
import os
import pickle
import select
import socket
import struct
from multiprocessing.reduction import DupFd
from typing import Any

import numpy as np

from feedline import _native
from feedline.processes.pickling import dumps

_ALIGNMENT = 64
_LARGEST_INLINE = 4096
_HEADER = struct.Struct("QQ")


class Channel:
    """One end. The memory has no name, so it is freed with the last process, however that ends.

    A message is copied out as it is received, and its arrays are views of that one copy.
    """

    def __init__(self, signals: socket.socket, memory: int) -> None:
        self._signals = signals
        self._file = open(memory, "r+b", buffering=0)  # noqa: SIM115
        self._mapped = np.empty(0, np.uint8)
        self.received_bytes = 0

    @classmethod
    def pair(cls) -> tuple[Channel, Channel]:
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setblocking(True)  # whatever socket.setdefaulttimeout says
        memory = _native.memory_file()
        return cls(ours, memory), cls(theirs, os.dup(memory))

    def __reduce__(self) -> tuple[Any, ...]:
        """For a child that multiprocessing starts without a fork of this process."""
        return _rebuild_channel, (self._signals, DupFd(self._file.fileno()))

    def send(self, message: Any) -> None:
        parts: list[tuple[int, Any]] = []
        end = 0

        def place(data: Any) -> bool:
            nonlocal end
            parts.append((start := end + -end % _ALIGNMENT, data))
            end = start + len(data)
            return False

        body = dumps(message, lambda part: len(part.raw()) <= _LARGEST_INLINE or place(part.raw()))
        place(pickle.dumps((body, [(start, len(data)) for start, data in parts])))
        if end > len(self._mapped):
            # Reserved, so that a lack of memory is an error here, and not a signal on first touch.
            os.posix_fallocate(self._file.fileno(), 0, end + end // 4)
        memory = memoryview(self._map(end).data)
        for start, data in parts:
            memory[start : start + len(data)] = data
        self._signals.sendall(_HEADER.pack(parts[-1][0], end), socket.MSG_NOSIGNAL)

    def poll(self, timeout: float | None) -> bool:
        """Wait up to `timeout` seconds, and say whether `receive` would not block."""
        (poller := select.poll()).register(self._signals, select.POLLIN)
        return bool(poller.poll(None if timeout is None else timeout * 1000))

    def receive(self) -> Any:
        """Raises ConnectionError once the other end is gone."""
        if len(header := self._signals.recv(_HEADER.size, socket.MSG_WAITALL)) < _HEADER.size:
            raise ConnectionResetError("the other process is gone")
        start, self.received_bytes = _HEADER.unpack(header)
        mapped = self._map(self.received_bytes)
        body, spans = pickle.loads(mapped[start : self.received_bytes].data)
        data = mapped[:start].copy().data
        return pickle.loads(body, buffers=[data[at : at + size] for at, size in spans])

    def hang_up(self) -> None:
        """Wake whoever waits here, even if some other process has inherited the other end."""
        with contextlib.suppress(OSError):
            self._signals.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._mapped = np.empty(0, np.uint8)
        self._signals.close()
        self._file.close()

    def _map(self, size: int) -> np.ndarray[Any, Any]:
        if size > len(self._mapped):
            self._mapped = np.frombuffer(mmap.mmap(self._file.fileno(), 0), np.uint8)
        return self._mapped


def _rebuild_channel(signals: socket.socket, memory: Any) -> Channel:
    signals.setblocking(True)
    return Channel(signals, memory.detach())
