"""Each limit of docs/limits.md that needs a running node: what is past it is refused, and what is within it works."""

import http.client
import json
import select
import socket
import struct
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from harness import api, batches, librdkafka, partitions, programs
from harness.bombs import bomb
from harness.node import Node
from harness.partitions import MEGABYTE, Partition
from harness.ports import split_address
from harness.waiting import DEADLINE_SECONDS, wait_for_value, wait_until
from harness.wire import Connection, Error, frame, request_header

pytestmark = pytest.mark.skidway_only

NewNode = Callable[..., Node]
LARGE = batches.build([bytes(900_000)])
FOR_EVER_MS = 2**31 - 1
CROWDED = "queued.max.request.bytes is spent"


def started(new_node: NewNode, settings: dict[str, object], width: int = 1) -> Node:
    node = new_node(settings).start()
    partitions.create_topic(node.address, "target", width)
    return node


def wait_for_log(node: Node, text: str) -> None:
    wait_until(f"the log to say {text!r}", lambda: text in node.log())


def wait_for_connections(node: Node, count: int) -> None:
    wait_for_value("open connections", lambda: api.metrics(node)['skidway_connections{port="kafka"}'], count)


def is_served(node: Node, held: ExitStack, source: str = "127.0.0.1") -> bool:
    """Opens a connection from the loopback address `source`, and keeps it."""
    link = held.enter_context(socket.create_connection(split_address(node.address), DEADLINE_SECONDS, (source, 0)))
    with suppress(ConnectionError):
        link.sendall(frame(request_header("ApiVersions", 0)))
        return bool(link.recv(1))
    return False


def test_connections_are_limited_in_all_and_for_each_address(new_node: NewNode, held: ExitStack):
    limits = {"max.connections": 6, "max.connections.per.ip": 2}
    node = new_node(limits | {"max.connections.per.ip.overrides": "127.0.0.2:3,127.0.0.3:0"}).start()
    with ExitStack() as first:
        served = [sum(is_served(node, first, f"127.0.0.{host}") for _ in range(4)) for host in (1, 2, 3, 4)]
        assert served == [2, 3, 0, 1]
        assert api.metrics(node)['skidway_refused_connections_total{port="kafka"}'] == 10
        assert "refusing a connection: max.connections.per.ip allows 2" in node.log()
    wait_for_connections(node, 0)
    assert is_served(node, held)


def test_a_bad_override_is_refused(new_node: NewNode):
    refused = programs.run(*new_node({"max.connections.per.ip.overrides": "127.0.0.1"}).command(), status=None)
    assert "is not HOST:COUNT" in refused.stderr


def test_connections_to_every_port_cannot_take_the_files_that_logs_need(new_node: NewNode, held: ExitStack):
    node = new_node({"connection.authentication.timeout.ms": FOR_EVER_MS})
    node.open_file_limit = 512
    with Connection(node.start().address) as early:
        assert sum(is_served(node, held) for _ in range(200)) == 160 - 1
        for address in [node.http, node.peer] * 250:
            held.enter_context(Connection(address))
        assert partitions.request_topic(early, "wide", 400).error_code == Error.NONE
        data = [
            {"name": "wide", "partition_data": [{"index": at, "records": batches.build([b"x"])} for at in range(400)]}
        ]

        def codes() -> set[int]:
            [reply] = early.call("Produce", 9, acks=-1, timeout_ms=60_000, topic_data=data).responses
            return {each.error_code for each in reply.partition_responses}

        wait_for_value("every partition to take a record", codes, {Error.NONE})
    assert "the process may open 512 files, so log.max.open.files is 256, max.connections is 160" in node.log()
    assert "Too many open files" not in node.log()


def test_a_low_soft_limit_on_open_files_is_raised(new_node: NewNode, monkeypatch: pytest.MonkeyPatch):
    node = new_node()
    command = ["sh", "-c", 'ulimit -Sn 100 && exec "$@"', "sh", *node.command()]
    monkeypatch.setattr(node, "command", lambda: command)
    soft, _ = psutil.Process(node.start().process.pid).rlimit(psutil.RLIMIT_NOFILE)
    assert soft > 100


