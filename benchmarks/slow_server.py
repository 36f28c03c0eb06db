"""A local HTTP server of files that adds the latency of an object store to each request."""

from __future__ import annotations

import asyncio
import functools
import multiprocessing
import re
import socket
from pathlib import Path
from typing import Any

LATENCY = 0.05


def start() -> str:
    """Return the URL under which each file has its own path. It serves until this process ends."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    # Or on a connection that is kept alive, a body could wait for the delayed ACK of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    multiprocessing.get_context("fork").Process(
        target=_serve, args=(listener,), daemon=True
    ).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _serve(listener: socket.socket) -> None:
    """As little server as will do, because it takes its time from the loader's cores."""

    @functools.cache
    def content(path: bytes) -> memoryview:
        return memoryview(Path(path.decode()).read_bytes())

    class Connection(asyncio.Protocol):
        def connection_made(self, transport: Any) -> None:
            self.transport = transport

        def data_received(self, data: bytes) -> None:
            asyncio.get_running_loop().call_later(LATENCY, self.reply, data)

        def reply(self, request: bytes) -> None:
            method, path, _ = request.split(maxsplit=2)
            body, status = content(path.partition(b"?")[0]), b"200 OK"
            if span := re.search(rb"bytes=(\d+)-(\d+)", request):
                status = b"206 Partial Content\r\nContent-Range: bytes %s-%s/%d" % (
                    *span.groups(),
                    len(body),
                )
                body = body[int(span[1]) : int(span[2]) + 1]
            self.transport.write(
                b'HTTP/1.1 %s\r\nETag: "1"\r\nContent-Length: %d\r\n\r\n' % (status, len(body))
            )
            if method == b"GET":
                self.transport.write(body)

    async def run() -> None:
        await (
            await asyncio.get_running_loop().create_server(Connection, sock=listener, backlog=1024)
        ).serve_forever()

    asyncio.run(run())
