"""The deliberate differences that the episodes steer around, under the names that docs/compatibility.md gives them.

Each case provokes one, and gives Kafka's answer and Skidway's.
"""

from collections.abc import Callable
from typing import Any

from differential.episode import Episode
from differential.logs import HOUR, Batch, Log
from differential.schemas import Message
from differential.side import TOPIC, error_codes
from harness.batches import Record
from harness.wire import Error

Case = Callable[[Episode], list[Any]]
NO_ERROR: set[Error] = set()
UNKNOWN_SERVER_ERROR, UNKNOWN_PRODUCER_ID = -1, 59
CASES: dict[str, tuple[Case, list[Any]]] = {}


def _case(name: str, kafka: Any, skidway: Any) -> Callable[[Case], Case]:
    def register(case: Case) -> Case:
        CASES[name] = (case, [kafka, skidway])
        return case

    return register


def _errors(replies: list[Message]) -> list[set[int]]:
    return [error_codes(reply) for reply in replies]


def _produce(log: Log, batch: Batch) -> list[set[int]]:
    data = [log.topic | {"partition_data": [{"index": 0, "records": batch}]}]
    return _errors(log.episode.ask("Produce", 9, acks=-1, timeout_ms=90_000, topic_data=data))


def _set(episode: Episode, name: str, value: str) -> list[set[int]]:
    resource = {"resource_type": TOPIC, "resource_name": Log(episode).name, "configs": [{"name": name, "value": value}]}
    return _errors(episode.ask("IncrementalAlterConfigs", 1, resources=[resource]))


@_case("An idempotent producer's first batch", NO_ERROR, {UNKNOWN_PRODUCER_ID})
def _first_sequence(episode: Episode) -> list[set[int]]:
    log, producer_id = Log(episode), episode.call("InitProducerId", transactional_id=None)["producer_id"]
    return _produce(log, Batch(log.records(), producer=(producer_id, 0, 5)))


@_case("A batch that inflates beyond", NO_ERROR, {Error.MESSAGE_TOO_LARGE})
def _inflating_batch(episode: Episode) -> list[set[int]]:
    return _produce(Log(episode), Batch([Record(bytes(1 << 20))] * 65, "zstd"))


@_case("A request with several faults", {Error.INVALID_TIMESTAMP}, {Error.INVALID_RECORD})
def _two_faults(episode: Episode) -> list[set[int]]:
    log = Log(episode, {"cleanup.policy": "compact"})
    return _produce(log, Batch([Record(b"no key"), Record(b"early", b"k", episode.comparison.started_ms + 9 * HOUR)]))


@_case("The greatest timestamp, after DeleteRecords", 0, 1)
def _greatest_timestamp(episode: Episode) -> list[int]:
    log = Log(episode)
    for age in (HOUR, 2 * HOUR):
        log.write(Batch([Record(b"", timestamp=episode.comparison.started_ms - age)]), 0, 9)
    trimmed = [{"name": log.name, "partitions": [{"partition_index": 0, "offset": 1}]}]
    episode.call("DeleteRecords", topics=trimmed, timeout_ms=90_000)
    wanted = [{"name": log.name, "partitions": [{"partition_index": 0, "timestamp": -3}]}]
    replies = episode.ask("ListOffsets", 7, replica_id=-1, topics=wanted)
    return [reply["topics"][0]["partitions"][0]["offset"] for reply in replies]


@_case("The Metadata request that creates a topic", {Error.UNKNOWN_TOPIC_OR_PARTITION}, NO_ERROR)
def _creation_on_demand(episode: Episode) -> list[set[int]]:
    return _errors(episode.ask("Metadata", 12, topics=[{"name": episode.name}], allow_auto_topic_creation=True))


@_case("A new group's commit whose every offset is refused", NO_ERROR, {Error.GROUP_ID_NOT_FOUND})
def _refused_commit(episode: Episode) -> list[set[int]]:
    topics = [{"name": Log(episode).name, "partitions": [{"partition_index": 0, "committed_metadata": "x" * 4097}]}]
    episode.call("OffsetCommit", 8, group_id=episode.name, topics=topics)
    return _errors(episode.ask("DeleteGroups", 2, groups_names=[episode.name]))


@_case("A new group's first join, refused for its protocols", NO_ERROR, {Error.GROUP_ID_NOT_FOUND})
def _refused_join(episode: Episode) -> list[set[int]]:
    timeouts = {"session_timeout_ms": 60_000, "rebalance_timeout_ms": 60_000}
    episode.call("JoinGroup", 5, group_id=episode.name, protocol_type="consumer", protocols=[], **timeouts)
    return _errors(episode.ask("DeleteGroups", 2, groups_names=[episode.name]))


@_case("DescribeTopicPartitions for an empty name", {UNKNOWN_SERVER_ERROR}, {Error.INVALID_TOPIC_EXCEPTION})
def _empty_name(episode: Episode) -> list[set[int]]:
    return _errors(episode.ask("DescribeTopicPartitions", 0, topics=[{"name": ""}]))


@_case("OffsetFetch with an epoch and no member id", {UNKNOWN_SERVER_ERROR}, {Error.UNKNOWN_MEMBER_ID})
def _epoch_of_nobody(episode: Episode) -> list[set[int]]:
    joining = {"member_id": "a", "member_epoch": 0, "rebalance_timeout_ms": 600_000, "topic_partitions": []}
    episode.call("ConsumerGroupHeartbeat", 1, group_id=episode.name, subscribed_topic_names=["absent"], **joining)
    group = {"group_id": episode.name, "member_id": None, "member_epoch": 1, "topics": None}
    return _errors(episode.ask("OffsetFetch", 9, groups=[group]))


@_case("`segment.bytes` below 1 MiB", {Error.INVALID_CONFIG}, NO_ERROR)
def _small_segments(episode: Episode) -> list[set[int]]:
    return _set(episode, "segment.bytes", "1000")


@_case("Topic settings that Kafka 4 removed", {Error.INVALID_CONFIG}, NO_ERROR)
def _removed_setting(episode: Episode) -> list[set[int]]:
    return _set(episode, "message.format.version", "3.0")


@_case("WriteTxnMarkers that commits", NO_ERROR, {Error.INVALID_REQUEST})
def _commit_marker(episode: Episode) -> list[set[int]]:
    topics = [{"name": Log(episode).name, "partition_indexes": [0]}]
    markers = [{"producer_id": 1 << 40, "transaction_result": True, "topics": topics}]
    return _errors(episode.ask("WriteTxnMarkers", 1, markers=markers))
