"""What a node keeps across SIGTERM and SIGKILL, and how it mends its files."""

from collections.abc import Callable
from pathlib import Path

import pytest

from harness import batches, librdkafka, partitions
from harness.batches import Record
from harness.coordinators import Group, Transactions
from harness.node import Node
from harness.partitions import EARLIEST, MEGABYTE, Partition
from harness.waiting import wait_until
from harness.wire import Connection, Error

NewNode = Callable[..., Node]


def start_again(node: Node) -> Partition:
    node.start()
    partitions.wait_served(node.address, "kept")
    return Partition(node.address, "kept")


@pytest.fixture
def own_node(new_node: NewNode) -> Node:
    node = new_node().start()
    partitions.create_topic(node.address, "kept", config={"segment.bytes": MEGABYTE, "max.message.bytes": 200_000})
    return node


@pytest.mark.parametrize("stop", [Node.stop, Node.kill], ids=["SIGTERM", "SIGKILL"])
def test_everything_acknowledged_survives(own_node: Node, stop: Callable[[Node], object]):
    node = own_node
    group = Group(node.address, "readers")
    finished, unfinished = Transactions(node.address, "finished"), Transactions(node.address, "unfinished")
    partitions.create_topic(node.address, "deleted")
    partitions.delete_topic(node.address, "deleted")
    with Partition(node.address, "kept") as partition:
        partition.append(batches.build([b"plain"]))
        finished.init()
        finished.write(partition, b"aborted")
        assert finished.end(commit=False) == Error.NONE
        unfinished.init()
        assert unfinished.add(partition) == Error.NONE
        open_batch = unfinished.batch(partition, b"open")
        open_offset = partition.append(open_batch, transactional_id=unfinished.name)
    assert group.commit("kept", 2, "note", leader_epoch=0) == Error.NONE
    before = partitions.metadata(node.address, "kept")

    stop(node)

    with start_again(node) as partition:
        after = partitions.metadata(node.address, "kept")
        assert (after.cluster_id, after.topics[0].topic_id) == (before.cluster_id, before.topics[0].topic_id)
        assert partitions.describe(node.address, "deleted") == []
        assert partition.produce(batches.build([b"." * 200_000])).error_code == Error.MESSAGE_TOO_LARGE
        assert partition.offset(committed=True) <= open_offset
        assert partition.append(open_batch, transactional_id=unfinished.name) == open_offset
        # As Flink's sink does: a commit from a new connection, with no InitProducerId, and then once more.
        assert [unfinished.end(commit=True), unfinished.end(commit=True)] == [Error.NONE] * 2
    assert librdkafka.read_values(node.address, "kept") == [b"plain", b"open"]
    found = group.committed("kept")
    assert (found.committed_offset, found.metadata, found.committed_leader_epoch) == (2, "note", 0)
    assert Transactions(node.address, "newcomer").init().producer_id > unfinished.producer_id


def test_deleted_records_stay_deleted(own_node: Node):
    with Partition(own_node.address, "kept") as partition:
        partition.append(batches.build([b"deleted", b"kept"]))
        assert partition.delete_before(1).error_code == Error.NONE
    own_node.stop()
    with start_again(own_node) as partition:
        assert partition.offset(EARLIEST) == 1


@pytest.mark.skidway_only
def test_sigterm_exits_with_0_although_clients_are_waiting(own_node: Node):
    with Partition(own_node.address, "kept") as polling, Connection(own_node.address) as stalled:
        polling.send_fetch(0, max_wait_ms=600_000)
        stalled.socket.sendall(b"\0\0\1\0half a frame")
        assert own_node.stop() == 0


@pytest.mark.skidway_only
def test_a_restart_begins_a_new_leader_epoch(own_node: Node):
    with Partition(own_node.address, "kept") as partition:
        partition.append(batches.build([b"a", b"b"]))
    own_node.kill()
    with start_again(own_node) as partition:
        partition.append(batches.build([b"c"]))
        old, new = (batch.leader_epoch for batch in partition.batches())
        assert new > old
        assert partition.end_of_epoch(old) == (old, 2)
        assert partition.fetch(0, leader_epoch=old).error_code == Error.FENCED_LEADER_EPOCH


