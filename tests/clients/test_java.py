"""Kafka's Java client, with its default settings. The scenarios are in java/JavaClient.java."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import batches, librdkafka, partitions, programs
from harness.node import Node
from harness.partitions import Partition

Scenario = Callable[[str], dict[str, list[str]]]


@pytest.fixture(scope="module", params=["kafka", "kafka-clients-3"], ids=["4.3", "3.9"])
def classpath(request: pytest.FixtureRequest, kafka_classpath: str, tmp_path_factory: pytest.TempPathFactory) -> str:
    jars, classes = programs.jars(request.param), tmp_path_factory.mktemp("classes")
    sources = [Path(__file__).parent / f"java/{name}.java" for name in ("JavaClient", "Plugins")]
    programs.run("javac", "-proc:none", "-cp", jars, "-d", classes, *sources)
    return f"{classes}:{jars}"


@pytest.fixture
def scenario(classpath: str, node: Node, topic: str) -> Scenario:
    def run(name: str) -> dict[str, list[str]]:
        done = programs.run("java", *programs.JAVA_LOGGING, "-cp", classpath, "JavaClient", node.address, topic, name)
        printed = defaultdict(list)
        for line in done.stdout.splitlines():
            label, value = line.split(": ")
            printed[label].append(value)
        return printed

    return run


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix} {number}" for number in range(count)]


def test_java_and_librdkafka_read_each_others_codecs(scenario: Scenario, partition: Partition):
    written = []
    for codec in batches.CODECS:
        written += numbered(f"librdkafka {codec}", 100)
        librdkafka.write(
            partition.address, partition.topic, map(str.encode, written[-100:]), {"compression.type": codec}
        )
    written += [value for codec in batches.CODECS for value in numbered(f"java {codec}", 100)]

    assert scenario("codecs")["read"] == written
    assert librdkafka.read_values(partition.address, partition.topic) == [value.encode() for value in written]
    assert {batch.codec for batch in partition.batches() if batch.base_offset >= 500} == set(batches.CODECS)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_resumes_where_it_left_off(scenario: Scenario, protocol: str):
    read = {member: sorted(values) for member, values in scenario(protocol).items()}
    assert read == {member: sorted(numbered(member, 200)) for member in ("first", "second")}


def test_committed_and_aborted_transactions(scenario: Scenario, partition: Partition):
    values = numbered("value", 30)
    committed = sorted(values[:10] + values[20:])
    librdkafka.write(partition.address, partition.topic, map(str.encode, values))
    partitions.create_topic(partition.address, f"{partition.topic}-copies", 2)

    printed = scenario("transactions")
    assert printed["offset"] == ["10", "10", "30"]
    assert (sorted(printed["read_committed"]), sorted(printed["read_uncommitted"])) == (committed, sorted(values))
    copies = librdkafka.read_values(partition.address, f"{partition.topic}-copies")
    assert sorted(value.decode() for value in copies) == committed


def test_a_custom_partitioner_and_interceptors(scenario: Scenario, node: Node, topic: str):
    partitions.create_topic(node.address, topic, 3)
    printed = scenario("plugins")
    assert printed["read"] == [f"{value} intercepted" for value in numbered("value", 5)]
    assert printed["acknowledged"] == printed["consumed"] == [f"2@{offset}" for offset in range(5)]
    assert "2@5" in printed["committed"]
