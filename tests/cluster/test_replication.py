"""Three nodes: placement, failover, the ISR, and what `acks` and `min.insync.replicas` promise."""

from collections import Counter
from collections.abc import Callable

import pytest

from harness import batches, librdkafka, partitions
from harness.cluster import Cluster
from harness.coordinators import GROUP, TRANSACTION, Group, Transactions, find
from harness.partitions import Partition
from harness.waiting import wait_for_value, wait_until
from harness.wire import Error

pytestmark = pytest.mark.skidway_only

NewCluster = Callable[..., Cluster]


def write(cluster: Cluster, topic: str, *values: bytes) -> None:
    librdkafka.write(cluster.bootstrap, topic, values, librdkafka.QUICK_RETRIES)


def test_any_node_creates_topics_with_three_evenly_spread_replicas(new_cluster: NewCluster):
    cluster = new_cluster().start()
    assert cluster.voters() == [1, 2, 3]
    assert len({partitions.metadata(node.address).cluster_id for node in cluster}) == 1
    for node in cluster:
        partitions.create_topic(node.address, f"through-{node.id}", 6)
        placed = [each.replica_nodes for each in partitions.describe(node.address, f"through-{node.id}")]
        assert [sorted(replicas) for replicas in placed] == [[1, 2, 3]] * 6
        assert Counter(replicas[0] for replicas in placed) == {1: 2, 2: 2, 3: 2}


def test_a_follower_refuses_to_act_as_leader(new_cluster: NewCluster):
    cluster = new_cluster().start()
    partitions.create_topic(cluster.address, "led", placement=[[1, 2, 3]])
    follower = cluster.others(cluster.leader("led"))[0]
    partitions.wait_served(follower.address, "led")
    with Partition(follower.address, "led") as partition:
        reply = partition.produce(batches.build([b"misdirected"]))
    assert (reply.error_code, reply.base_offset) == (Error.NOT_LEADER_OR_FOLLOWER, -1)


@pytest.mark.parametrize("config", [{}, {"flush.messages": 1}], ids=["default", "fsynced"])
def test_each_replica_in_turn_leads_with_everything_acknowledged(new_cluster: NewCluster, config: dict):
    cluster = new_cluster().start()
    partitions.create_topic(cluster.address, "kept", config=config)
    for number in range(3):
        write(cluster, "kept", b"%d" % number)
        cluster.wait_in_sync()
        cluster.leader("kept").kill()
        assert librdkafka.read_values(cluster.address, "kept") == [b"%d" % each for each in range(number + 1)]
        cluster.start()


def test_below_min_insync_replicas_only_acks_1_is_taken_and_stays_unread(new_cluster: NewCluster):
    cluster = new_cluster().start()
    partitions.create_topic(cluster.address, "strict", placement=[[1, 2, 3]], config={"min.insync.replicas": 3})
    write(cluster, "strict", b"replicated")
    leader = cluster.leader("strict")
    staying, leaving = cluster.others(leader)
    leaving.kill()
    cluster.wait_isr("strict", {leader.id, staying.id}, leader)

    with Partition(cluster.leader("strict").address, "strict") as partition:
        refused = partition.produce(batches.build([b"refused"]))
        assert (refused.error_code, refused.base_offset) == (Error.NOT_ENOUGH_REPLICAS, -1)
        assert partition.append(batches.build([b"at the leader's risk"]), acks=1) == 1
        assert partition.fetch(1, max_wait_ms=500).records == b""
    cluster.start().wait_in_sync()
    write(cluster, "strict", b"replicated again")
    wanted = [b"replicated", b"at the leader's risk", b"replicated again"]
    assert librdkafka.read_values(cluster.address, "strict") == wanted


def test_a_leader_that_is_cut_off_acknowledges_nothing_and_drops_its_tail(new_cluster: NewCluster):
    cluster = new_cluster()
    cluster.route_through_proxies()
    partitions.create_topic(cluster.start().address, "forked")
    write(cluster, "forked", b"shared")
    cluster.wait_in_sync()
    zombie = cluster.leader("forked")
    others = cluster.others(zombie)

    with Partition(zombie.address, "forked") as partition:
        cluster.isolate(zombie)
        partition.send_produce(batches.build([b"only the zombie has this"]))
        cluster.wait_isr("forked", {node.id for node in others}, others[0])
        librdkafka.write(others[0].address, "forked", [b"the new leader's"])
        cluster.network.heal(reset=True)
        assert partition.receive_produce().error_code != Error.NONE

    cluster.wait_in_sync()
    wait_for_value("the zombie's copy", lambda: zombie.stored_values("forked"), [b"shared", b"the new leader's"])


