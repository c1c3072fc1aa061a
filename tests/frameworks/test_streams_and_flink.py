"""Kafka Streams and Apache Flink keep their exactly-once promise while they and the brokers fail."""

import json
import os
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Message

from harness import librdkafka, partitions, programs
from harness.cluster import Cluster
from harness.coordinators import find
from harness.node import Node
from harness.waiting import wait_until

pytestmark = [pytest.mark.soak, pytest.mark.timeout(1500)]

JVM_SECONDS = 300


@contextmanager
def running(log: Path, *command: object) -> Iterator[None]:
    """Ends the program with SIGKILL."""
    with log.open("a") as output:
        words = [str(word) for word in command]
        process = subprocess.Popen(words, stdout=output, stderr=output, env=os.environ | programs.QUICK_JVM)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def read_until(reader: Consumer, read: list[Message], count: int) -> None:
    def enough() -> bool:
        read.extend(message for message in reader.consume(1000, 0.1) if not message.error())
        return len(read) >= count

    wait_until(f"{count} committed records", enough, JVM_SECONDS)


def test_kafka_streams(kafka_classpath: str, new_cluster: Callable[..., Cluster], tmp_path: Path, held: ExitStack):
    programs.run(
        "javac",
        "-proc:none",
        "-cp",
        kafka_classpath,
        "-d",
        tmp_path,
        programs.ROOT / "tests/clients/java/CountingStreams.java",
    )
    cluster = new_cluster().start()
    for topic in ("words", "counts"):
        partitions.create_topic(cluster.address, topic, 3)
    logging = [f"-Dlog4j2.configurationFile={programs.KAFKA.parent}/lib/log4j2.properties", "-Dpeer.log=warn"]
    command = ["java", *logging, "-cp", f"{tmp_path}:{kafka_classpath}", "CountingStreams", cluster.bootstrap, tmp_path]
    reader = held.enter_context(librdkafka.reader(cluster.bootstrap, "counts", 3))
    read: list[Message] = []

    def feed() -> None:
        librdkafka.write(
            cluster.bootstrap, "words", [b"%d" % (at % 10) for at in range(3000)], librdkafka.QUICK_RETRIES
        )

    # Each fault comes as soon as some of a round's results are out, and so most likely amid the rest.
    with running(tmp_path / "streams.log", *command):
        feed()
        read_until(reader, read, 1)
        feed()
        cluster[find(cluster.address, "counting").node_id].kill()
        read_until(reader, read, 3001)
        cluster.start().wait_in_sync()
        feed()
    with running(tmp_path / "streams.log", *command):
        read_until(reader, read, 9000)
        feed()
        cluster.leader("counts").kill()
        read_until(reader, read, 12_000)

    counts = defaultdict(list)
    for message in read:
        counts[message.key()].append(int(message.value()))
    assert counts == {b"%d" % word: list(range(1, 1201)) for word in range(10)}


@pytest.mark.parametrize("naming", ["INCREMENTING", "POOLING"])
def test_flinks_sink(
    require: Callable[..., None], new_node: Callable[..., Node], tmp_path: Path, held: ExitStack, naming: str
):
    """After each kill a new process restores a checkpoint, repeats its commit and aborts what came after it."""
    require("java", "javac", "mvn")
    node = new_node().start()
    partitions.create_topic(node.address, "numbers")
    script, log = tmp_path / "job.sql", tmp_path / "flink.log"
    script.write_text(f"""
        CREATE TABLE numbers (n INT) WITH (
          'connector' = 'datagen', 'rows-per-second' = '50',
          'fields.n.kind' = 'sequence', 'fields.n.start' = '0', 'fields.n.end' = '80000');
        CREATE TABLE sink (n INT) WITH (
          'connector' = 'kafka', 'topic' = 'numbers', 'format' = 'json',
          'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = 'numbers',
          'sink.transaction-naming-strategy' = '{naming}',
          'properties.bootstrap.servers' = '{node.address}');
        INSERT INTO sink SELECT n FROM numbers;
    """)
    checkpoints = tmp_path / "checkpoints"
    settings = ["execution.checkpointing.interval=300ms", f"execution.checkpointing.dir={checkpoints.as_uri()}"]
    reader = held.enter_context(librdkafka.reader(node.address, "numbers", 1))
    read: list[Message] = []

    for _ in range(3):
        taken = [path.parent for path in checkpoints.glob("*/chk-*/_metadata")]
        latest = sorted(taken, key=lambda path: int(path.name.removeprefix("chk-")))[-1:]
        restore = [f"execution.state-recovery.path={path.as_uri()}" for path in latest]
        with running(log, programs.FLINK, script, *settings, *restore):
            read_until(reader, read, len(read) + 400)
        node.kill()
        node.start()
    assert [json.loads(message.value())["n"] for message in read] == list(range(len(read)))
