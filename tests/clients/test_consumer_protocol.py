"""The consumer protocol of KIP-848 with librdkafka, alone and in one group with classic members."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import pytest
from confluent_kafka import Consumer, ConsumerGroupType
from confluent_kafka.admin import AdminClient

from harness import partitions, programs
from harness.librdkafka import new_consumer, position, write
from harness.node import Node
from harness.waiting import wait_for_value

NEW = {"group.protocol": "consumer"}


class Members:
    """Polls the members of one group, and checks after each round that no partition has two owners."""

    def __init__(self, node: Node, group: str, held: ExitStack) -> None:
        self.node, self.group, self.held = node, group, held
        self.live: list[Consumer] = []
        self.read: list[tuple[int, int]] = []

    def add(self, settings: dict[str, Any], *topics: str) -> Consumer:
        member = self.held.enter_context(closing(new_consumer(self.node.address, {"group.id": self.group} | settings)))
        # With callbacks an assignment changes only inside a poll, so all members can be looked at in one instant.
        member.subscribe(list(topics or ["in"]), on_assign=lambda *_: None, on_revoke=lambda *_: None)
        self.live.append(member)
        return member

    def remove(self, member: Consumer) -> None:
        self.live.remove(member)
        member.close()

    def poll(self) -> list[set[tuple[str, int]]]:
        for member in self.live:
            for message in member.consume(1000, 0.02):
                assert message.error() is None, message.error()
                self.read.append(position(message))
        owned = [{(each.topic, each.partition) for each in member.assignment()} for member in self.live]
        assert sum(map(len, owned)) == len(set().union(*owned)), owned
        return owned

    def wait_shares(self, *shares: int) -> None:
        wait_for_value("the members' shares", lambda: sorted(map(len, self.poll())), sorted(shares))

    def describe(self) -> Any:
        admin = AdminClient({"bootstrap.servers": self.node.address})
        return admin.describe_consumer_groups([self.group], request_timeout=120)[self.group].result()


@pytest.fixture
def members(new_node: Callable[..., Node]) -> Iterator[Members]:
    quick = {"group.consumer.heartbeat.interval.ms": 200, "group.consumer.min.heartbeat.interval.ms": 200}
    node = new_node(quick).start()
    partitions.create_topic(node.address, "in", 6)
    with ExitStack() as held:
        yield Members(node, "readers", held)


def test_range_gives_a_member_the_same_partitions_of_each_topic(members: Members):
    partitions.create_topic(members.node.address, "other", 6)
    for _ in range(2):
        members.add(NEW | {"group.remote.assignor": "range"}, "in", "other")
    members.wait_shares(6, 6)
    assert sorted(sorted({index for _, index in owned}) for owned in members.poll()) == [[0, 1, 2], [3, 4, 5]]
    described = members.describe()
    assert (described.type, described.partition_assignor) == (ConsumerGroupType.CONSUMER, "range")


def test_a_pattern_follows_topics_as_they_come_and_go(members: Members):
    partitions.create_topic(members.node.address, "log-1", 1)
    members.add(NEW, "^log-.*")
    members.wait_shares(1)
    partitions.create_topic(members.node.address, "log-2", 2)
    members.wait_shares(3)
    assert members.poll() == [{("log-1", 0), ("log-2", 0), ("log-2", 1)}]


def test_a_static_member_that_restarts_gets_its_partitions_back(members: Members):
    restarting, _ = (members.add(NEW | {"group.instance.id": name}) for name in "ab")
    members.wait_shares(3, 3)
    before = members.poll()
    members.remove(restarting)
    members.add(NEW | {"group.instance.id": "a"})
    members.wait_shares(3, 3)
    assert members.poll() == before[::-1]


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_a_live_group_moves_to_the_new_protocol_and_back(members: Members, strategy: str):
    classic = {"partition.assignment.strategy": strategy, "heartbeat.interval.ms": 200}
    written: list[tuple[int, int]] = []

    def flows(kind: ConsumerGroupType, *shares: int) -> None:
        members.wait_shares(*shares)
        records = [{"value": b"x", "partition": at % 6} for at in range(60)]
        written.extend(map(position, write(members.node.address, "in", records)))
        wait_for_value("the records read", lambda: members.poll() and set(members.read), set(written))
        assert members.describe().type == kind

    old = [members.add(classic) for _ in range(2)]
    flows(ConsumerGroupType.CLASSIC, 3, 3)
    new = members.add(NEW)
    flows(ConsumerGroupType.CONSUMER, 2, 2, 2)
    for member in old:
        members.remove(member)
    flows(ConsumerGroupType.CONSUMER, 6)
    members.add(classic)
    flows(ConsumerGroupType.CONSUMER, 3, 3)
    members.remove(new)
    flows(ConsumerGroupType.CLASSIC, 6)


def test_kafkas_dump_tool_decodes_a_mixed_group(kafka_classpath: str, members: Members):
    members.add({"partition.assignment.strategy": "range", "heartbeat.interval.ms": 200, "session.timeout.ms": 54_321})
    members.wait_shares(6)
    members.add(NEW | {"group.instance.id": "the-instance"})
    members.wait_shares(3, 3)
    logs = members.node.partition_dir("in").parent.glob("__consumer_offsets-*/*.log")
    files = ",".join(str(path) for path in logs if path.stat().st_size)
    dumped = programs.run(programs.KAFKA, "dump-log", "--offsets-decoder", "--files", files).stdout
    assert not re.search("Exception|Error|Ignoring unknown", dumped), dumped
    assert set(re.findall(r'key: {"type":"(\d+)"', dumped)) >= {"3", "5", "6", "7", "8"}
    for field in ['"instanceId":"the-instance"', '"sessionTimeoutMs":54321', '"assignmentEpochs":[', '"metadataHash":']:
        assert field in dumped
