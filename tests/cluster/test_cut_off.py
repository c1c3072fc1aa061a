"""Clients whose only leader loses its peers, while they themselves can still reach it."""

import os
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness import librdkafka, partitions, programs
from harness.cluster import Cluster
from harness.waiting import wait_for_value, wait_until

pytestmark = pytest.mark.skidway_only


@pytest.fixture
def proxied(new_cluster: Callable[..., Cluster]) -> Cluster:
    """Node 3 leads both topics. Clients are given no other address."""
    cluster = new_cluster()
    cluster.route_through_proxies()
    cluster.start()
    for topic in ("written", "read"):
        partitions.create_topic(cluster.address, topic, placement=[[3, 1, 2]])
    librdkafka.write(cluster.address, "read", [b"before"])
    cluster.wait_in_sync()
    return cluster


def replace_node_3(cluster: Cluster, both_ways: bool = True) -> None:
    for other in cluster.others(cluster[3]):
        cluster.cut(cluster[3], other)
        if both_ways:
            cluster.cut(other, cluster[3])
    wait_until("another leader", lambda: cluster.leader("read") is not cluster[3])
    librdkafka.write(cluster.address, "read", [b"after"], librdkafka.QUICK_RETRIES)


@pytest.mark.parametrize("both_ways", [True, False], ids=["both ways", "outwards"])
def test_librdkafka_finds_the_new_leader(proxied: Cluster, both_ways: bool):
    producer = librdkafka.new_producer(proxied[3].address, {"enable.idempotence": True})
    with closing(librdkafka.new_consumer(proxied[3].address, {"enable.auto.commit": False})) as consumer:
        consumer.subscribe(["read"])
        assert [each.value() for each in librdkafka.take(consumer, 1)] == [b"before"]
        librdkafka.deliver(producer, "written", [b"before"])

        replace_node_3(proxied, both_ways)
        librdkafka.deliver(producer, "written", [b"after"])
        assert [each.value() for each in librdkafka.take(consumer, 1)] == [b"after"]
        assert librdkafka.read_values(proxied.address, "written") == [b"before", b"after"]
        proxied.network.heal()


@pytest.mark.usefixtures("kafka_classpath")
def test_the_java_client_finds_the_new_leader(proxied: Cluster, held: ExitStack, tmp_path: Path):
    def start(tool: str, *words: str) -> subprocess.Popen:
        command = [programs.KAFKA, tool, "--bootstrap-server", proxied[3].address, *words]
        output = held.enter_context((tmp_path / tool).open("w"))
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, env=os.environ | programs.QUICK_JVM)
        held.enter_context(process)
        held.callback(process.kill)
        return process

    # The tool, unlike the client, gives up after three retries.
    producer = start("console-producer", "--topic", "written", "--message-send-max-retries", "1000000")
    start("console-consumer", "--topic", "read", "--partition", "0", "--offset", "earliest")

    def exchange(*values: bytes) -> None:
        os.write(producer.stdin.fileno(), values[-1] + b"\n")
        wait_for_value("what was written", lambda: proxied[1].stored_values("written"), list(values))
        wait_for_value("what was read", lambda: (tmp_path / "console-consumer").read_bytes().split(), list(values))

    exchange(b"before")
    replace_node_3(proxied)
    exchange(b"before", b"after")


def test_the_last_node_still_serves_what_it_has(proxied: Cluster):
    for node in proxied.others(proxied[3]):
        node.kill()
    wait_until("the node to notice", lambda: "no controller answers" in proxied[3].log())
    assert librdkafka.read_values(proxied[3].address, "read") == [b"before"]
