"""How long the HTTP API takes to answer each of its lists on a cluster with 2,000 topics."""

import time

from bench.scenario import Figure, Figures, Scenario, Size, repeated
from harness import api, librdkafka, partitions
from harness.cluster import Cluster
from harness.coordinators import Group
from harness.wire import Connection

TOPICS, PARTITIONS, GROUPS = 2000, 3, 200
LISTS = ["cluster", "topics", "groups", "transactions", "jobs", "lineage"]


def populate(cluster: Cluster) -> None:
    """Every topic holds a record, and every group is behind on ten of them."""
    names = [f"topic-{number:04}" for number in range(TOPICS)]
    with Connection(cluster.address) as connection:
        for name in names:
            partitions.request_topic(connection, name, PARTITIONS)
    cluster.wait_in_sync(600)
    producer = librdkafka.new_producer(cluster.bootstrap)
    for name in names:
        producer.produce(name, b"record", partition=0)
    if producer.flush(600):
        raise RuntimeError("the records were not stored")
    for number, name in enumerate(names):
        Group(cluster.address, f"group-{number % GROUPS}").commit(name, 0)


def seconds_to_get(cluster: Cluster, path: str) -> float:
    started = time.perf_counter()
    with api.request(cluster[1], "GET", path) as response:
        if response.status != 200 or not response.read():
            raise RuntimeError(f"{path} gave {response.status}")
    return time.perf_counter() - started


def measure(cluster: Cluster, _: Size) -> Figures:
    if not api.get(cluster[1], "/cluster")["topics"]:
        populate(cluster)
    if sum(group["lag"] for group in api.get(cluster[1], "/groups")["groups"]) != TOPICS:
        raise RuntimeError("the list of groups is wrong")
    paths = [*(f"/api/v1/{name}" for name in LISTS), "/metrics/cluster"]
    return {Figure(f"GET {path}", "ms"): 1000 * seconds_to_get(cluster, path) for path in paths}


SCENARIOS = [Scenario("lists", "the API's lists with 2,000 topics", repeated(measure), 3, warm_up=0, skidway_only=True)]
