"""A producer, a transactional copier and a job on three nodes, through rounds of faults and a rolling restart."""

import random
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import partitions
from harness.cluster import Cluster
from harness.librdkafka import QUICK_RETRIES
from harness.node import Node
from harness.waiting import wait_until
from harness.workload import PARTITIONS, Workload

pytestmark = [pytest.mark.skidway_only, pytest.mark.scales]

# A request to a silent node is given up and sent again elsewhere, so the first copy may still arrive, late.
IMPATIENT_PRODUCER = QUICK_RETRIES | {
    "socket.timeout.ms": 1500,
    "request.timeout.ms": 1000,
    "topic.metadata.refresh.interval.ms": 500,
    "metadata.max.age.ms": 900_000,
    "message.timeout.ms": 0,
}

# Each takes one node out, after which the other two must take over.
OUTAGES: dict[str, Callable[[Cluster, Node], object]] = {
    "SIGKILL": lambda _, node: node.kill(),
    "SIGSTOP": lambda _, node: node.pause(),
    "cut from its peers": lambda cluster, node: cluster.isolate(node),
    "cut from everyone": lambda cluster, node: cluster.isolate(node, from_clients=True),
}
# No progress is owed while one of these lasts.
UPSETS: dict[str, Callable[[Cluster, Node], object]] = {
    "unable to dial one peer": lambda cluster, node: cluster.cut(node, cluster.others(node)[0]),
    "the only one not killed": lambda cluster, node: kill_together(cluster.others(node)),
    "killed with all others": lambda cluster, _: kill_together(list(cluster)),
}
FAULTS = OUTAGES | UPSETS


@pytest.fixture
def copier(build_go: Callable[[str], Path]) -> Path:
    return build_go("copier")


def kill_together(nodes: list[Node]) -> None:
    for node in nodes:
        node.process.kill()
    for node in nodes:
        node.process.wait()


def leads_nothing(cluster: Cluster, victim: Node) -> bool:
    leaders = {each.leader_id for each in partitions.describe(cluster.others(victim)[0].address, "events")}
    return leaders <= cluster.nodes.keys() - {victim.id}


def heal(cluster: Cluster, chance: random.Random) -> None:
    cluster.network.heal(reset=chance.random() < 0.5)
    for node in cluster:
        if node.running:
            node.resume()
    cluster.start()


def test_faults_lose_repeat_and_reorder_nothing(
    copier: Path, new_cluster: Callable[..., Cluster], chance: random.Random, full_size: bool
):
    cluster = new_cluster(settings={"leader.imbalance.check.interval.seconds": 3})
    cluster.route_through_proxies()
    cluster.start()
    schedule = chance.sample(list(FAULTS), len(FAULTS))
    schedule += chance.choices(list(FAULTS), k=100 - len(schedule)) if full_size else []

    with Workload(cluster, copier, IMPATIENT_PRODUCER) as workload:
        for number, fault in enumerate(schedule, 1):
            # Some faults strike a cluster that is still recovering, and some end before it has reacted.
            settled = not full_size or chance.random() < 0.7
            if settled:
                cluster.wait_in_sync()
                workload.wait_for_progress()
            victim = cluster.controller() if chance.random() < 0.4 else chance.choice(list(cluster))
            print(f"{time.strftime('%X')} round {number}: {victim} is {fault}")
            FAULTS[fault](cluster, victim)
            if settled and fault in OUTAGES:
                wait_until("failover", lambda victim=victim: leads_nothing(cluster, victim))
                workload.wait_for_acknowledgements()
            else:
                time.sleep(chance.uniform(0, 2))
            heal(cluster, chance)
        cluster.wait_in_sync()
        workload.wait_for_progress()
        assert workload.finish() == []

    past = workload.history
    outcomes = Counter(each.outcome.value for each in past.transactions)
    print(f"{len(past.acknowledged)} events acknowledged, {len(past.failed)} failed; transactions: {dict(outcomes)}")
    for index in range(PARTITIONS):
        wait_until("equal replicas", lambda at=index: len({node.stored_bytes("events", at) for node in cluster}) == 1)


def test_a_rolling_restart_fails_no_send(copier: Path, new_cluster: Callable[..., Cluster], full_size: bool):
    cluster = new_cluster().start()
    with Workload(cluster, copier) as workload:
        for node in list(cluster) * (5 if full_size else 1):
            workload.wait_for_progress()
            assert node.stop() == 0
            cluster.start()
            node.cli("cluster", "health", "--wait", "120s")
        workload.wait_for_progress()
        assert workload.finish() == []
    assert workload.history.failed == {}
