"""More client libraries, each through one scenario on three nodes.

The client creates a topic of three partitions. It writes 20 records in a transaction that it aborts, 20 in one that it
commits, and 20 in each codec. Then it reads what is committed, as a member of a group, and commits its offsets.
"""

import asyncio
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import aiokafka
import aiokafka.admin
import kafka
import pytest
from confluent_kafka import TopicPartition

from harness import batches, librdkafka, programs
from harness.cluster import Cluster

HERE = Path(__file__).parent


def values(*kinds: str) -> list[bytes]:
    return [f"{kind} {number}".encode() for kind in kinds for number in range(20)]


def assert_scenario(cluster: Cluster, topic: str, read: list[bytes], codecs: list[str] = batches.CODECS) -> None:
    stored = librdkafka.read(cluster.address, topic)
    assert sorted(read) == sorted(each.value() for each in stored) == sorted(values("committed", *codecs))
    everything = librdkafka.read_values(cluster.address, topic, {"isolation.level": "read_uncommitted"})
    assert sorted(everything) == sorted(read + values("aborted"))
    with closing(librdkafka.new_consumer(cluster.address, {"group.id": topic})) as consumer:
        committed = consumer.committed([TopicPartition(topic, index) for index in range(3)], 120)
    assert all(each.offset() < committed[each.partition()].offset for each in stored)


@pytest.mark.parametrize("library", ["franz", "sarama"])
def test_go(build_go: Callable[[str], Path], cluster: Cluster, topic: str, library: str):
    printed = programs.run(build_go(library), cluster.address, topic).stdout
    assert_scenario(cluster, topic, printed.encode().splitlines())


def test_kafkajs(require: Callable[..., None], cluster: Cluster, topic: str, tmp_path: Path):
    require("node", "npm")
    shutil.copytree(HERE / "kafkajs", tmp_path, dirs_exist_ok=True)
    programs.run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", "--ignore-scripts", cwd=tmp_path)
    printed = programs.run("node", tmp_path / "scenario.js", cluster.address, topic).stdout
    assert_scenario(cluster, topic, printed.encode().splitlines(), ["none", "gzip"])


def test_kafka_python(cluster: Cluster, topic: str):
    """Its other codecs need further packages."""
    servers = {"bootstrap_servers": cluster.address}
    with closing(kafka.KafkaAdminClient(**servers)) as admin:
        admin.create_topics({topic: {"num_partitions": 3, "replication_factor": 3}})

    def send(producer: kafka.KafkaProducer, kind: str) -> None:
        for sent in [producer.send(topic, value, value) for value in values(kind)]:
            sent.get(120)

    with closing(kafka.KafkaProducer(transactional_id=topic, **servers)) as producer:
        producer.init_transactions()
        for kind, end in [("aborted", producer.abort_transaction), ("committed", producer.commit_transaction)]:
            producer.begin_transaction()
            send(producer, kind)
            end()
    for codec in (None, "gzip"):
        with closing(kafka.KafkaProducer(compression_type=codec, **servers)) as producer:
            send(producer, codec or "none")

    reading = {"group_id": topic, "auto_offset_reset": "earliest", "isolation_level": "read_committed"}
    with closing(kafka.KafkaConsumer(topic, **reading, **servers)) as consumer:
        read = [next(consumer).value for _ in range(60)]
        consumer.commit()
    assert_scenario(cluster, topic, read, ["none", "gzip"])


def test_aiokafka(cluster: Cluster, topic: str):
    servers = {"bootstrap_servers": cluster.address}

    async def send(producer: aiokafka.AIOKafkaProducer, kind: str) -> None:
        await asyncio.gather(*[await producer.send(topic, value, value) for value in values(kind)])

    async def scenario() -> list[bytes]:
        admin = aiokafka.admin.AIOKafkaAdminClient(**servers)
        await admin.start()
        await admin.create_topics([aiokafka.admin.NewTopic(topic, 3, 3)])
        await admin.close()
        async with aiokafka.AIOKafkaProducer(transactional_id=topic, **servers) as producer:
            for kind, end in [("aborted", producer.abort_transaction), ("committed", producer.commit_transaction)]:
                await producer.begin_transaction()
                await send(producer, kind)
                await end()
        for codec in batches.CODECS:
            compression = None if codec == "none" else codec
            async with aiokafka.AIOKafkaProducer(compression_type=compression, **servers) as producer:
                await send(producer, codec)
        reading = {"group_id": topic, "auto_offset_reset": "earliest", "isolation_level": "read_committed"}
        async with aiokafka.AIOKafkaConsumer(topic, **reading, **servers) as consumer:
            read = [(await consumer.getone()).value for _ in range(120)]
            await consumer.commit()
        return read

    assert_scenario(cluster, topic, asyncio.run(scenario()))
