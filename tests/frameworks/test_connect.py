"""Kafka Connect in distributed mode, and MirrorMaker 2 as docs/migration.md sets it up."""

import http.client
import json
import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness import librdkafka, partitions, programs
from harness.application import Application
from harness.cluster import Cluster
from harness.coordinators import Group
from harness.node import Node
from harness.ports import reserve_address
from harness.wire import Connection, Error

pytestmark = pytest.mark.soak

VALUES = [b"order %d" % number for number in range(200)]


def holds(cluster: Cluster, topic: str, count: int) -> bool:
    served = partitions.end_offsets(cluster.address, topic)
    return bool(served) and len(librdkafka.read(cluster.address, topic)) >= count


def post(address: str, path: str, body: object) -> int:
    with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        return connection.getresponse().status


def test_a_connect_worker_resumes_its_connector_after_a_kill(
    kafka_classpath: str, new_cluster: Callable[..., Cluster], tmp_path: Path, held: ExitStack
):
    cluster, rest = new_cluster().start(), reserve_address(held)
    converter = "org.apache.kafka.connect.converters.ByteArrayConverter"
    settings = {
        "bootstrap.servers": cluster.bootstrap,
        "group.id": "workers",
        "listeners": f"http://{rest}",
        "key.converter": converter,
        "value.converter": converter,
        "plugin.discovery": "service_load",
        "exactly.once.source.support": "enabled",
        "scheduled.rebalance.max.delay.ms": 0,
        **{f"{kind}.storage.topic": f"connect-{kind}" for kind in ("config", "offset", "status")},
    }
    file = tmp_path / "worker.properties"
    file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    copier = {
        "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
        "source.cluster.alias": "copy",
        "topics": "orders",
        "sync.topic.acls.enabled": "false",
        **{f"{end}.cluster.bootstrap.servers": cluster.bootstrap for end in ("source", "target")},
    }
    worker = held.enter_context(Application(tmp_path / "worker.log"))
    librdkafka.write(cluster.bootstrap, "orders", VALUES[:100])

    worker.restart(programs.KAFKA, "connect", file)
    worker.wait_until(
        "the REST API", lambda: post(rest, "/connectors", {"name": "copier", "config": copier}) in (201, 409)
    )
    worker.wait_until("the first copies", lambda: holds(cluster, "copy.orders", 100))
    worker.restart(programs.KAFKA, "connect", file)
    librdkafka.write(cluster.bootstrap, "orders", VALUES[100:])
    worker.wait_until("the other copies", lambda: holds(cluster, "copy.orders", 200))
    assert librdkafka.read_values(cluster.address, "copy.orders") == VALUES


def test_mirror_maker_copies_records_settings_and_offsets_from_kafka(
    kafka_classpath: str, new_cluster: Callable[..., Cluster], tmp_path: Path, held: ExitStack
):
    cluster = new_cluster().start()
    kafka = held.enter_context(Node(programs.KAFKA, tmp_path / "kafka", {"offsets.topic.num.partitions": 1})).start()
    partitions.create_topic(kafka.address, "orders", config={"retention.ms": 123_456_789})
    librdkafka.write(kafka.address, "orders", VALUES)
    # With its first records gone, the topic's offsets on Skidway differ from those on Kafka.
    with partitions.Partition(kafka.address, "orders") as partition:
        assert partition.delete_before(50).error_code == Error.NONE
    assert Group(kafka.address, "billing").commit("orders", 200) == Error.NONE

    [settings] = re.findall(r"```properties\n(.*?)```", (programs.ROOT / "docs/migration.md").read_text(), re.DOTALL)
    settings += "skidway.plugin.discovery = service_load\n"  # Scanning every jar would take most of the test's time.
    file = tmp_path / "mm2.properties"
    file.write_text(
        settings.replace("kafka.example:9092", kafka.address).replace("one.example:9092", cluster.bootstrap)
    )
    mirror = held.enter_context(Application(tmp_path / "mirror.log"))
    mirror.restart(programs.KAFKA, "mirror-maker", file, "--clusters", "skidway")

    mirror.wait_until("the records", lambda: holds(cluster, "orders", 150))
    assert librdkafka.read_values(cluster.address, "orders") == VALUES[50:]
    billing = Group(cluster.address, "billing")
    mirror.wait_until("the translated offset", lambda: billing.committed("orders").committed_offset == 150)
    with Connection(cluster.address) as connection:
        wanted = [{"resource_type": 2, "resource_name": "orders", "configuration_keys": ["retention.ms"]}]
        [found] = connection.call("DescribeConfigs", 4, resources=wanted).results[0].configs
    assert found.value == "123456789"