def next_batch(offset: int) -> bytes:
    return offset.to_bytes(8) + batches.build([b"never acknowledged" * 20])[8:]


TORN_TAILS = {
    "part of a header": next_batch(3)[:30],
    "part of a batch": next_batch(3)[:-5],
    "zeros": bytes(8192),
    "a bad checksum": next_batch(3)[:-9] + b"scrambled",
}


@pytest.mark.parametrize("tail", TORN_TAILS)
def test_a_torn_tail_is_cut(own_node: Node, tail: str):
    with Partition(own_node.address, "kept") as partition:
        for value in (b"a", b"b", b"c"):
            partition.append(batches.build([value]))
    own_node.kill()
    with own_node.segments("kept")[-1].open("ab") as segment:
        segment.write(TORN_TAILS[tail])

    with start_again(own_node) as partition:
        assert partition.append(batches.build([b"d"])) == 3
        assert partition.values() == [b"a", b"b", b"c", b"d"]


@pytest.mark.parametrize("damage", ["deleted", pytest.param("torn", marks=pytest.mark.skidway_only)])
def test_indexes_are_rebuilt(own_node: Node, damage: str):
    base = batches.now_ms() - 60_000
    with Partition(own_node.address, "kept") as partition:
        for number in range(30):
            partition.append(batches.build([Record(b"%d" % number + b"." * 100_000, timestamp=base + number)]))
    own_node.kill()
    indexes = [path for kind in ("index", "timeindex") for path in own_node.partition_dir("kept").glob(f"*.{kind}")]
    assert len(indexes) >= 4
    for path in indexes:
        if damage == "deleted":
            path.unlink()
        else:
            path.write_bytes(path.read_bytes()[:-3])

    with start_again(own_node) as partition:
        assert [partition.offset(base + number) for number in range(30)] == list(range(30))
        firsts = [batches.parse(bytes(partition.fetch(offset, limit=1).records))[0] for offset in range(30)]
        assert [batch.base_offset for batch in firsts] == list(range(30))


@pytest.mark.skidway_only
def test_damage_in_the_only_flushed_copy_is_reported_and_never_cut(own_node: Node):
    with Partition(own_node.address, "kept") as partition:
        for _ in range(3):
            partition.append(batches.build([b"." * 1000]))
    assert own_node.stop() == 0
    [segment] = own_node.segments("kept")
    damaged = segment.read_bytes()[:-500]
    segment.write_bytes(damaged)

    own_node.start()
    wait_until("the damage to be reported", lambda: "kept-0" in own_node.log().rpartition("--- ")[2])
    with Partition(own_node.address, "kept") as partition:
        assert partition.produce(batches.build([b"would reuse an offset"])).error_code != Error.NONE
    assert [path.read_bytes() for path in own_node.data_dir.rglob("kept-0*/*.log")] == [damaged]


@pytest.mark.skidway_only
def test_an_index_that_shrinks_under_a_running_node_does_not_end_it(own_node: Node):
    """A process that had mapped the file would die of SIGBUS."""
    values = [b"%06d" % number * 20_000 for number in range(30)]
    librdkafka.write(own_node.address, "kept", values, {"batch.num.messages": 1})
    own_node.stop()
    start_again(own_node)
    assert librdkafka.read_values(own_node.address, "kept") == values
    assert str(own_node.data_dir) not in Path(f"/proc/{own_node.process.pid}/maps").read_text()

    index = own_node.segments("kept")[0].with_suffix(".index")
    assert index.stat().st_size > 0
    index.write_bytes(b"")
    with Partition(own_node.address, "kept") as partition:
        partition.fetch(5)
        assert partition.append(batches.build([b"after"])) == len(values)
