"""Topics and their partitions through single requests, with nothing retried unless a name says `wait`."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.batches import Batch, Record, parse
from harness.waiting import wait_until
from harness.wire import Connection, Error

LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
MEGABYTE = 1 << 20


def request_topic(
    connection: Connection,
    name: str,
    partitions: int = 1,
    replicas: int = -1,
    config: Mapping[str, object] | None = None,
    placement: Sequence[Sequence[int]] = (),
    validate_only: bool = False,
) -> Any:
    topic = {
        "name": name,
        "num_partitions": -1 if placement else partitions,
        "replication_factor": replicas,
        "assignments": [{"partition_index": at, "broker_ids": list(ids)} for at, ids in enumerate(placement)],
        "configs": [{"name": key, "value": str(value)} for key, value in (config or {}).items()],
    }
    return connection.call("CreateTopics", 7, topics=[topic], timeout_ms=90_000, validate_only=validate_only).topics[0]


def create_topic(
    address: str,
    name: str,
    partitions: int = 1,
    replicas: int = -1,
    config: Mapping[str, object] | None = None,
    placement: Sequence[Sequence[int]] = (),
) -> None:
    """Returns once every partition's leader serves it."""
    with Connection(address) as connection:
        created = request_topic(connection, name, partitions, replicas, config, placement)
    assert created.error_code == Error.NONE, created
    wait_served(address, name)


def delete_topic(address: str, name: str) -> None:
    with Connection(address) as connection:
        deleted = connection.call("DeleteTopics", 5, topic_names=[name], timeout_ms=90_000).responses[0]
    assert deleted.error_code == Error.NONE, deleted
    wait_until(f"{name} to go", lambda: not describe(address, name))


def metadata(address: str, *topics: str) -> Any:
    """About every topic, if none is named."""
    with Connection(address, 20) as connection:
        named = [{"name": topic} for topic in topics] or None
        return connection.call("Metadata", 12, topics=named, allow_auto_topic_creation=False)


def describe(address: str, topic: str) -> list[Any]:
    """The topic's partitions, in order."""
    return sorted(metadata(address, topic).topics[0].partitions, key=lambda partition: partition.partition_index)


def end_offsets(address: str, topic: str, committed: bool = False) -> list[int] | None:
    """Each partition's end as its leader gives it, or None while one of them is not served."""
    cluster = metadata(address, topic)
    brokers = {broker.node_id: f"{broker.host}:{broker.port}" for broker in cluster.brokers}
    led: dict[int, list[dict[str, int]]] = {}
    for partition in cluster.topics[0].partitions:
        led.setdefault(partition.leader_id, []).append(
            {"partition_index": partition.partition_index, "timestamp": LATEST}
        )
    if not led or not led.keys() <= brokers.keys():
        return None
    answers = []
    for leader, wanted in led.items():
        with Connection(brokers[leader], 20) as connection:
            topics = [{"name": topic, "partitions": wanted}]
            reply = connection.call("ListOffsets", 7, replica_id=-1, isolation_level=int(committed), topics=topics)
            answers += reply.topics[0].partitions
    if any(answer.error_code for answer in answers):
        return None
    return [answer.offset for answer in sorted(answers, key=lambda answer: answer.partition_index)]


def wait_served(address: str, topic: str) -> list[int]:
    return wait_until(f"every partition of {topic} to be served", lambda: end_offsets(address, topic))


class Partition(Connection):
    """A connection to one broker whose requests are all about one partition."""

    def __init__(self, address: str, topic: str, index: int = 0) -> None:
        super().__init__(address)
        self.topic = topic
        self.index = index

    def send_produce(
        self, batch: bytes | None, acks: int = -1, transactional_id: str | None = None, version: int = 9
    ) -> None:
        data = [{"name": self.topic, "partition_data": [{"index": self.index, "records": batch}]}]
        self.send("Produce", version, transactional_id=transactional_id, acks=acks, timeout_ms=60_000, topic_data=data)

    def receive_produce(self) -> Any:
        return self.receive().responses[0].partition_responses[0]

    def produce(self, batch: bytes | None, acks: int = -1, transactional_id: str | None = None) -> Any:
        self.send_produce(batch, acks, transactional_id)
        return self.receive_produce()

    def append(self, batch: bytes, acks: int = -1, transactional_id: str | None = None) -> int:
        """Produces a batch that must be accepted; returns its offset."""
        reply = self.produce(batch, acks, transactional_id)
        assert reply.error_code == Error.NONE, reply
        return int(reply.base_offset)

    def send_fetch(
        self, offset: int, limit: int = 8 * MEGABYTE, leader_epoch: int = -1, version: int = 12, **fields: Any
    ) -> None:
        wanted = {"partition": self.index, "fetch_offset": offset, "partition_max_bytes": limit}
        topics = [{"topic": self.topic, "partitions": [wanted | {"current_leader_epoch": leader_epoch}]}]
        self.send("Fetch", version, **{"max_wait_ms": 0, "min_bytes": 1, "max_bytes": limit, "topics": topics} | fields)

    def receive_fetch(self) -> Any:
        return self.receive().responses[0].partitions[0]

    def fetch(self, offset: int, **fields: Any) -> Any:
        self.send_fetch(offset, **fields)
        return self.receive_fetch()

    def look_up(self, timestamp: int, committed: bool = False, version: int = 7) -> Any:
        topics = [{"name": self.topic, "partitions": [{"partition_index": self.index, "timestamp": timestamp}]}]
        reply = self.call("ListOffsets", version, replica_id=-1, isolation_level=int(committed), topics=topics)
        return reply.topics[0].partitions[0]

    def offset(self, timestamp: int = LATEST, committed: bool = False) -> int:
        found = self.look_up(timestamp, committed)
        assert found.error_code == Error.NONE, found
        return int(found.offset)

    def batches(self) -> list[Batch]:
        """Everything below the high watermark, aborted batches and markers included."""
        found: list[Batch] = []
        position, end = self.offset(EARLIEST), self.offset(LATEST)
        while position < end:
            reply = self.fetch(position)
            assert reply.error_code == Error.NONE, reply
            fetched = parse(bytes(reply.records))
            assert fetched, f"a fetch at {position} gave nothing although the log ends at {end}"
            found += fetched
            position = found[-1].last_offset + 1
        return found

    def records(self) -> list[Record]:
        return [record for batch in self.batches() if not batch.is_control for record in batch.records()]

    def values(self) -> list[bytes | None]:
        return [record.value for record in self.records()]

    def end_of_epoch(self, epoch: int) -> tuple[int, int]:
        """The latest epoch that is not above `epoch`, and its end offset."""
        topics = [{"topic": self.topic, "partitions": [{"partition": self.index, "leader_epoch": epoch}]}]
        found = self.call("OffsetForLeaderEpoch", 4, replica_id=-1, topics=topics).topics[0].partitions[0]
        assert found.error_code == Error.NONE, found
        return found.leader_epoch, found.end_offset

    def delete_before(self, offset: int) -> Any:
        topics = [{"name": self.topic, "partitions": [{"partition_index": self.index, "offset": offset}]}]
        return self.call("DeleteRecords", 2, topics=topics, timeout_ms=90_000).topics[0].partitions[0]
