"""Creating and deleting topics, over the wire and with the `topic` commands."""

import pytest

from harness import batches, librdkafka, partitions
from harness.coordinators import Group
from harness.node import Node
from harness.partitions import Partition
from harness.waiting import wait_until
from harness.wire import Connection, Error

KEYS = [f"key-{number}" for number in range(60)]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"name": "no/slashes"}, Error.INVALID_TOPIC_EXCEPTION),
        ({"name": ".."}, Error.INVALID_TOPIC_EXCEPTION),
        ({"name": "x" * 250}, Error.INVALID_TOPIC_EXCEPTION),
        ({"partitions": 0}, Error.INVALID_PARTITIONS),
        ({"replicas": 2}, Error.INVALID_REPLICATION_FACTOR),
        ({"config": {"retention.ms": "soon"}}, Error.INVALID_CONFIG),
        ({"config": {"retension.ms": "1"}}, Error.INVALID_CONFIG),
    ],
)
def test_a_bad_topic_is_refused_with_a_reason(node: Node, topic: str, fields: dict, error: Error):
    with Connection(node.address) as connection:
        reply = partitions.request_topic(connection, **{"name": topic} | fields)
    assert (reply.error_code, bool(reply.error_message)) == (error, True)
    assert partitions.describe(node.address, topic) == []


def test_a_taken_name_is_refused_and_validate_only_creates_nothing(partition: Partition):
    assert partitions.request_topic(partition, partition.topic).error_code == Error.TOPIC_ALREADY_EXISTS
    assert partitions.request_topic(partition, f"{partition.topic}-2", validate_only=True).error_code == Error.NONE
    assert partitions.describe(partition.address, f"{partition.topic}-2") == []


def test_producing_to_a_missing_topic_creates_it(node: Node, topic: str):
    librdkafka.write(node.address, topic, [b"first"])
    assert librdkafka.read_values(node.address, topic) == [b"first"]


def test_a_deleted_topic_takes_its_files_and_committed_offsets_with_it(node: Node, partition: Partition):
    partition.append(batches.build([b"old"]))
    group = Group(node.address, partition.topic)
    assert group.commit(partition.topic, 1) == Error.NONE
    partitions.delete_topic(node.address, partition.topic)
    wait_until("the directory to go", lambda: not node.partition_dir(partition.topic).exists())

    partitions.create_topic(node.address, partition.topic)
    assert partition.append(batches.build([b"new"])) == 0
    assert partition.values() == [b"new"]
    wait_until("the offset to go", lambda: group.committed(partition.topic).committed_offset == -1)


def test_delete_records_moves_the_start_even_into_a_batch(partition: Partition):
    partition.append(batches.build([b"a", b"b", b"c"]))
    assert partition.delete_before(2).low_watermark == 2
    assert partition.fetch(1).error_code == Error.OFFSET_OUT_OF_RANGE
    assert partition.delete_before(4).error_code == Error.OFFSET_OUT_OF_RANGE
    assert librdkafka.read_values(partition.address, partition.topic) == [b"c"]
