"""Filling a job's input topic, and summing up its output."""

import uuid
import zlib
from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException

from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import wait_until


def fill(cluster: Cluster, values: Iterable[bytes], partition_count: int) -> str:
    """A new topic that holds the values, dealt in turn to its partitions."""
    topic, count = f"input-{uuid.uuid4().hex[:8]}", 0
    partitions.create_topic(cluster.address, topic, partition_count)
    producer = librdkafka.new_producer(cluster.bootstrap, {"enable.idempotence": True, "linger.ms": 50})
    for count, value in enumerate(values, 1):
        producer.produce(topic, value, partition=count % partition_count)
        if count % 50_000 == 0:
            producer.flush()
    producer.flush()
    if sum(partitions.wait_served(cluster.address, topic)) != count:
        raise RuntimeError(f"not all of {count} records were stored")
    return topic


def cache(node: Node, topic: str) -> None:
    """Reads a topic's files, so that they are in the page cache."""
    for path in node.data_dir.glob(f"{topic}-*/*.log"):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def digest(cluster: Cluster, topic: str, is_table: bool) -> int:
    """Of what a `read_committed` reader ends up with, in any order."""
    ends = partitions.wait_served(cluster.address, topic)
    unread, total, table = {index for index, end in enumerate(ends) if end}, 0, {}
    settings = {"enable.partition.eof": True, "fetch.queue.backoff.ms": 1}
    with librdkafka.reader(cluster.bootstrap, topic, len(ends), settings) as reader:

        def has_read_all() -> bool:
            nonlocal total
            while unread and (messages := reader.consume(10_000, 0.05)):
                for message in messages:
                    if error := message.error():
                        if error.code() != KafkaError._PARTITION_EOF:
                            raise KafkaException(error)
                        index, offset = librdkafka.position(message)
                        unread.difference_update([index] if offset >= ends[index] else [])
                    elif is_table:
                        table[message.key()] = zlib.crc32(message.value() or b"")
                    else:
                        total += zlib.crc32(message.value() or b"")
            return not unread

        wait_until(f"the end of {topic}", has_read_all)
    return (total + sum(table.values())) % (1 << 48)
