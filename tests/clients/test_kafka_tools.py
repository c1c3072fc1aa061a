"""Apache Kafka's own command-line tools, against three nodes."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import librdkafka, partitions, programs
from harness.cluster import Cluster
from harness.coordinators import Group, Transactions
from harness.partitions import EARLIEST, Partition
from harness.waiting import wait_for_value

Tool = Callable[..., str]


@pytest.fixture
def tool(kafka_classpath: str, cluster: Cluster) -> Tool:
    def run(name: str, *words: object, stdin: str = "") -> str:
        return programs.run(programs.KAFKA, name, "--bootstrap-server", cluster.address, *words, stdin=stdin).stdout

    return run


@pytest.fixture
def filled(cluster: Cluster, topic: str) -> str:
    """A topic with ten records, on nodes 1 and 2."""
    partitions.create_topic(cluster.address, topic, placement=[[1, 2]])
    librdkafka.write(cluster.address, topic, [b"%d" % number for number in range(10)])
    return topic


def test_topics_and_configs(tool: Tool, topic: str):
    tool("topics", "--create", "--topic", topic, "--partitions", 2, "--config", "retention.ms=12345678")
    tool("topics", "--alter", "--topic", topic, "--partitions", 4)
    tool("configs", "--alter", "--topic", topic, "--add-config", "cleanup.policy=[compact,delete]")
    described = tool("topics", "--describe", "--topic", topic)
    assert re.search(r"PartitionCount: 4\s+ReplicationFactor: 3", described), described
    assert "retention.ms=12345678" in described
    assert "cleanup.policy=compact,delete" in tool("configs", "--describe", "--topic", topic)


def test_console_producer_and_consumer_and_consumer_groups(tool: Tool, cluster: Cluster, topic: str):
    tool("console-producer", "--topic", topic, stdin="one\ntwo\nthree\n")
    reading = ["--topic", topic, "--group", topic, "--from-beginning", "--max-messages", 3]
    assert tool("console-consumer", *reading).split()[-3:] == ["one", "two", "three"]
    tool("consumer-groups", "--group", topic, "--topic", topic, "--reset-offsets", "--shift-by", -2, "--execute")
    assert re.search(rf"{topic} +{topic} +0 +1 +3 +2 ", tool("consumer-groups", "--group", topic, "--describe"))
    tool("consumer-groups", "--group", topic, "--delete")
    assert Group(cluster.address, topic).committed(topic).committed_offset == -1


def test_delete_records_get_offsets_and_log_dirs(tool: Tool, cluster: Cluster, filled: str, tmp_path: Path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"version": 1, "partitions": [{"topic": filled, "partition": 0, "offset": 4}]}))
    assert "low_watermark: 4" in tool("delete-records", "--offset-json-file", plan)
    assert tool("get-offsets", "--topic", filled, "--time", EARLIEST).split() == [f"{filled}:0:4"]
    brokers = json.loads(tool("log-dirs", "--describe", "--topic-list", filled).splitlines()[-1])["brokers"]
    sizes = {each["broker"]: [log["size"] for log in each["logDirs"][0]["partitions"]] for each in brokers}
    size = len(cluster[1].stored_bytes(filled))
    assert sizes == {1: [size], 2: [size], 3: []}


def test_reassign_partitions_and_leader_election(tool: Tool, cluster: Cluster, filled: str, tmp_path: Path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"version": 1, "partitions": [{"topic": filled, "partition": 0, "replicas": [3, 1]}]}))
    tool("reassign-partitions", "--reassignment-json-file", plan, "--execute", "--throttle", 50_000_000)
    wait_for_value("the move", lambda: partitions.describe(cluster.address, filled)[0].replica_nodes, [3, 1])
    assert "is completed" in tool("reassign-partitions", "--reassignment-json-file", plan, "--verify")
    tool("leader-election", "--election-type", "preferred", "--topic", filled, "--partition", 0)
    wait_for_value("the leader", lambda: cluster.leader(filled).id, 3)


def test_transactions(tool: Tool, cluster: Cluster, filled: str):
    writer = Transactions(cluster.address, filled)
    writer.init()
    with Partition(cluster.leader(filled).address, filled) as partition:
        writer.write(partition, b"open")
    assert re.search(rf"{filled}\s+\d\s+{writer.producer_id}\s+Ongoing", tool("transactions", "list"))
    assert f"{filled}-0" in tool("transactions", "describe", "--transactional-id", filled)
    producers = tool("transactions", "describe-producers", "--topic", filled, "--partition", 0)
    assert re.search(rf"^{writer.producer_id}\s.*\s10\s*$", producers, re.MULTILINE), producers


def test_metadata_quorum_and_features(tool: Tool, cluster: Cluster):
    status = tool("metadata-quorum", "describe", "--status")
    assert re.search(rf"ClusterId:\s+{partitions.metadata(cluster.address).cluster_id}\nLeaderId:\s+[123]", status)
    assert re.search(r"transaction.version.*FinalizedVersionLevel: 2", tool("features", "describe"))


def test_both_perf_tests(tool: Tool, topic: str):
    load = ["--topic", topic, "--num-records", 5000]
    assert "5000 records sent" in tool("producer-perf-test", *load, "--record-size", 100, "--throughput", -1)
    assert ", 5000, " in tool("consumer-perf-test", *load, "--timeout", 120_000)