def test_the_oldest_stranger_at_the_peer_port_gives_way(new_node: NewNode, held: ExitStack):
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required username="node" password="secret";'
    secured = {"listener.security.protocol.map": "CONTROLLER:SASL_PLAINTEXT", "sasl.jaas.config": login}
    node = new_node(secured | {"peer.max.pending.connections": 3, "connection.authentication.timeout.ms": FOR_EVER_MS})
    node.start()
    strangers = []
    for _ in range(5):
        strangers.append(held.enter_context(Connection(node.peer)))
        strangers[-1].socket.sendall(b"SKWP\x20")
    assert all(each.closes_unanswered() for each in strangers[:2])
    strangers[-1].socket.sendall(frame(b"n,,n=node,r=nonce"))
    assert strangers[-1].receive_frame().startswith(b"r=nonce")


def test_idle_connections_slow_senders_and_slow_readers_are_closed(new_node: NewNode, held: ExitStack):
    node = started(new_node, {"request.frame.timeout.ms": 1000, "connections.max.idle.ms": 2000})
    idle, small, large, deaf = (held.enter_context(Partition(node.address, "target")) for _ in range(4))
    deaf.append(LARGE)
    for _ in range(100):
        deaf.send_fetch(0)
    small.socket.sendall(struct.pack(">i", 1000) + bytes(10))
    large.socket.sendall(struct.pack(">i", MEGABYTE) + bytes(50_000))
    assert all(each.closes_unanswered() for each in (idle, small, large))
    wait_for_log(node, "request.frame.timeout.ms to arrive")
    wait_for_log(node, "request.frame.timeout.ms to read a reply")
    wait_for_connections(node, 0)


def test_a_frame_that_is_too_large_or_has_too_many_fields_is_refused(new_node: NewNode):
    node = new_node({"socket.request.max.bytes": 20 * MEGABYTE}).start()
    for sent, cause in [
        (struct.pack(">i", 20 * MEGABYTE + 1), f"above the limit of {20 * MEGABYTE}"),
        (struct.pack(">i", 8 * MEGABYTE + 1) + request_header("Metadata", 1), f"above the limit of {8 * MEGABYTE}"),
        (frame(request_header("Metadata", 1) + struct.pack(">i", 4_000_000) + bytes(8_000_000)), "1048576 fields"),
    ]:
        with Connection(node.address) as bad:
            bad.socket.sendall(sent)
            assert bad.closes_unanswered()
        wait_for_log(node, cause)
    assert node.peak_memory_bytes() < 200 * MEGABYTE


@pytest.fixture
def tight(new_node: NewNode) -> Node:
    """Has little memory for requests, and no deadline that would free it."""
    return started(new_node, {"queued.max.request.bytes": 6 * MEGABYTE, "request.frame.timeout.ms": FOR_EVER_MS})


def test_senders_that_announce_much_and_send_little_keep_nobody_waiting(tight: Node, held: ExitStack):
    for _ in range(20):
        held.enter_context(Connection(tight.address)).socket.sendall(struct.pack(">i", 2 * MEGABYTE) + bytes(20_000))
    with Partition(tight.address, "target") as good:
        assert [good.append(LARGE) for _ in range(5)] == list(range(5))
    assert CROWDED not in tight.log()


