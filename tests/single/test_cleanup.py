"""Rolling, retention and compaction on a running node."""

from collections.abc import Callable

from harness import batches, librdkafka, partitions
from harness.batches import Record
from harness.coordinators import Transactions
from harness.node import Node
from harness.partitions import EARLIEST, MEGABYTE, Partition
from harness.waiting import wait_for_value, wait_until
from harness.wire import Error

NewPartition = Callable[..., Partition]
HOUR_MS = 3_600_000
COMPACT = {"cleanup.policy": "compact", "segment.bytes": MEGABYTE, "min.cleanable.dirty.ratio": 0}


def fill_segment(partition: Partition, key: bytes | None = None, timestamp: int | None = None) -> int:
    """Appends a batch so large that it ends the segment before it."""
    return partition.append(batches.build([Record(b"." * (MEGABYTE - 100), key, timestamp)]))


def keyed(partition: Partition) -> list[tuple[int, bytes | None, bytes | None]]:
    return [(each.offset, each.key, each.value) for each in partition.records() if each.key != b"filler"]


def test_retention_by_size_keeps_at_least_the_limit(node: Node, new_partition: NewPartition):
    partition = new_partition({"segment.bytes": MEGABYTE, "retention.bytes": 5 * MEGABYTE // 2})
    for _ in range(7):
        fill_segment(partition)
    wait_for_value("the log's start", lambda: partition.offset(EARLIEST), 4)
    wait_for_value("the files", lambda: [int(path.stem) for path in node.segments(partition.topic)], [4, 5, 6])
    assert partition.fetch(3).error_code == Error.OFFSET_OUT_OF_RANGE
    assert [record.offset for record in partition.records()] == [4, 5, 6]


def test_retention_by_time_empties_a_log_and_keeps_its_offsets(new_partition: NewPartition):
    partition = new_partition({"retention.ms": 500})
    partition.append(batches.build([b"a", b"b", b"c"]))
    wait_for_value("the log's start", lambda: partition.offset(EARLIEST), 3)
    assert partition.append(batches.build([b"d"])) == 3


def test_retention_spares_young_records(node: Node, topic: str, new_partition: NewPartition):
    kept = new_partition({"segment.bytes": MEGABYTE, "retention.ms": HOUR_MS})
    for _ in range(3):
        fill_segment(kept)
    partitions.create_topic(node.address, f"{topic}-brief", config={"retention.ms": 1})
    with Partition(node.address, f"{topic}-brief") as brief:
        for passes in (1, 2):
            brief.append(batches.build([b"x"]))
            wait_for_value("a pass of retention", lambda: brief.offset(EARLIEST), passes)
    assert [record.offset for record in kept.records()] == [0, 1, 2]


def test_segments_roll_by_time(node: Node, new_partition: NewPartition):
    partition = new_partition({"segment.ms": 200})

    def rolled_twice() -> bool:
        partition.append(batches.build([b"tick"]))
        return len(node.segments(partition.topic)) > 2

    wait_until("three segments", rolled_twice)
    assert partition.values() == [b"tick"] * partition.offset()


def test_compaction_keeps_each_keys_last_value_at_its_offset(new_partition: NewPartition):
    partition = new_partition(COMPACT)
    written = [(offset, b"key %d" % (offset * offset % 23), b"value %d" % offset) for offset in range(200)]
    for number, codec in enumerate(batches.CODECS * 4):
        partition.append(batches.build([Record(value, key) for _, key, value in written[10 * number :][:10]], codec))
    fill_segment(partition, b"filler")

    survivors = sorted({key: (offset, key, value) for offset, key, value in written}.values())
    wait_for_value("compaction", lambda: keyed(partition), survivors)
    read = librdkafka.read(partition.address, partition.topic)
    assert [(each.offset(), each.key(), each.value()) for each in read[:-1]] == survivors


def test_a_tombstone_removes_its_key_and_then_goes_itself(new_partition: NewPartition):
    partition = new_partition(COMPACT | {"delete.retention.ms": 100})
    partition.append(batches.build([Record(b"1", b"gone"), Record(b"2", b"kept"), Record(None, b"gone")]))

    def after_more_writes() -> list:
        # One pass stamps the tombstone and a later one removes it, and Kafka makes a pass only over a dirty log.
        fill_segment(partition, b"filler")
        return keyed(partition)

    wait_for_value("the tombstone to go", after_more_writes, [(1, b"kept", b"2")])


def test_a_tombstone_stays_for_delete_retention_ms(new_partition: NewPartition):
    partition = new_partition(COMPACT | {"delete.retention.ms": HOUR_MS})
    partition.append(batches.build([Record(b"1", b"gone"), Record(None, b"gone")]))
    for _ in range(3):
        last = fill_segment(partition, b"filler")
    wait_for_value("compaction", lambda: [each.offset for each in partition.records()], [1, last - 1, last])


def test_an_aborted_value_never_replaces_a_committed_one(new_partition: NewPartition):
    partition = new_partition(COMPACT)
    writer = Transactions(partition.address, partition.topic)
    writer.init()
    for value, commit in [(b"old", True), (b"committed", True), (b"aborted", False)]:
        writer.write(partition, Record(value, b"key"))
        assert writer.end(commit) == Error.NONE
    wait_for_value("the markers", lambda: partition.offset(committed=True), 6)
    fill_segment(partition, b"filler")

    wait_for_value("compaction", lambda: keyed(partition), [(2, b"key", b"committed")])
    assert librdkafka.read_values(partition.address, partition.topic)[:-1] == [b"committed"]


def test_compact_and_delete_work_together(new_partition: NewPartition):
    partition = new_partition(COMPACT | {"cleanup.policy": "compact,delete", "retention.bytes": 3 * MEGABYTE // 2})
    for number in range(4):
        fill_segment(partition, b"key %d" % number)
    wait_until("retention", lambda: partition.offset(EARLIEST) == 2)
    assert [record.key for record in partition.records()] == [b"key 2", b"key 3"]
