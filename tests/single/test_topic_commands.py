"""The `topic` commands, checked with another client."""

from collections import Counter

import pytest

from harness import batches, librdkafka, partitions, programs
from harness.node import Node
from harness.partitions import Partition

pytestmark = pytest.mark.skidway_only

LINES = [f"key-{number}:value {number} " + "compressible " * 10 for number in range(120)]
TEXT = "".join(f"{line}\n" for line in LINES)


def test_create_list_describe_and_delete(node: Node, topic: str):
    node.cli("topic", "create", topic, "-p", 3, "-r", 1, "-c", "retention.ms=123456789")
    assert partitions.end_offsets(node.address, topic) == [0, 0, 0]
    assert "exists" in node.cli("topic", "create", topic, status=1).stderr
    assert topic in node.cli("topic", "list").stdout
    assert "123456789" in str(node.cli_json("topic", "describe", topic))
    node.cli("topic", "delete", topic)
    assert topic not in node.cli("topic", "list").stdout
    assert topic in node.cli("topic", "describe", topic, status=1).stderr


def test_misuse_exits_with_2(node: Node):
    misuse = node.cli("topic", "create", status=2)
    assert (misuse.stdout, bool(misuse.stderr)) == ("", True)
    assert programs.run(node.program, "--version").stdout.startswith("skidway ")


@pytest.mark.parametrize("codec", batches.CODECS)
def test_every_codec_in_both_directions(node: Node, partition: Partition, codec: str):
    node.cli("topic", "produce", partition.topic, "-z", codec, stdin=TEXT)
    assert {batch.codec for batch in partition.batches()} == {codec}
    assert librdkafka.read_values(node.address, partition.topic) == [line.encode() for line in LINES]
    librdkafka.write(node.address, partition.topic, map(str.encode, LINES), {"compression.type": codec})
    assert node.cli("topic", "consume", partition.topic, "--exit").stdout == TEXT * 2


def test_keys_go_where_javas_partitioner_puts_them(node: Node, topic: str):
    partitions.create_topic(node.address, topic, 7)
    node.cli("topic", "produce", topic, "-K", ":", stdin=TEXT)
    ours = {each.key(): each.partition() for each in librdkafka.read(node.address, topic)}
    javas = librdkafka.write(node.address, topic, [{"key": key} for key in ours], {"partitioner": "murmur2"})
    assert (len(ours), ours) == (len(LINES), {each.key(): each.partition() for each in javas})


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        ([], [40, 40, 40]),
        (["-k", "same", "--partitioner", "round-robin"], [40, 40, 40]),
        (["--partition", "2"], [0, 0, 120]),
    ],
    ids=["no key", "round-robin", "explicit"],
)
def test_partitioners(node: Node, topic: str, flags: list[str], counts: list[int]):
    partitions.create_topic(node.address, topic, 3)
    node.cli("topic", "produce", topic, *flags, stdin=TEXT)
    assert partitions.end_offsets(node.address, topic) == counts


def test_the_random_partitioner_ignores_the_key(node: Node, topic: str):
    partitions.create_topic(node.address, topic, 3)
    node.cli("topic", "produce", topic, "-k", "same", "--partitioner", "random", stdin=TEXT)
    counts = Counter(each.partition() for each in librdkafka.read(node.address, topic))
    assert (counts.keys(), counts.total()) == ({0, 1, 2}, len(LINES))
