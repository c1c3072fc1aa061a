"""Idle, stalled and trickling clients and decompression bombs, all at once, beside a client that behaves."""

import resource
import select
import socket
import struct
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from harness import api, librdkafka, partitions
from harness.bombs import bomb
from harness.node import Node
from harness.partitions import MEGABYTE, Partition
from harness.ports import split_address
from harness.wire import Connection, Error, frame, request_body, request_header

pytestmark = pytest.mark.skidway_only

# Batches this small are copied into a reply. Larger ones would be sent from their files, and hold no memory.
COPIED_BYTES = 15_000
ZEROS = memoryview(bytes(8 * MEGABYTE))
# What a trickler announces, and how much of that it sends at full speed.
TRICKLES = [
    ("Produce", MEGABYTE, 20_000),
    ("Produce", 2 * MEGABYTE, 2 * MEGABYTE - 10_000),
    ("Produce", 100 * MEGABYTE, 20_000),
    ("Produce", 100 * MEGABYTE, 8 * MEGABYTE),
    ("Metadata", 8 * MEGABYTE, 3 * MEGABYTE),
]


class Nuisance:
    """Sends its opening as fast as it is taken, then at most a byte a turn. Never reads, and returns when cut off."""

    def __init__(self, address: str, *opening: bytes | memoryview, drip: bytes = b"") -> None:
        self.address, self.opening, self.drip = address, opening, drip
        self.cut_off = 0
        self.connect()

    def connect(self) -> None:
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.socket.connect(split_address(self.address))
        self.socket.setblocking(False)
        self.unsent = [memoryview(part) for part in self.opening]
        self.closed = select.poll()
        self.closed.register(self.socket, select.POLLRDHUP)

    def take_turn(self) -> None:
        if self.closed.poll(0):
            self.cut_off += 1
            self.socket.close()
            self.connect()
        with suppress(BlockingIOError, ConnectionError):
            while self.unsent:
                self.unsent[0] = self.unsent[0][self.socket.send(self.unsent[0]) :]
                self.unsent = [part for part in self.unsent if part]
            self.socket.send(self.drip)


def pester(nuisances: list[Nuisance], over: threading.Event) -> None:
    try:
        while not over.wait(0.1):
            for each in nuisances:
                each.take_turn()
    finally:
        for each in nuisances:
            each.socket.close()


def send_bombs(address: str, batch: bytes, over: threading.Event) -> int:
    sent = 0
    while not over.is_set():
        # It is cut off if it waits for its turn while memory is short.
        with Partition(address, "bombed") as partition, suppress(ConnectionError):
            while not over.is_set():
                assert partition.produce(batch).error_code == Error.MESSAGE_TOO_LARGE
                sent += 1
    return sent


def fetches_of_everything(node: Node, width: int) -> bytes:
    partitions.create_topic(node.address, "wide", width)
    librdkafka.write(node.address, "wide", [{"value": bytes(COPIED_BYTES), "partition": at} for at in range(width)])
    topics = [
        {"topic": "wide", "partitions": [{"partition": at, "partition_max_bytes": MEGABYTE} for at in range(width)]}
    ]
    return frame(request_header("Fetch", 12) + request_body("Fetch", 12, max_bytes=2**30, topics=topics)) * 100


@pytest.mark.scales
def test_a_flood_leaves_the_node_small_and_a_good_client_whole(
    new_node: Callable[..., Node], held: ExitStack, full_size: bool
):
    idlers, each_kind, bombers, width, seconds = (5000, 200, 12, 600, 45) if full_size else (300, 20, 3, 100, 3)
    small = {"queued.max.request.bytes": 36 * MEGABYTE, "message.max.decompressed.bytes": 16 * MEGABYTE}
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    node = new_node({} if full_size else small).start()
    for name in ("bombed", "good"):
        partitions.create_topic(node.address, name)
    fetches = fetches_of_everything(node, width)
    bombs = [bomb(codec, 100 if full_size else 20) for codec in ("zstd", "gzip", "lz4")]

    idle = [held.enter_context(Connection(node.address)) for _ in range(idlers)]
    for connection in idle:
        connection.call("ApiVersions", 0)
    readers = [Nuisance(node.address, fetches) for _ in range(each_kind)]
    senders = [
        Nuisance(node.address, struct.pack(">i", size) + request_header(name, 9), ZEROS[:sent], drip=b"\0")
        for name, size, sent in TRICKLES * (each_kind // len(TRICKLES))
    ]
    over, written, slowest = threading.Event(), [], 0.0
    with ThreadPoolExecutor(bombers + 1) as pool, librdkafka.reader(node.address, "good", 1) as consumer:
        try:
            pestering = pool.submit(pester, readers + senders, over)
            bombing = [pool.submit(send_bombs, node.address, bombs[at % len(bombs)], over) for at in range(bombers)]
            producer = librdkafka.new_producer(node.address, {"enable.idempotence": True})
            ends = time.monotonic() + seconds
            # Some of its requests are too large to pass by the budget.
            while (started := time.monotonic()) < ends or len(written) < 12:
                values = [b"%08d" % (len(written) + at) * count for at, count in enumerate([1, 100, 10_000, 100_000])]
                librdkafka.deliver(producer, "good", values)
                assert [message.value() for message in librdkafka.take(consumer, len(values))] == values
                written += [value[:8] for value in values]
                slowest = max(slowest, time.monotonic() - started)
                time.sleep(0.05)  # This bounds the data written.
            assert api.metrics(node)['skidway_connections{port="kafka"}'] > idlers
        finally:
            over.set()
        pestering.result()
        bombed = sum(each.result() for each in bombing)

    peak = node.peak_memory_bytes()
    print(
        f"peak {peak / 1e6:.0f} MB; {bombed} bombs; readers cut off {sum(each.cut_off for each in readers)} times and "
        f"senders {sum(each.cut_off for each in senders)}; {len(written)} good records, the slowest in {slowest:.1f} s"
    )
    assert bombed > bombers
    assert peak < (1e9 if full_size else 300e6)
    assert all(connection.call("ApiVersions", 0).error_code == Error.NONE for connection in idle)
    assert partitions.end_offsets(node.address, "good") == [len(written)]
    assert partitions.end_offsets(node.address, "bombed") == [0]