@pytest.mark.parametrize("hoard", ["half a request", "requests behind a long poll", "requests behind unread replies"])
def test_whoever_sits_on_the_budget_makes_way(tight: Node, held: ExitStack, hoard: str):
    good, bad = (held.enter_context(Partition(tight.address, "target")) for _ in range(2))
    good.append(LARGE)
    if hoard == "half a request":
        bad.socket.sendall(struct.pack(">i", 2 * MEGABYTE) + bytes(2 * MEGABYTE - 1))
    else:
        bad.send_fetch(0, min_bytes=2 * MEGABYTE, max_wait_ms=FOR_EVER_MS if "poll" in hoard else 0)
        for _ in range(0 if "poll" in hoard else 7):
            bad.send_fetch(0)
        bad.send_produce(batches.build([bytes(2_000_000)]))
    wait_until("the hoarder to be cut off", lambda: good.append(LARGE) and CROWDED in tight.log())
    wait_for_connections(tight, 1)


def test_requests_larger_than_the_whole_budget_are_served_in_turn(new_node: NewNode):
    node = started(new_node, {"queued.max.request.bytes": MEGABYTE, "message.max.bytes": 8 * MEGABYTE})
    values = [bytes([at]) * 3 * MEGABYTE for at in range(4)]
    producers = [librdkafka.new_producer(node.address, {"message.max.bytes": 8 * MEGABYTE}) for _ in values]
    for producer, value in zip(producers, values, strict=True):
        producer.produce("target", value)
    assert [producer.flush(DEADLINE_SECONDS) for producer in producers] == [0] * len(values)
    assert set(librdkafka.read_values(node.address, "target")) == set(values)


def test_replication_goes_on_while_clients_have_spent_the_budget(new_cluster):
    cluster = new_cluster(settings={"queued.max.request.bytes": 100_000}).start()
    partitions.create_topic(cluster.address, "target", 3, replicas=3)
    records = [{"value": bytes([at]) * 500_000, "partition": at % 3} for at in range(30)]
    librdkafka.write(cluster.bootstrap, "target", records)
    assert partitions.wait_served(cluster.address, "target") == [10] * 3


def fetch_all(connection: Connection, width: int, name: str = "target", **fields: object):
    topics = [
        {"topic": name, "partitions": [{"partition": at, "partition_max_bytes": MEGABYTE} for at in range(width)]}
    ]
    connection.send("Fetch", 12, max_bytes=2**30, topics=topics, **fields)


def test_a_reply_holds_little_memory_and_stalled_readers_are_cut_off(new_node: NewNode, held: ExitStack):
    width, size = 300, 15_000
    node = started(new_node, {"queued.max.request.bytes": 2 * MEGABYTE, "request.frame.timeout.ms": FOR_EVER_MS}, width)
    librdkafka.write(node.address, "target", [{"value": bytes(size), "partition": at} for at in range(width)])
    with Connection(node.address) as reader:
        fetch_all(reader, width)
        assert (
            4 * MEGABYTE <= sum(len(each.records) for each in reader.receive().responses[0].partitions) < width * size
        )
    assert len(librdkafka.read_values(node.address, "target")) == width
    stalled = held.enter_context(Connection(node.address))
    for _ in range(8):
        fetch_all(stalled, width)
    wait_for_log(node, CROWDED)
    wait_for_connections(node, 0)


def test_a_client_that_leaves_takes_its_waiting_requests_along(new_node: NewNode):
    node = started(new_node, {"group.initial.rebalance.delay.ms": 600_000})
    join = {"group_id": "group", "session_timeout_ms": 600_000, "rebalance_timeout_ms": 600_000}
    join |= {"protocol_type": "consumer", "protocols": [{"name": "range", "metadata": b""}]}
    with Partition(node.address, "target") as consumer, Connection(node.address) as member:
        wait_until("a coordinator", lambda: member.call("FindCoordinator", 1, key="group").error_code == Error.NONE)
        wait_until("its shard", lambda: member.call("DescribeGroups", 0, groups=["group"]).groups[0].error_code == 0)
        member.send("JoinGroup", 3, **join)
        wait_until("the member", lambda: consumer.call("DescribeGroups", 0, groups=["group"]).groups[0].members)
        consumer.send_fetch(0, max_wait_ms=FOR_EVER_MS)
        wait_for_connections(node, 2)
    wait_for_connections(node, 0)


