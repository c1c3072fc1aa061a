"""Loopback TCP proxies that can be cut, one for each direction in which one party dials another.

A cut link goes silent, as a real one does: nothing is refused and nothing arrives. Healing either delivers what was
held back, late, or resets the connections.
"""

import asyncio
import threading
from collections.abc import Coroutine, Iterable
from contextlib import ExitStack, suppress
from typing import Any, Self

from harness.ports import reserve_address, split_address


class Link:
    def __init__(self, address: str, target: str) -> None:
        self.address = address
        self._target = target
        self._whole = asyncio.Event()
        self._whole.set()
        self._streams: set[asyncio.StreamWriter] = set()
        self._server: asyncio.Server | None = None

    async def listen(self) -> None:
        self._server = await asyncio.start_server(self._carry, *split_address(self.address))

    async def cut(self) -> None:
        self._whole.clear()

    async def heal(self, reset: bool) -> None:
        if reset and not self._whole.is_set():
            for stream in self._streams:
                stream.transport.abort()
        self._whole.set()

    async def close(self) -> None:
        if self._server:
            self._server.close()
        await self.cut()
        await self.heal(reset=True)

    async def _carry(self, near_reader: asyncio.StreamReader, near: asyncio.StreamWriter) -> None:
        ends = [near]
        self._streams.add(near)
        try:
            with suppress(OSError):
                await self._whole.wait()
                far_reader, far = await asyncio.open_connection(*split_address(self._target))
                ends.append(far)
                self._streams.add(far)
                await asyncio.gather(self._pump(near_reader, far), self._pump(far_reader, near))
        finally:
            for end in ends:
                self._streams.discard(end)
                end.close()

    async def _pump(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(1 << 18):
                await self._whole.wait()
                if sink.is_closing():
                    break
                sink.write(data)
                await sink.drain()
        await self._whole.wait()
        sink.close()


class Network:
    """All of a cluster's links, on one thread."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._links: list[Link] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="network", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._held.close()

    def link_to(self, target: str) -> Link:
        link = Link(reserve_address(self._held), target)
        self._run(link.listen())
        self._links.append(link)
        return link

    def cut(self, links: Iterable[Link]) -> None:
        for link in links:
            self._run(link.cut())

    def heal(self, reset: bool = False) -> None:
        for link in self._links:
            self._run(link.heal(reset))

    async def _close(self) -> None:
        for link in self._links:
            await link.close()
        if carrying := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(carrying, timeout=10)

    def _run(self, step: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(step, self._loop).result()
