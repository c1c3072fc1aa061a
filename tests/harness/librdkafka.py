"""Writing and reading whole topics with confluent-kafka, the Python binding of librdkafka."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from harness.partitions import wait_served
from harness.waiting import DEADLINE_SECONDS, wait_until

ClientSettings = Mapping[str, Any]

# librdkafka's backoffs grow to between 1 and 10 s, which would make every restart of a node a long wait.
QUICK_RETRIES: dict[str, Any] = {
    "retry.backoff.ms": 100,
    "retry.backoff.max.ms": 100,
    "reconnect.backoff.ms": 100,
    "reconnect.backoff.max.ms": 100,
}


def new_producer(bootstrap: str, settings: ClientSettings | None = None) -> Producer:
    return Producer({"bootstrap.servers": bootstrap, "log_level": 2, **(settings or {})})


def new_consumer(bootstrap: str, settings: ClientSettings | None = None) -> Consumer:
    defaults = {"group.id": f"reader-{uuid.uuid4()}", "auto.offset.reset": "earliest", "log_level": 2}
    return Consumer({"bootstrap.servers": bootstrap, **defaults, **(settings or {})})


def deliver(producer: Producer, topic: str, records: Iterable[bytes | Mapping[str, Any]]) -> list[Message]:
    """Sends values, or arguments of `Producer.produce`, and returns once all have been acknowledged."""
    outcomes: list[tuple[KafkaError | None, Message]] = []
    for record in records:
        fields: Mapping[str, Any] = {"value": record} if isinstance(record, bytes) else record
        producer.produce(topic, on_delivery=lambda error, message: outcomes.append((error, message)), **fields)
    assert producer.flush(DEADLINE_SECONDS) == 0, f"records for {topic} were never acknowledged"
    if errors := [error for error, _ in outcomes if error]:
        raise KafkaException(errors[0])
    return [message for _, message in outcomes]


def write(
    bootstrap: str, topic: str, records: Iterable[bytes | Mapping[str, Any]], settings: ClientSettings | None = None
) -> list[Message]:
    return deliver(new_producer(bootstrap, {"enable.idempotence": True, **(settings or {})}), topic, records)


def take(consumer: Consumer, count: int) -> list[Message]:
    """The next `count` records."""
    taken: list[Message] = []

    def enough() -> bool:
        for message in consumer.consume(count - len(taken), 0.1):
            if message.error():
                raise KafkaException(message.error())
            taken.append(message)
        return len(taken) == count

    wait_until(f"{count} records", enough)
    return taken


@contextmanager
def reader(bootstrap: str, topic: str, partitions: int, settings: ClientSettings | None = None) -> Iterator[Consumer]:
    """A `read_committed` consumer outside any group, at the start of every partition."""
    fixed = {"enable.auto.commit": False, "check.crcs": True, "fetch.wait.max.ms": 50, **QUICK_RETRIES}
    with closing(new_consumer(bootstrap, {**fixed, **(settings or {})})) as consumer:
        consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in range(partitions)])
        yield consumer


def read(address: str, topic: str, settings: ClientSettings | None = None) -> list[Message]:
    """Every record up to the topic's present end, by partition and offset; waits for open transactions to end."""
    ends = wait_served(address, topic)
    unread = {index for index, end in enumerate(ends) if end}
    found: list[Message] = []
    with reader(address, topic, len(ends), {"enable.partition.eof": True, **(settings or {})}) as consumer:

        def finished() -> bool:
            while unread and (messages := consumer.consume(10_000, 0.05)):
                for message in messages:
                    error, (index, offset) = message.error(), position(message)
                    if error is None:
                        found.append(message)
                    elif error.code() != KafkaError._PARTITION_EOF:
                        raise KafkaException(error)
                    if offset >= ends[index] - (error is None):
                        unread.discard(index)
            return not unread

        wait_until(f"the end of {topic}, at {ends}", finished)
    return sorted(found, key=position)


def read_values(address: str, topic: str, settings: ClientSettings | None = None) -> list[Any]:
    return [message.value() for message in read(address, topic, settings)]


def position(message: Message) -> tuple[int, int]:
    partition, offset = message.partition(), message.offset()
    assert partition is not None
    return partition, -1 if offset is None else offset
