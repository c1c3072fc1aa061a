"""Producing and consuming as fast as one librdkafka client can."""

import json
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice

from confluent_kafka import KafkaError, KafkaException

from bench.scenario import SETTLE_SECONDS, Cost, Figure, Figures, Scenario, Size, metered, repeated
from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.librdkafka import ClientSettings

PARTITIONS = 4
THROUGHPUT = Figure("throughput", "MB/s")
MEMORY = Figure("resident memory afterwards", "MB", 0.15)
RECORD_RATE = Figure("throughput", "1000 records/s")
CPU_PER_MILLION = Figure("broker CPU", "s/million records", 1 / 2)


def random_kilobytes() -> list[bytes]:
    chance = random.Random(1)
    return [chance.randbytes(1000) for _ in range(1000)]


def json_events() -> list[bytes]:
    chance = random.Random(1)

    def event(number: int) -> dict[str, object]:
        page = f"/products/{chance.randrange(5000)}"
        return {"id": number, "user": f"user-{chance.randrange(10**6)}", "page": page, "ms": chance.randrange(10**4)}

    return [json.dumps(event(number)).encode() for number in range(50_000)]


@contextmanager
def scratch_topic(cluster: Cluster, partition_count: int = PARTITIONS) -> Iterator[str]:
    topic = f"bench-{uuid.uuid4().hex[:8]}"
    config = {"file.delete.delay.ms": 0}
    partitions.create_topic(cluster.address, topic, partition_count, replicas=len(cluster.nodes), config=config)
    yield topic
    partitions.delete_topic(cluster.address, topic)
    time.sleep(SETTLE_SECONDS)


def produce(
    cluster: Cluster, size: Size, topic: str, values: list[bytes], count: int, tuning: ClientSettings | None = None
) -> Cost:
    errors: list[KafkaError] = []
    settings: ClientSettings = {
        "enable.idempotence": True,
        "delivery.report.only.error": True,
        "on_delivery": lambda error, _: errors.append(error),
        **(tuning or {}),
    }
    producer = librdkafka.new_producer(cluster.bootstrap, settings)
    # Connecting and getting a producer id are not part of the work.
    for index in range(PARTITIONS):
        producer.produce(topic, values[0], partition=index)
    producer.flush()
    with metered(cluster, size) as cost:
        for value in islice(cycle(values), count):
            while True:
                try:
                    producer.produce(topic, value)
                    break
                except BufferError:
                    producer.poll(0.002)
        producer.flush()
    stored = sum(partitions.wait_served(cluster.address, topic)) - PARTITIONS
    if errors or stored != count:
        raise RuntimeError(f"{stored} of {count} records were stored; first errors: {errors[:3]}")
    return cost


def per_byte(cluster: Cluster, cost: Cost, size: Size, target: float) -> Figures:
    return {
        THROUGHPUT: size.megabytes / cost.seconds,
        Figure("broker CPU", "s/GB", target): cost.cpu_seconds * 1000 / size.megabytes,
        MEMORY: sum(node.memory_bytes() for node in cluster) / 1e6,
    }


def measure_produce(cluster: Cluster, size: Size) -> Figures:
    with scratch_topic(cluster) as topic:
        return per_byte(cluster, produce(cluster, size, topic, random_kilobytes(), size.megabytes * 1000), size, 1 / 3)


def measure_requests(cluster: Cluster, size: Size) -> Figures:
    count, one_each = size.megabytes * 100, {"batch.num.messages": 1, "linger.ms": 0}
    with scratch_topic(cluster) as topic:
        cost = produce(
            cluster, Size(size.megabytes, size.touched_megabytes // 10), topic, [b"." * 100], count, one_each
        )
    cpu = Figure("broker CPU", "s/100,000 requests", 1 / 4)
    return {RECORD_RATE: count / 1000 / cost.seconds, cpu: cost.cpu_seconds * 1e5 / count}


def measure_produce_lz4(cluster: Cluster, size: Size) -> Figures:
    count = size.megabytes * 4000
    with scratch_topic(cluster) as topic:
        cost = produce(cluster, size, topic, json_events(), count, {"compression.type": "lz4"})
    return {RECORD_RATE: count / 1000 / cost.seconds, CPU_PER_MILLION: cost.cpu_seconds * 1e6 / count}


def measure_consume(cluster: Cluster, size: Size) -> Figures:
    values = random_kilobytes()
    # By default librdkafka pauses for a second whenever its queue is full, and that would be all that is measured.
    settings = {"fetch.queue.backoff.ms": 1, "fetch.wait.max.ms": 500, "check.crcs": False}
    with scratch_topic(cluster) as topic:
        produce(cluster, Size(size.megabytes, 0), topic, values, size.megabytes * 1000)
        unread = size.megabytes * 1000 + PARTITIONS
        with ExitStack() as closed_afterwards, metered(cluster, size) as cost:
            reader = closed_afterwards.enter_context(librdkafka.reader(cluster.bootstrap, topic, PARTITIONS, settings))
            while unread:
                messages = reader.consume(min(unread, 1000), 60)
                if not messages or messages[-1].error() or len(messages[-1]) != len(values[0]):
                    raise KafkaException(messages[-1].error() if messages else f"{unread} records never came")
                unread -= len(messages)
    return per_byte(cluster, cost, size, 1 / 2)


SCENARIOS = [
    Scenario("produce", "1 KB records, idempotent, acks=all, to one node", repeated(measure_produce)),
    Scenario("consume", "1 KB records from one node's page cache", repeated(measure_consume)),
    Scenario("produce-lz4", "lz4 batches of small JSON records, to one node", repeated(measure_produce_lz4)),
    Scenario("requests", "one record in each request, to one node", repeated(measure_requests)),
    Scenario(
        "replicate", "as produce, to three replicas; CPU and memory of all nodes", repeated(measure_produce), nodes=3
    ),
]
