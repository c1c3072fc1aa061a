"""Fetch, long polls, fetch sessions, and lookups by time and by leader epoch."""

import select
from collections.abc import Callable

import pytest

from harness import batches, partitions
from harness.batches import Record
from harness.partitions import EARLIEST, LATEST, MAX_TIMESTAMP, Partition
from harness.wire import Error

# Longer than a connection's deadline, so a reply that waits for this fails the test.
FOREVER_MS = 600_000


def values_in(reply) -> list[bytes | None]:
    return [record.value for batch in batches.parse(bytes(reply.records)) for record in batch.records()]


def wait_for_a_shorter_poll(partition: Partition) -> None:
    """Lets a poll that was sent earlier reach the broker and start to wait."""
    with Partition(partition.address, partition.topic) as other:
        assert other.fetch(other.offset(), max_wait_ms=200).records == b""


def has_reply(partition: Partition) -> bool:
    return bool(select.select([partition.socket], [], [], 0)[0])


def test_a_fetch_returns_the_batch_that_holds_the_offset(partition: Partition):
    for first in range(0, 30, 10):
        partition.append(batches.build([b"x"] * 10))
        assert partition.offset() == first + 10
    assert [batch.base_offset for batch in batches.parse(bytes(partition.fetch(15).records))] == [10, 20]


def test_the_first_batch_comes_whole_whatever_the_limit(partition: Partition):
    for value in (b"a" * 5000, b"b" * 5000):
        partition.append(batches.build([value]))
    assert values_in(partition.fetch(0, limit=10)) == [b"a" * 5000]


