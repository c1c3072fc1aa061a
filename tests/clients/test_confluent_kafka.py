"""confluent-kafka (librdkafka), with its default settings."""

from contextlib import ExitStack, closing

import pytest
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from harness import batches, partitions
from harness.librdkafka import deliver, new_consumer, new_producer, position, read, read_values, take, write
from harness.node import Node
from harness.partitions import Partition
from harness.waiting import wait_until

VALUES = [b"value %d " % number + b"compressible " * 10 for number in range(600)]


@pytest.mark.parametrize("codec", batches.CODECS)
def test_every_codec(partition: Partition, codec: str):
    now = batches.now_ms()
    sent = [
        {"key": b"%d" % at if at % 3 else None, "value": value if at % 7 else None, "timestamp": now - at}
        | {"headers": [("name", b"text"), ("null", None)]}
        for at, value in enumerate(VALUES)
    ]
    deliver(new_producer(partition.address, {"compression.type": codec}), partition.topic, sent)
    assert [
        {"key": each.key(), "value": each.value(), "timestamp": each.timestamp()[1], "headers": each.headers()}
        for each in read(partition.address, partition.topic)
    ] == sent
    assert max(partition.batches(), key=lambda batch: batch.last_offset - batch.base_offset).codec == codec


@pytest.mark.parametrize(
    "protocol",
    [{}, {"partition.assignment.strategy": "cooperative-sticky"}, {"group.protocol": "consumer"}],
    ids=["default", "cooperative", "consumer"],
)
def test_a_group_shares_partitions_and_hands_them_over(node: Node, topic: str, held: ExitStack, protocol: dict):
    partitions.create_topic(node.address, topic, 4)
    settings = {"group.id": topic} | protocol
    leaving, staying = (held.enter_context(closing(new_consumer(node.address, settings))) for _ in range(2))
    for member in (leaving, staying):
        member.subscribe([topic])

    def shared() -> bool:
        assert [leaving.poll(0.05), staying.poll(0.05)] == [None, None]
        return len(leaving.assignment()) == len(staying.assignment()) == 2

    wait_until("each member to own two partitions", shared)
    records = [{"value": value, "partition": at % 4} for at, value in enumerate(VALUES)]
    first = write(node.address, topic, records[:400])
    assert sorted(map(position, take(leaving, 200) + take(staying, 200))) == sorted(map(position, first))

    staying.commit(asynchronous=False)
    leaving.close()
    wait_until("one member to own all", lambda: staying.poll(0.05) is None and len(staying.assignment()) == 4)
    second = write(node.address, topic, records[400:])
    assert sorted(map(position, take(staying, 200))) == sorted(map(position, second))


def test_a_transactional_copy_commits_records_and_offsets_together(node: Node, topic: str, held: ExitStack):
    copies = f"{topic}-copies"
    partitions.create_topic(node.address, topic)
    partitions.create_topic(node.address, copies, 3)
    write(node.address, topic, VALUES)
    consumer = held.enter_context(closing(new_consumer(node.address, {"group.id": topic, "enable.auto.commit": False})))
    consumer.subscribe([topic])
    producer = new_producer(node.address, {"transactional.id": topic})
    producer.init_transactions(120)

    for commit, committed_offset in [(True, 200), (False, 200), (True, 600)]:
        producer.begin_transaction()
        deliver(producer, copies, [{"value": each.value(), "key": each.value()} for each in take(consumer, 200)])
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), 120)
        (producer.commit_transaction if commit else producer.abort_transaction)(120)
        assert consumer.committed([TopicPartition(topic, 0)], 120)[0].offset == committed_offset

    assert sorted(read_values(node.address, copies)) == sorted(VALUES[:200] + VALUES[400:])
    assert sorted(read_values(node.address, copies, {"isolation.level": "read_uncommitted"})) == sorted(VALUES)


def test_a_fenced_producer_is_told_so(partition: Partition):
    zombie, successor = (new_producer(partition.address, {"transactional.id": partition.topic}) for _ in range(2))
    zombie.init_transactions(120)
    zombie.begin_transaction()
    deliver(zombie, partition.topic, [b"never committed"])
    successor.init_transactions(120)
    with pytest.raises(KafkaException, match="fenced"):
        zombie.commit_transaction(120)
    assert read_values(partition.address, partition.topic) == []


def test_the_admin_client_creates_lists_and_deletes_topics(node: Node, topic: str):
    admin = AdminClient({"bootstrap.servers": node.address})
    config = {"retention.ms": "-1", "segment.bytes": "2000000", "cleanup.policy": "compact,delete"}
    admin.create_topics([NewTopic(topic, 5, config=config)])[topic].result()
    listed = wait_until("the topic", lambda: admin.list_topics(timeout=60).topics.get(topic))
    assert {index: each.replicas for index, each in listed.partitions.items()} == {index: [1] for index in range(5)}
    admin.delete_topics([topic])[topic].result()
    wait_until("the topic to go", lambda: topic not in admin.list_topics(timeout=60).topics)
