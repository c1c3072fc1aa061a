"""Growing, moving and shrinking a cluster as docs/operations.md describes. The commands are given only `-b`."""

import os
import re
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import librdkafka, partitions, programs
from harness.cluster import Cluster
from harness.coordinators import Group
from harness.node import Node
from harness.ports import reserve_address, split_address
from harness.waiting import wait_for_value, wait_until
from harness.wire import Connection, Error

pytestmark = pytest.mark.skidway_only

NewCluster = Callable[..., Cluster]
VALUES = [b'{"amount":%d}' % number for number in range(100)]
COPYING = """
CREATE TABLE source (amount INT) WITH ('connector' = 'kafka', 'topic' = 'amounts', 'format' = 'json');
CREATE TABLE sink (amount INT) WITH ('connector' = 'kafka', 'topic' = 'copied', 'format' = 'json');
INSERT INTO sink SELECT amount FROM source;
"""


def submit_copying(node: Node, folder: Path) -> None:
    (folder / "copying.sql").write_text(COPYING)
    node.cli("job", "submit", folder / "copying.sql")


def wait_copied(cluster: Cluster, values: list[bytes]) -> None:
    wait_for_value("the job's output", lambda: librdkafka.read_values(cluster.address, "copied"), values)


def replica_sets(cluster: Cluster, wanted: Callable[[str], bool] = lambda _: True) -> set[frozenset[int]]:
    topics = partitions.metadata(cluster.address).topics
    return {frozenset(each.replica_nodes) for topic in topics if wanted(topic.name) for each in topic.partitions}


def test_three_machines(new_cluster: NewCluster, tmp_path: Path):
    cluster = new_cluster(voters=0)
    cluster.set_voters(*(cluster.add(number, f"127.0.0.{10 + number}").id for number in (1, 2, 3)))
    cluster.start()
    cluster[1].cli("cluster", "health", "--wait", "120s")
    info = cluster[2].cli("cluster", "info").stdout
    assert all(node.address in info for node in cluster)

    cluster[1].cli("topic", "create", "amounts")
    cluster[2].cli("topic", "produce", "amounts", stdin=b"\n".join(VALUES).decode())
    submit_copying(cluster[3], tmp_path)
    assert [node.cli_json("job", "describe", "copying")["state"] for node in cluster] == ["running"] * 3
    assert cluster[1].cli("topic", "consume", "copied", "-n", len(VALUES)).stdout.encode().split() == VALUES
    assert replica_sets(cluster) == {frozenset({1, 2, 3})}


def test_one_node_grows_to_three_with_its_data(new_cluster: NewCluster, tmp_path: Path):
    cluster = new_cluster(voters=0)
    first = cluster.add(1, "127.0.0.21")
    first.peers = {}
    librdkafka.write(first.start().address, "amounts", VALUES[:50])
    assert Group(first.address, "readers").commit("amounts", 7) == Error.NONE
    submit_copying(first, tmp_path)
    wait_copied(cluster, VALUES[:50])

    assert first.stop() == 0
    cluster.set_voters(1, cluster.add(2, "127.0.0.22").id, cluster.add(3, "127.0.0.23").id)
    first.start()
    cluster.start()
    wait_for_value("three voters", cluster.voters, [1, 2, 3])
    everywhere = {frozenset({1, 2, 3})}
    wait_for_value("internal topics", lambda: replica_sets(cluster, lambda name: name.startswith("_")), everywhere)
    cluster[2].cli("cluster", "reassign", "--all", "-r", 3, "--throttle", "50MB")
    wait_for_value("every topic", lambda: replica_sets(cluster), everywhere)
    cluster[3].cli("cluster", "health", "--wait", "120s")

    first.kill()
    librdkafka.write(cluster.address, "amounts", VALUES[50:])
    assert librdkafka.read_values(cluster.address, "amounts") == VALUES
    assert Group(cluster.address, "readers").committed("amounts").committed_offset == 7
    wait_copied(cluster, VALUES)


def test_a_broker_that_is_not_a_voter_holds_replicas_and_takes_admin_requests(new_cluster: NewCluster):
    cluster = new_cluster().start()
    plain = cluster.add(4)
    cluster.start()
    partitions.create_topic(plain.address, "amounts", placement=[[4]])
    librdkafka.write(cluster.address, "amounts", VALUES)
    assert (cluster.voters(), plain.stored_values("amounts")) == ([1, 2, 3], VALUES)

    cluster.controller().kill()
    plain.kill()
    partitions.create_topic(plain.start().address, "later", placement=[[4]])
    assert librdkafka.read_values(plain.address, "amounts") == VALUES


def reassignments(cluster: Cluster) -> list[tuple[str, list[int], list[int]]]:
    with Connection(cluster.address) as connection:
        topics = connection.call("ListPartitionReassignments", 0).topics
    return [(topic.name, each.adding_replicas, each.removing_replicas) for topic in topics for each in topic.partitions]