def test_every_offset_is_found_across_segments(new_partition: Callable[..., Partition], node):
    partition = new_partition({"segment.bytes": 1 << 20, "index.interval.bytes": 100_000})
    for number in range(90):
        partition.append(batches.build([b"%d " % number + b"." * 20_000] * 2))
    assert len(node.segments(partition.topic)) == 4
    for offset in range(0, 180, 3):
        assert values_in(partition.fetch(offset, limit=1))[0].startswith(b"%d " % (offset // 2))


def test_a_long_poll_is_woken_by_a_record(partition: Partition):
    partition.send_fetch(0, max_wait_ms=FOREVER_MS)
    wait_for_a_shorter_poll(partition)
    assert not has_reply(partition)
    with Partition(partition.address, partition.topic) as producer:
        producer.append(batches.build([b"wake up"]))
    assert values_in(partition.receive_fetch()) == [b"wake up"]


def test_a_long_poll_waits_for_min_bytes(partition: Partition):
    partition.send_fetch(0, max_wait_ms=FOREVER_MS, min_bytes=5000)
    with Partition(partition.address, partition.topic) as producer:
        producer.append(batches.build([b"small"]))
        wait_for_a_shorter_poll(partition)
        assert not has_reply(partition)
        producer.append(batches.build([b"x" * 5000]))
    assert values_in(partition.receive_fetch()) == [b"small", b"x" * 5000]


@pytest.mark.parametrize("version", [4, 11, 12])
def test_an_error_is_answered_at_once_and_with_empty_records(partition: Partition, version: int):
    beyond = partition.fetch(5, max_wait_ms=FOREVER_MS, version=version)
    assert (beyond.error_code, beyond.records) == (Error.OFFSET_OUT_OF_RANGE, b"")
    with Partition(partition.address, partition.topic, index=9) as missing:
        unknown = missing.fetch(0, max_wait_ms=FOREVER_MS, version=version)
    assert (unknown.error_code, unknown.records) == (Error.UNKNOWN_TOPIC_OR_PARTITION, b"")


def test_a_full_reply_lists_exactly_the_requested_partitions(node, topic: str):
    partitions.create_topic(node.address, topic, 4)
    with Partition(node.address, topic, 2) as partition:
        partition.append(batches.build([b"x"]))
        wanted = [{"partition": index, "fetch_offset": 0, "partition_max_bytes": 1000} for index in (3, 0, 2)]
        reply = partition.call("Fetch", 12, min_bytes=1, topics=[{"topic": topic, "partitions": wanted}])
    found = {each.partition_index: values_in(each) for answer in reply.responses for each in answer.partitions}
    assert found == {3: [], 0: [], 2: [b"x"]}


def fetch_by_id(partition: Partition, topic_id, **fields):
    wanted = [{"partition": 0, "fetch_offset": 0, "partition_max_bytes": 1000}]
    return partition.call("Fetch", 13, min_bytes=1, topics=[{"topic_id": topic_id, "partitions": wanted}], **fields)


def test_an_empty_incremental_fetch_waits_on_its_sessions_partitions(partition: Partition):
    partition.send_fetch(0, session_epoch=0)
    session_id = partition.receive().session_id
    assert session_id != 0
    assert partition.call("Fetch", 12, session_id=session_id, session_epoch=1, topics=[]).responses == []

    partition.send("Fetch", 12, session_id=session_id, session_epoch=2, topics=[], min_bytes=1, max_wait_ms=FOREVER_MS)
    wait_for_a_shorter_poll(partition)
    with Partition(partition.address, partition.topic) as producer:
        producer.append(batches.build([b"news"]))
    assert values_in(partition.receive_fetch()) == [b"news"]


def test_the_id_of_a_recreated_topic_reads_nothing_of_the_new_one(partition: Partition):
    old_id = partitions.metadata(partition.address, partition.topic).topics[0].topic_id
    session_id = fetch_by_id(partition, old_id, session_epoch=0).session_id
    partitions.delete_topic(partition.address, partition.topic)
    partitions.create_topic(partition.address, partition.topic)
    partition.append(batches.build([b"new"]))

    in_session = partition.call("Fetch", 13, session_id=session_id, session_epoch=1, topics=[])
    assert in_session.responses[0].partitions[0].error_code == Error.INCONSISTENT_TOPIC_ID
    assert fetch_by_id(partition, old_id).responses[0].partitions[0].error_code == Error.UNKNOWN_TOPIC_ID
    new_id = partitions.metadata(partition.address, partition.topic).topics[0].topic_id
    assert values_in(fetch_by_id(partition, new_id).responses[0].partitions[0]) == [b"new"]


@pytest.mark.parametrize("codec", batches.CODECS)
def test_a_time_lookup_finds_the_first_record_at_or_after_the_time(partition: Partition, codec: str):
    base = batches.now_ms() - 60_000
    times = [base + delta for delta in (10, 30, 20, 40, 70, 50, 60, 65, 15)]
    for at in range(0, 9, 3):
        partition.append(batches.build([Record(b"x", timestamp=time) for time in times[at : at + 3]], codec))
    for asked in range(base, base + 80, 5):
        wanted = next(((offset, time) for offset, time in enumerate(times) if time >= asked), (-1, -1))
        found = partition.look_up(asked)
        assert (found.error_code, found.offset, found.timestamp) == (Error.NONE, *wanted)
    latest = partition.look_up(MAX_TIMESTAMP)
    assert (latest.offset, latest.timestamp) == (4, base + 70)
    assert (partition.offset(EARLIEST), partition.offset(LATEST)) == (0, 9)


def test_a_time_lookup_crosses_segments(new_partition: Callable[..., Partition]):
    partition = new_partition({"segment.bytes": 1 << 20})
    base = batches.now_ms() - 60_000
    for number in range(40):
        partition.append(batches.build([Record(b"." * 90_000, timestamp=base + 10 * number)]))
    assert [partition.offset(base + 10 * number - 3) for number in range(41)] == [*range(40), -1]


def test_a_future_leader_epoch_is_unknown(partition: Partition):
    partition.append(batches.build([b"a", b"b"]))
    epoch = partitions.describe(partition.address, partition.topic)[0].leader_epoch
    assert [batch.leader_epoch for batch in partition.batches()] == [epoch]
    assert partition.end_of_epoch(epoch) == (epoch, 2)
    assert partition.end_of_epoch(epoch + 1) == (-1, -1)
    assert partition.fetch(0, leader_epoch=epoch + 1).error_code == Error.UNKNOWN_LEADER_EPOCH
