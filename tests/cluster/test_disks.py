"""A full disk, an emptied disk and damaged files."""

from collections.abc import Callable

import pytest

from harness import batches, librdkafka, partitions
from harness.cluster import Cluster
from harness.coordinators import Group
from harness.node import Node
from harness.partitions import Partition
from harness.waiting import wait_for_value, wait_until
from harness.wire import Error

pytestmark = pytest.mark.skidway_only

NewCluster = Callable[..., Cluster]
VALUES = [b"value %d " % number * 50 for number in range(300)]


def test_below_the_free_space_floor_produce_is_refused_while_reads_and_deletes_go_on(new_node: Callable[..., Node]):
    node = new_node().start()
    for topic in ("kept", "deleted"):
        librdkafka.write(node.address, topic, VALUES)
    node.stop()
    node.settings["log.min.free.bytes"] = 1 << 60
    partitions.wait_served(node.start().address, "kept")

    with Partition(node.address, "kept") as partition:
        reply = partition.produce(batches.build([b"no room"]))
        assert (reply.error_code, reply.base_offset) == (Error.KAFKA_STORAGE_ERROR, -1)
        assert "log.min.free.bytes" in reply.error_message
        assert partition.values() == VALUES
        assert Group(node.address, "readers").commit("kept", 5) == Error.NONE
        assert partition.delete_before(100).low_watermark == 100
    partitions.delete_topic(node.address, "deleted")
    wait_until("the files to go", lambda: not node.segments("deleted"))

    node.stop()
    del node.settings["log.min.free.bytes"]
    [acknowledged] = librdkafka.write(node.start().address, "kept", [b"room again"])
    assert acknowledged.offset() == len(VALUES)


@pytest.fixture
def filled(new_cluster: NewCluster) -> Cluster:
    cluster = new_cluster(settings={"metadata.log.max.records.between.snapshots": 10}).start()
    partitions.create_topic(cluster.address, "kept", placement=[[3, 1, 2]])
    librdkafka.write(cluster.address, "kept", VALUES, {"batch.num.messages": 10})
    cluster.wait_in_sync()
    return cluster


def test_every_node_in_turn_returns_with_an_empty_disk(filled: Cluster):
    cluster_id = partitions.metadata(filled.address).cluster_id
    for node in filled:
        node.kill()
        node.wipe()
        filled.start()
        wait_for_value(f"the copy on {node}", lambda node=node: node.stored_values("kept"), VALUES)
        # The next loss leaves a quorum only if this node votes again.
        node.cli("cluster", "health", "--wait", "120s")
        assert filled.voters() == [1, 2, 3]
    assert {partitions.metadata(node.address).cluster_id for node in filled} == {cluster_id}
    assert librdkafka.read_values(filled.address, "kept") == VALUES


def test_an_emptied_node_does_not_found_a_new_cluster_while_the_others_are_down(filled: Cluster):
    cluster_id = partitions.metadata(filled.address).cluster_id
    for node in filled:
        node.kill()
    filled[1].wipe()
    filled[1].launch()
    wait_until("node 1 to say that it cannot serve", lambda: filled[1].health_status() != 200)
    filled.start()
    assert {partitions.metadata(node.address).cluster_id for node in filled} == {cluster_id}
    assert librdkafka.read_values(filled.address, "kept") == VALUES


def flip_a_bit(data: bytes, at: int) -> bytes:
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGES: dict[str, Callable[[bytes], bytes]] = {
    "cut short": lambda data: data[: len(data) // 2],
    "a bit in the first batch": lambda data: flip_a_bit(data, 100),
    "a bit in the last batch": lambda data: flip_a_bit(data, len(data) - 20),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_in_flushed_data_is_repaired_from_a_peer(filled: Cluster, damage: str):
    assert filled[3].stop() == 0
    [segment] = filled[3].segments("kept")
    whole = segment.read_bytes()
    segment.write_bytes(DAMAGES[damage](whole))

    filled.start()
    wait_until("the repair", lambda: filled[3].stored_bytes("kept") == whole)
    filled.wait_in_sync()
    filled[1].cli("cluster", "elect")
    wait_until("node 3 to lead", lambda: filled.leader("kept") is filled[3])
    assert librdkafka.read_values(filled.address, "kept") == VALUES