def test_a_throttle_holds_a_reassignment_back_until_it_is_raised(new_cluster: NewCluster):
    cluster = new_cluster().start()
    partitions.create_topic(cluster.address, "moved", placement=[[1, 2]])
    values = [b"%d" % number + b"." * 100_000 for number in range(300)]
    librdkafka.write(cluster.address, "moved", values)

    # At this rate the move would take most of an hour.
    cluster[1].cli("cluster", "reassign", "moved", "--replicas", "3,2", "--throttle", 10_000, "--no-wait")
    wait_until("the copy to begin", lambda: cluster[3].stored_bytes("moved"))
    for _ in range(20):
        values.append(b"written during the move")
        librdkafka.write(cluster.address, "moved", values[-1:])
    assert librdkafka.read_values(cluster.address, "moved") == values
    assert reassignments(cluster) == [("moved", [3], [1])]

    cluster[1].cli("cluster", "reassign", "--throttle", "1GB", "--wait")
    wait_for_value("the move to end", lambda: reassignments(cluster), [])
    wait_for_value("the replicas", lambda: partitions.describe(cluster.address, "moved")[0].replica_nodes, [3, 2])
    wait_until("node 1 to drop its copy", lambda: not cluster[1].segments("moved"))
    assert cluster[3].stored_values("moved") == values


@pytest.fixture
def four_nodes(new_cluster: NewCluster) -> Cluster:
    cluster = new_cluster()
    cluster.add(4)
    partitions.create_topic(cluster.start().address, "amounts", 4)
    librdkafka.write(cluster.address, "amounts", [{"value": each, "key": each} for each in VALUES])
    assert Group(cluster.address, "readers").commit("amounts", 7) == Error.NONE
    return cluster


def assert_nothing_lost(cluster: Cluster) -> None:
    assert sorted(librdkafka.read_values(cluster.address, "amounts")) == sorted(VALUES)
    assert Group(cluster.address, "readers").committed("amounts").committed_offset == 7


def test_decommission_moves_every_replica_off_a_broker(four_nodes: Cluster):
    assert any(4 in replicas for replicas in replica_sets(four_nodes))
    four_nodes[1].cli("cluster", "decommission", 4)
    wait_for_value("the replicas", lambda: replica_sets(four_nodes), {frozenset({1, 2, 3})})
    wait_until("node 4 to exit", lambda: not four_nodes[4].running)
    four_nodes[1].cli("cluster", "health", "--wait", "120s")
    assert_nothing_lost(four_nodes)


def test_a_dead_voter_is_replaced_by_a_node_with_another_id(four_nodes: Cluster):
    cluster = four_nodes
    cluster.wait_in_sync()
    cluster[3].kill()
    cluster.set_voters(1, 2, 4)
    assert cluster[4].stop() == 0
    cluster[4].start().cli("cluster", "decommission", 3)
    for node in (cluster[1], cluster[2]):
        node.cli("cluster", "health", "--wait", "120s")
        assert node.stop() == 0
        node.start()
    wait_for_value("the voters", cluster.voters, [1, 2, 4])
    wait_for_value("the replicas", lambda: replica_sets(cluster), {frozenset({1, 2, 4})})
    cluster[2].cli("cluster", "health", "--wait", "120s")

    cluster[1].kill()
    partitions.create_topic(cluster[4].address, "decided-by-2-and-4", replicas=2)
    assert_nothing_lost(cluster)


def free_port_block(held: ExitStack) -> int:
    """A port with 22 free ones above it."""

    def attempt() -> int | None:
        _, first = split_address(reserve_address(held))
        try:
            for port in range(first, first + 23):
                socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            return None
        return first

    return wait_until("a block of free ports", attempt)


def test_the_cluster_script_starts_three_nodes_and_stops_them(program: Path, tmp_path: Path, held: ExitStack):
    variables = {"SKIDWAY": str(program), "CLUSTER_PORT": str(free_port_block(held)), "TMPDIR": str(tmp_path)}
    command = [programs.ROOT / "scripts/cluster", "--set", "num.partitions=5"]
    script = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)
    try:
        addresses = re.findall(r"127\.0\.0\.1:\d+", script.stdout.readline())
        librdkafka.write(",".join(addresses), "amounts", VALUES)
        assert [len(each.replica_nodes) for each in partitions.describe(addresses[0], "amounts")] == [3] * 5
    finally:
        script.send_signal(signal.SIGTERM)
        script.communicate(timeout=120)
    assert (script.returncode, list(tmp_path.iterdir())) == (0, [])
    for address in addresses:
        with pytest.raises(ConnectionRefusedError):
            Connection(address)
