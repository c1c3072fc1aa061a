"""A node starts from a `server.properties` written for Kafka, and each listener advertises its own address."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import batches, coordinators, partitions
from harness.node import Node
from harness.ports import reserve_address, split_address
from harness.wire import Connection

pytestmark = pytest.mark.skidway_only

JVM_ONLY = ["log.cleaner.threads", "num.recovery.threads.per.data.dir", "share.coordinator.state.topic.min.isr"]
PROPERTIES = """\ufeff# As Kafka ships it, saved on Windows.
process.roles=broker,controller
node.id : 1
controller.quorum.bootstrap.servers={peer}
listeners=INTERNAL://{internal},\\
    EXTERNAL://{external},\\
    CONTROLLER://{peer}
advertised.listeners=INTERNAL://localhost:{port},EXTERNAL://kafka.invalid:443,CONTROLLER://{peer}
listener.security.protocol.map=CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT,EXTERNAL:PLAINTEXT,SSL:SSL
inter.broker.listener.name=INTERNAL
controller.listener.names=CONTROLLER
! Another kind of comment.
log.dirs={data}
num.partitions=3
num.io.threads=8
log.cleaner.threads=2
num.recovery.threads.per.data.dir=1
share.coordinator.state.topic.min.isr=1
offsets.topic.replication.factor=1
log.retention.hours=168
"""


class NodeFromFile(Node):
    def command(self) -> list[str]:
        return [
            str(self.program),
            "serve",
            "--config",
            str(self.data_dir.with_name("server.properties")),
            "--http",
            self.http,
        ]


def advertised(address: str) -> set[tuple[str, int]]:
    """Every address that a client of this listener is told."""
    with Connection(address) as connection:
        named = [*connection.call("Metadata", 12, topics=[]).brokers, *connection.call("DescribeCluster", 1).brokers]
    named += [coordinators.find(address, "any", kind) for kind in (coordinators.GROUP, coordinators.TRANSACTION)]
    return {(broker.host, broker.port) for broker in named}


def test_each_listener_of_kafkas_file_advertises_its_own_address(
    program: Path, tmp_path: Path, held: ExitStack, watched
):
    node, external = held.enter_context(NodeFromFile(program, tmp_path)), reserve_address(held)
    watched.append(node)
    _, port = split_address(node.address)
    text = PROPERTIES.format(internal=node.address, external=external, peer=node.peer, port=port, data=node.data_dir)
    (tmp_path / "server.properties").write_text(text, encoding="utf-8", newline="\r\n")
    node.start()

    assert advertised(node.address) == {("localhost", port)}
    assert advertised(external) == {("kafka.invalid", 443)}

    partitions.create_topic(node.address, "shared", partitions=-1)
    assert len(partitions.describe(external, "shared")) == 3
    held.enter_context(partitions.Partition(external, "shared")).append(batches.build([b"from outside"]))
    assert held.enter_context(partitions.Partition(node.address, "shared")).values() == [b"from outside"]
    assert node.stored_values("shared") == [b"from outside"]

    [warning] = [line for line in node.log().splitlines() if any(name in line for name in JVM_ONLY)]
    assert "WARN" in warning
    assert [name for name in JVM_ONLY if name not in warning] == []
