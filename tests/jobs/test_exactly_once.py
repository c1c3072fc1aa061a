"""A month of flights through an unbounded windowed job, while the node is killed again and again."""

import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from queue import Queue

import pytest

from harness import librdkafka, partitions
from harness.node import Node
from harness.waiting import wait_until
from jobs import compare, records
from jobs.runner import CASES, Case

pytestmark = [pytest.mark.skidway_only, pytest.mark.scales]

CASE = Case(CASES / "flights-hourly")
SINK = "flights_hourly"
FAR_FUTURE = {"origin": "END", "scheduled": "2100-01-01 00:00:00", "distance": 1000}


def feed(address: str, shares: Queue[list[records.Record] | None]) -> None:
    """Trickles each share into the source topic, through every outage, until it is given None."""
    settings = {"enable.idempotence": True, "partitioner": "murmur2", **librdkafka.QUICK_RETRIES}
    producer = librdkafka.new_producer(address, settings)
    while (share := shares.get()) is not None:
        for at in range(0, len(share), 25):
            librdkafka.deliver(producer, "flights", map(records.produce_arguments, share[at : at + 25]))


def test_each_row_appears_once_although_the_node_is_killed_20_times(
    new_node: Callable[..., Node], held: ExitStack, chance: random.Random, full_size: bool
):
    node = new_node().start()
    CASE.create_topics(node)
    script = CASE.script(node)
    bounded = script.read_text()
    script.write_text(bounded.replace("'scan.bounded.mode' = 'latest-offset',", ""))
    assert script.read_text() != bounded
    node.cli("job", "submit", script, "--parallelism", 4)
    live = held.enter_context(librdkafka.reader(node.address, SINK, 2))

    kills, flights = 60 if full_size else 20, CASE.input("flights")
    # The first share is larger: the first window closes only after more than a day of flights.
    cuts = [0, *(2000 + (len(flights) - 2000) * number // kills for number in range(1, kills + 1))]
    shares: Queue[list[records.Record] | None] = Queue()
    with ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(feed, node.address, shares)
        try:
            for start, end in pairwise(cuts):
                written = sum(partitions.wait_served(node.address, SINK))
                shares.put(flights[start:end])
                # Every life of the node does some of the work, and ends at a random moment in it.
                wait_until("more output", lambda at=written: sum(partitions.wait_served(node.address, SINK)) > at)
                time.sleep(chance.uniform(0, 0.1))
                node.kill()
                node.start()
            shares.put([{"value": FAR_FUTURE, "partition": index} for index in range(4)])
        finally:
            shares.put(None)
        feeding.result()

    seen = [records.spell(message) for message in librdkafka.take(live, len(CASE.expected(SINK)))]
    node.cli("job", "stop", script.stem)
    assert sum(partitions.wait_served(node.address, "flights")) == len(flights) + 4
    for rows in (seen, records.consume(node.address, SINK)):
        assert CASE.differences({SINK: compare.result(rows, CASE.spec["outputs"][SINK])}) == []
