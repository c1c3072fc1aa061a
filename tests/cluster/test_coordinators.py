"""Group and transaction coordinators while nodes fail."""

from collections.abc import Callable
from itertools import count
from typing import Any

import pytest

from harness import batches, librdkafka, partitions
from harness.cluster import Cluster
from harness.coordinators import GROUP, TRANSACTION, Group, Transactions, ask, find
from harness.node import Node
from harness.partitions import Partition
from harness.waiting import wait_for_value, wait_until
from harness.wire import Connection, Error

pytestmark = pytest.mark.skidway_only

NewCluster = Callable[..., Cluster]


def coordinator(cluster: Cluster, key: str, kind: int) -> Node:
    return cluster[find(cluster.address, key, kind).node_id]


def state(cluster: Cluster, writer: Transactions) -> str:
    def describe(connection: Connection) -> Any:
        return connection.call("DescribeTransactions", 0, transactional_ids=[writer.name]).transaction_states[0]

    return ask(cluster.address, writer.name, TRANSACTION, describe).transaction_state


def half_marked(cluster: Cluster) -> Transactions:
    """A commit whose marker has reached the topic "up" and cannot reach "down", whose only replica, node 4, is dead."""
    partitions.create_topic(cluster.address, "up")
    writer = Transactions(cluster.address, "writer")
    writer.init()
    cluster.add(4).start()
    cluster.wait_brokers(cluster[1], {1, 2, 3, 4})
    partitions.create_topic(cluster.address, "down", placement=[[4]])
    for topic in ("up", "down"):
        with Partition(cluster.leader(topic).address, topic) as partition:
            writer.write(partition, b"all or nothing")
    cluster[4].kill()
    assert writer.end(commit=True) == Error.NONE
    assert librdkafka.read_values(cluster.address, "up") == [b"all or nothing"]
    assert state(cluster, writer) == "PrepareCommit"
    return writer


def test_a_new_coordinator_finishes_a_half_marked_commit(new_cluster: NewCluster):
    """C2 and P10: the coordinator dies after PrepareCommit, while one marker keeps failing."""
    cluster = new_cluster().start()
    writer = half_marked(cluster)
    coordinator(cluster, writer.name, TRANSACTION).kill()
    assert state(cluster, writer) == "PrepareCommit"
    cluster[4].start()
    wait_for_value("the state", lambda: state(cluster, writer), "CompleteCommit")
    assert librdkafka.read_values(cluster[4].address, "down") == [b"all or nothing"]


def test_no_new_epoch_is_granted_until_the_last_marker_is_written_or_its_topic_deleted(new_cluster: NewCluster):
    """P12 and P10: a new epoch that wrote before the old marker would be ended by it."""
    cluster = new_cluster().start()
    writer = half_marked(cluster)
    with Connection(coordinator(cluster, writer.name, TRANSACTION).address) as connection:
        refused = connection.call("InitProducerId", 4, transactional_id=writer.name, transaction_timeout_ms=60_000)
    assert refused.error_code == Error.CONCURRENT_TRANSACTIONS
    partitions.delete_topic(cluster.address, "down")
    assert writer.init().producer_epoch == 1


def test_offsets_never_go_backwards_and_members_stay_through_failovers(new_cluster: NewCluster):
    """C1: the coordinator dies just after a commit, before its followers have heard that it is committed."""
    cluster = new_cluster(settings={"group.initial.rebalance.delay.ms": 0}).start()
    partitions.create_topic(cluster.address, "in")
    group = Group(cluster.address, "readers")
    joined = group.join(session_ms=600_000)
    assert group.sync(joined).error_code == Error.NONE
    member = {"member_id": joined.member_id, "generation_id_or_member_epoch": joined.generation_id}
    for offset in range(4):
        cluster.start().wait_in_sync()
        doomed = coordinator(cluster, group.name, GROUP)
        assert group.commit("in", offset, **member) == Error.NONE
        doomed.kill()
        group.address = cluster.address
        assert group.committed("in").committed_offset == offset


def test_a_coordinator_that_is_cut_off_acknowledges_nothing_and_forgets_it(new_cluster: NewCluster):
    """P13: a change that only the old coordinator holds must not be acknowledged, or served when it leads again."""
    cluster = new_cluster()
    cluster.route_through_proxies()
    cluster.start()
    partitions.create_topic(cluster.address, "in")
    group = Group(cluster.address, "readers")
    assert group.commit("in", 1) == Error.NONE
    cluster.wait_in_sync()
    cut_off = coordinator(cluster, group.name, GROUP)
    cluster.isolate(cut_off)
    topics = [{"name": "in", "partitions": [{"partition_index": 0, "committed_offset": 2}]}]
    with Connection(cut_off.address) as connection:
        refused = connection.call("OffsetCommit", 8, group_id=group.name, topics=topics).topics[0].partitions[0]
    assert refused.error_code in (Error.NOT_COORDINATOR, Error.COORDINATOR_NOT_AVAILABLE)

    other = cluster.others(cut_off)[0]
    wait_until("a new coordinator", lambda: find(other.address, group.name).node_id != cut_off.id)
    cluster.network.heal()
    cluster.wait_in_sync()
    other.cli("cluster", "elect")
    wait_for_value("the coordinator", lambda: find(other.address, group.name).node_id, cut_off.id)
    assert group.committed("in").committed_offset == 1


def test_coordinators_load_compacted_logs(new_node: Callable[..., Node]):
    """C3: loading must cross the gaps that compaction leaves, and end with the same state."""
    node = new_node({"offsets.topic.num.partitions": 1, "log.cleaner.backoff.ms": 100, "log.roll.ms": 100}).start()
    partitions.create_topic(node.address, "in")
    kept, busy = Group(node.address, "kept"), Group(node.address, "busy")
    writer = Transactions(node.address, "writer")
    writer.init()
    for offset, commit in [(7, True), (8, False)]:
        assert [writer.commit_offset(kept, "in", offset), writer.end(commit)] == [Error.NONE] * 2
    offsets = count()

    def has_gaps() -> bool:
        assert busy.commit("in", next(offsets)) == Error.NONE
        with Partition(node.address, "__consumer_offsets") as log:
            stored = batches.parse(bytes(log.fetch(0).records))
        return len(stored) + 10 < stored[-1].last_offset

    wait_until("compaction", has_gaps)
    node.kill()
    node.start()
    found = [group.committed("in", require_stable=True).committed_offset for group in (kept, busy)]
    assert found == [7, next(offsets) - 1]
    assert writer.init().producer_epoch == 1