def test_a_replica_that_lacks_records_leads_only_if_unclean_election_is_on(new_cluster: NewCluster):
    cluster = new_cluster()
    cluster.add(4)
    cluster.start()
    for topic, unclean in [("safe", "false"), ("available", "true")]:
        config = {"min.insync.replicas": 1, "unclean.leader.election.enable": unclean}
        partitions.create_topic(cluster.address, topic, placement=[[4, 3]], config=config)
        write(cluster, topic, b"on both")
    assert cluster[3].stop() == 0
    for topic in ("safe", "available"):
        cluster.wait_isr(topic, {4})
        write(cluster, topic, b"on node 4 alone")
    cluster[4].kill()
    cluster[3].start()

    assert cluster.leader("available") is cluster[3]
    assert librdkafka.read_values(cluster.address, "available") == [b"on both"]
    assert partitions.describe(cluster.address, "safe")[0].leader_id == -1
    unhealthy = cluster[1].cli("cluster", "health", status=1)
    assert "safe" in unhealthy.stdout + unhealthy.stderr
    cluster.start()
    assert librdkafka.read_values(cluster.address, "safe") == [b"on both", b"on node 4 alone"]


def test_sigterm_hands_over_leadership_and_the_preferred_leader_gets_it_back(new_cluster: NewCluster):
    # With a session this long, only a handover can move the leader before the test's deadline.
    settings = {"broker.session.timeout.ms": 600_000, "leader.imbalance.check.interval.seconds": 1}
    cluster = new_cluster(settings=settings).start()
    partitions.create_topic(cluster.address, "handed", placement=[[2, 3, 1]])
    assert cluster[2].stop() == 0
    write(cluster, "handed", b"while node 2 is away")
    cluster.start()
    wait_until("the preferred leader", lambda: cluster.leader("handed") is cluster[2])
    assert librdkafka.read_values(cluster.address, "handed") == [b"while node 2 is away"]


def test_elect_moves_leadership_to_the_preferred_replica(new_cluster: NewCluster):
    cluster = new_cluster(settings={"auto.leader.rebalance.enable": "false"}).start()
    partitions.create_topic(cluster.address, "elected", placement=[[2, 3, 1]])
    cluster[2].stop()
    cluster.start().wait_in_sync()
    assert cluster.leader("elected") is not cluster[2]
    cluster[1].cli("cluster", "elect")
    wait_until("the preferred leader", lambda: cluster.leader("elected") is cluster[2])


def test_offsets_and_open_transactions_move_with_their_coordinators(new_cluster: NewCluster):
    cluster = new_cluster().start()
    partitions.create_topic(cluster.address, "moved")
    group, writer = Group(cluster.address, "readers"), Transactions(cluster.address, "writer")
    assert group.commit("moved", 7, "note", leader_epoch=0) == Error.NONE
    writer.init()
    with Partition(cluster.leader("moved").address, "moved") as partition:
        writer.write(partition, b"outlives its coordinator")

    for key, kind in [(group.name, GROUP), (writer.name, TRANSACTION)]:
        cluster.start().wait_in_sync()
        cluster[find(cluster.address, key, kind).node_id].kill()
        group.address = writer.address = cluster.address
        found = group.committed("moved")
        assert (found.committed_offset, found.metadata, found.committed_leader_epoch) == (7, "note", 0)
    assert [writer.end(commit=True), writer.end(commit=True)] == [Error.NONE] * 2
    assert librdkafka.read_values(cluster.address, "moved") == [b"outlives its coordinator"]


def test_a_topic_recreated_while_a_node_was_down_keeps_nothing_old(new_cluster: NewCluster):
    cluster = new_cluster().start()
    partitions.create_topic(cluster.address, "reborn")
    write(cluster, "reborn", b"old", b"older")
    cluster.wait_in_sync()
    cluster[3].kill()
    partitions.delete_topic(cluster.address, "reborn")
    partitions.create_topic(cluster.address, "reborn", placement=[[1, 2, 3]])
    write(cluster, "reborn", b"new")
    cluster.start().wait_in_sync()
    wait_for_value("node 3's copy", lambda: cluster[3].stored_values("reborn"), [b"new"])


def test_replicas_span_racks_and_a_consumer_reads_from_its_own(new_cluster: NewCluster):
    cluster = new_cluster()
    cluster.add(4)
    racks = {1: "east", 2: "east", 3: "west", 4: "west"}
    for node in cluster:
        node.settings["broker.rack"] = racks[node.id]
    partitions.create_topic(cluster.start().address, "spread", 8, replicas=2)
    assert {each.node_id: each.rack for each in partitions.metadata(cluster.address).brokers} == racks
    placed = [each.replica_nodes for each in partitions.describe(cluster.address, "spread")]
    assert [sorted(racks[replica] for replica in replicas) for replicas in placed] == [["east", "west"]] * 8
    assert Counter(replica for replicas in placed for replica in replicas) == dict.fromkeys(racks, 4)

    partitions.create_topic(cluster.address, "near", placement=[[1, 3]])
    write(cluster, "near", b"from a follower")
    cluster.wait_in_sync()
    leader = cluster.leader("near")
    follower = cluster[3 if leader.id == 1 else 1]
    rack = racks[follower.id]
    with Partition(leader.address, "near") as far, Partition(follower.address, "near") as near:
        wait_for_value("a redirection", lambda: far.fetch(0, rack_id=rack).preferred_read_replica, follower.id)
        [batch] = batches.parse(bytes(near.fetch(0, rack_id=rack, max_wait_ms=60_000).records))
    assert [record.value for record in batch.records()] == [b"from a follower"]
    assert librdkafka.read_values(cluster.address, "near", {"client.rack": rack}) == [b"from a follower"]
