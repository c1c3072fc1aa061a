"""Apache Flink copies a topic exactly once on three nodes, while it and a node are killed."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import librdkafka, partitions, programs
from harness.application import Application
from harness.cluster import Cluster

pytestmark = pytest.mark.soak

SHARE = 300
FLINK_COPY = """
CREATE TABLE words (word STRING) WITH (
  'connector' = 'kafka', 'topic' = 'words', 'properties.bootstrap.servers' = '{bootstrap}', 'format' = 'raw',
  'scan.startup.mode' = 'earliest-offset');
CREATE TABLE copies (word STRING) WITH (
  'connector' = 'kafka', 'topic' = 'copies', 'properties.bootstrap.servers' = '{bootstrap}', 'format' = 'raw',
  'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = 'flink');
INSERT INTO copies SELECT word FROM words;
"""


@pytest.fixture
def three(new_cluster: Callable[..., Cluster]) -> Cluster:
    return new_cluster().start()


@pytest.fixture
def application(tmp_path: Path, held: ExitStack) -> Application:
    return held.enter_context(Application(tmp_path / "application.log"))


def run_through_kills(
    cluster: Cluster, application: Application, start: Callable[[], None], words: list[bytes], sink: str
) -> list:
    """Feeds four shares of `words`, each word giving one record. A kill strikes once a share's output begins."""
    for topic in ("words", sink):
        partitions.create_topic(cluster.address, topic, 2)

    def kill_a_node() -> None:
        cluster.leader(sink).kill()
        cluster.start().wait_in_sync()

    def written() -> int:
        return sum(partitions.end_offsets(cluster.address, sink) or [])

    def committed() -> int:
        seen.extend(message for message in reader.consume(1000, 0.2) if not message.error())
        return len(seen)

    seen: list = []
    start()
    with librdkafka.reader(cluster.bootstrap, sink, 2) as reader:
        for number, strike in enumerate([None, start, kill_a_node, start]):
            before = sum(partitions.wait_served(cluster.address, sink))
            share = words[number * SHARE :][:SHARE]
            librdkafka.write(cluster.bootstrap, "words", [{"key": word, "value": word} for word in share])
            if strike:
                application.wait_until("output", lambda before=before: written() > before + 10)
                strike()
            application.wait_until("the share's output", lambda done=number + 1: committed() >= done * SHARE)
    return librdkafka.read(cluster.address, sink)


def test_flinks_exactly_once_sink(kafka_classpath: str, three: Cluster, application: Application, tmp_path: Path):
    programs.jars("flink")
    script, checkpoints = tmp_path / "copy.sql", tmp_path / "checkpoints"
    script.write_text(FLINK_COPY.format(bootstrap=three.bootstrap))
    settings = {
        "execution.checkpointing.interval": "1s",
        "execution.checkpointing.dir": checkpoints.as_uri(),
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": 10,
    }

    def start_from_the_last_checkpoint() -> None:
        application.kill()
        if whole := [path.parent for path in checkpoints.glob("*/chk-*/_metadata")]:
            settings["execution.state-recovery.path"] = max(whole, key=lambda path: int(path.name[4:])).as_uri()
        application.restart(programs.FLINK, script, *(f"{name}={value}" for name, value in settings.items()))

    words = [b"word %d" % number for number in range(4 * SHARE)]
    copies = run_through_kills(three, application, start_from_the_last_checkpoint, words, "copies")
    assert sorted(each.value() for each in copies) == sorted(words)