def test_fetch_sessions_are_limited_in_number_and_in_partitions(new_node: NewNode):
    cache = "max.incremental.fetch.session.cache"
    node = started(new_node, {f"{cache}.slots": 2, f"{cache}.partitions": 10}, 10)
    with Connection(node.address) as connection:

        def fetch(width: int, session: int = 0, epoch: int = 0, name: str = "target"):
            fetch_all(connection, width, name, session_id=session, session_epoch=epoch)
            return connection.receive()

        assert fetch(1, name="x" * 250).session_id == 0
        first, too_wide, second, third = (fetch(width) for width in (6, 5, 2, 1))
        assert [each.session_id != 0 for each in (first, too_wide, second, third)] == [True, False, True, False]
        assert (too_wide.error_code, len(too_wide.responses[0].partitions)) == (Error.NONE, 5)
        assert fetch(4, second.session_id, 1).error_code == Error.NONE
        assert fetch(5, second.session_id, 2).error_code == Error.FETCH_SESSION_ID_NOT_FOUND
        assert fetch(4).session_id != 0


def test_partitions_are_limited(new_node: NewNode):
    node = started(new_node, {"cluster.max.partitions": 10}, 6)
    with Connection(node.address) as connection:
        for count in (5, 2**31 - 1):
            refused = partitions.request_topic(connection, "more", count)
            assert (refused.error_code, "cluster.max.partitions" in refused.error_message) == (
                Error.POLICY_VIOLATION,
                True,
            )
        [grown] = connection.call(
            "CreatePartitions", 3, topics=[{"name": "target", "count": 11, "assignments": None}]
        ).results
        assert grown.error_code == Error.POLICY_VIOLATION
        assert partitions.request_topic(connection, "more", 4).error_code == Error.NONE


def test_repeats_in_a_request_do_not_multiply_its_reply(partition: Partition):
    name, topic_id = partition.topic, partitions.metadata(partition.address, partition.topic).topics[0].topic_id
    assert len(partition.call("Metadata", 12, topics=[{"topic_id": topic_id, "name": it} for it in "abc"]).topics) == 1
    resources = [{"resource_type": kind, "resource_name": it} for kind, it in [(4, "1"), (4, "01"), (2, name)] * 9]
    assert len(partition.call("DescribeConfigs", 4, resources=resources).results) == 2
    described = partition.call("DescribeProducers", 0, topics=[{"name": name, "partition_indexes": [0] * 9}] * 9)
    assert sum(len(topic.partitions) for topic in described.topics) == 1


@pytest.mark.parametrize("stored_as", ["producer", "gzip"])
def test_a_batch_that_inflates_far_within_the_limit_is_stored(new_partition: Callable[..., Partition], stored_as: str):
    partition = new_partition({"compression.type": stored_as})
    for batch in (bomb("zstd", 10), batches.build([b"next"])):
        partition.send_produce(batch)
    assert [partition.receive_produce().base_offset for _ in range(2)] == [0, 1]
    assert partition.values() == [bytes(10 * MEGABYTE), b"next"]


def test_few_batches_inflate_at_once_in_produce_and_in_lookups(new_node: NewNode, held: ExitStack):
    node = started(new_node, {"num.decompression.threads": 1, "request.frame.timeout.ms": FOR_EVER_MS})
    clients, heavy = [held.enter_context(Partition(node.address, "target")) for _ in range(8)], bomb("zstd", 30)
    before = node.peak_memory_bytes()
    for each in clients:
        each.send_produce(heavy)
    assert {each.receive_produce().error_code for each in clients} == {Error.NONE}
    topics = [{"name": "target", "partitions": [{"partition_index": 0, "timestamp": 1}]}]
    for each in clients:
        each.send("ListOffsets", 7, replica_id=-1, topics=topics)
    assert {each.receive().topics[0].partitions[0].offset for each in clients} == {0}
    assert node.peak_memory_bytes() - before < 150 * MEGABYTE


def test_a_request_full_of_bombs_is_given_up_and_holds_no_other_up(new_node: NewNode):
    node = started(new_node, {"num.io.threads": 1, "request.frame.timeout.ms": 1500})
    data = [{"name": "target", "partition_data": [{"index": 0, "records": bomb("zstd", 100)}] * 2000}]
    with Connection(node.address) as bad, Partition(node.address, "target") as good:
        bad.send("Produce", 9, acks=1, timeout_ms=60_000, topic_data=data)
        assert good.append(batches.build([b"good"], "zstd")) == 0
        codes = {each.error_code for each in bad.receive().responses[0].partition_responses}
    assert Error.REQUEST_TIMED_OUT in codes
    assert codes <= {Error.MESSAGE_TOO_LARGE, Error.REQUEST_TIMED_OUT}


def begin_post(node: Node, held: ExitStack, announced: int, sent: bytes) -> http.client.HTTPConnection:
    connection = held.enter_context(closing(http.client.HTTPConnection(node.http, timeout=DEADLINE_SECONDS)))
    headers = {"Content-Type": "application/json", "Content-Length": str(announced)}
    connection.request("POST", "/api/v1/validations", sent, headers)
    return connection


def answer(connection: http.client.HTTPConnection) -> tuple[int, str]:
    response = connection.getresponse()
    return response.status, json.loads(response.read())["error"]


def test_an_http_body_is_limited_in_size_in_depth_and_in_memory(new_node: NewNode, held: ExitStack):
    limits = {"http.max.body.bytes": 10_000, "http.queued.max.body.bytes": 15_000}
    node = new_node(limits | {"request.frame.timeout.ms": FOR_EVER_MS}).start()
    status, cause = answer(begin_post(node, held, 2**40, bytes(10_001)))
    assert (status, cause) == (413, "the body is larger than 10000 bytes (http.max.body.bytes)")
    assert answer(begin_post(node, held, 10_000, b'{"sql":' + b"[" * 9993))[0] in (400, 422)
    with Connection(node.http) as endless:
        endless.socket.sendall(b"GET /health HTTP/1.1\r\nPadding: ".ljust(64 << 10, b"x"))
        assert endless.socket.recv(12) == b"HTTP/1.1 431"

    rivals = {it.sock: it for it in (begin_post(node, held, 10_000, bytes(9000)) for _ in range(2))}
    [refused], _, _ = select.select(list(rivals), [], [], DEADLINE_SECONDS)
    assert answer(rivals[refused]) == (503, "http.queued.max.body.bytes is spent: try again")
    assert api.get(node, "/topics")["topics"] == []
    for each in rivals.values():
        each.close()
    wait_for_value("the memory to be back", lambda: answer(begin_post(node, held, 9000, bytes(9000)))[0], 400)


def test_http_connections_are_limited_and_may_not_stall(new_node: NewNode, held: ExitStack):
    node = new_node({"http.max.connections": 10, "request.frame.timeout.ms": 1000}).start()
    slow_body = begin_post(node, held, 100, b"{")
    silent = [held.enter_context(Connection(node.http)) for _ in range(30)]
    silent[0].socket.sendall(b"GET /health HTTP/1.1\r\nHost: local")
    assert answer(slow_body) == (408, "the body took longer than request.frame.timeout.ms")
    assert all(each.closes_unanswered() for each in silent)
    assert "refusing a connection: http.max.connections allows 10" in node.log()
    wait_until("room again", lambda: node.health_status() == 200)


def test_an_http_client_that_reads_nothing_is_closed(new_node: NewNode):
    node = new_node({"connections.max.idle.ms": 300, "request.frame.timeout.ms": FOR_EVER_MS}).start()
    with Connection(node.http) as deaf:
        deaf.socket.sendall(b"GET /api/v1/openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 300)
        assert deaf.socket.recv(4) == b"HTTP"
        wait_for_value("only the scrape", lambda: api.metrics(node)['skidway_connections{port="http"}'], 1)
