"""Bad frames, batches and settings: each gets a clear refusal, stores nothing and harms no other client."""

import random
import struct
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import batches, partitions, programs
from harness.batches import Record, varint
from harness.bombs import bomb, with_body
from harness.node import Node
from harness.partitions import MEGABYTE, Partition
from harness.wire import Connection, Error, frame, request_body, request_header

NewNode = Callable[..., Node]
METADATA = request_header("Metadata", 12) + request_body("Metadata", 12, topics=[{"name": "some-topic"}])
GOOD = batches.build([b"first", b"second"])
BAD_BATCH = (Error.CORRUPT_MESSAGE, Error.INVALID_RECORD)

MALFORMED_FRAMES = {
    "negative size": struct.pack(">i", -5),
    "size of 2 GB": struct.pack(">i", 2**31 - 1),
    "empty": frame(b""),
    "half a header": frame(b"\0\3\0"),
    "unknown API": frame(struct.pack(">hhih", 9999, 0, 1, -1)),
    "unknown version": frame(struct.pack(">hhih", 3, 99, 1, -1) + b"\0"),
    "client id past the end": frame(struct.pack(">hhih", 3, 1, 1, 30_000)),
    "body cut short": frame(METADATA[:-8]),
    "HTTP": b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "TLS": bytes.fromhex("16030100c8010000c40303") + bytes(200),
}


@pytest.mark.parametrize("name", MALFORMED_FRAMES)
def test_a_malformed_frame_closes_only_its_connection(partition: Partition, name: str):
    with Connection(partition.address) as bad:
        bad.socket.sendall(MALFORMED_FRAMES[name])
        assert bad.closes_unanswered()
    assert partition.append(GOOD) == 0


CORRUPT_BATCHES = {
    "a flipped bit": GOOD[:-3] + bytes([GOOD[-3] ^ 1]) + GOOD[-2:],
    "cut short": GOOD[:-4],
    "half a header": GOOD[:40],
    "no bytes": b"",
    "an old magic": GOOD[:16] + b"\1" + GOOD[17:],
    "two batches": GOOD + GOOD,
    "more records than it holds": batches.build([b"a", b"b"], count=3),
    "fewer records than it holds": batches.build([b"a", b"b"], count=1),
    "no records": with_body("none", b"", count=0),
    "offsets that skip": with_body("gzip", batches.COMPRESS["gzip"](batches.encode_record(Record(b"x"), 5))),
    "a control batch": batches.build([Record(b"\0\0\0\0\0\0", b"\0\0\0\1")], flags=batches.CONTROL),
    "an unknown codec": batches.build([b"x"], flags=7),
    **{f"not {codec}": with_body(codec, b"plainly not compressed") for codec in batches.CODECS[1:]},
}


@pytest.mark.skidway_only
@pytest.mark.parametrize("name", CORRUPT_BATCHES)
def test_a_corrupt_batch_is_refused_and_nothing_of_it_is_stored(node: Node, partition: Partition, name: str):
    reply = partition.produce(CORRUPT_BATCHES[name])
    assert (reply.error_code in BAD_BATCH, reply.base_offset) == (True, -1), reply
    assert partition.append(GOOD) == 0
    assert [path.stat().st_size for path in node.segments(partition.topic)] == [len(GOOD)]


def test_a_bad_checksum_is_a_corrupt_message_and_spares_the_other_partitions(node: Node, topic: str):
    partitions.create_topic(node.address, topic, 2)
    data = [{"index": 0, "records": CORRUPT_BATCHES["a flipped bit"]}, {"index": 1, "records": GOOD}]
    with Connection(node.address) as connection:
        topics = [{"name": topic, "partition_data": data}]
        [reply] = connection.call("Produce", 9, acks=-1, timeout_ms=60_000, topic_data=topics).responses
    assert {each.index: each.error_code for each in reply.partition_responses} == {0: Error.CORRUPT_MESSAGE, 1: 0}
    assert partitions.end_offsets(node.address, topic) == [0, 2]


def test_max_message_bytes_is_exact(new_partition: Callable[..., Partition]):
    fits, too_large = batches.build([b"." * 2000]), batches.build([b"." * 2001])
    partition = new_partition({"max.message.bytes": len(fits)})
    reply = partition.produce(too_large)
    assert (reply.error_code, reply.base_offset) == (Error.MESSAGE_TOO_LARGE, -1)
    assert partition.append(fits) == 0


@pytest.fixture
def measured(new_node: NewNode):
    """A partition on a node of its own, whose peak memory must grow by less than 100 MB during the test."""
    node = new_node({"message.max.bytes": 64 * MEGABYTE}).start()
    partitions.create_topic(node.address, "target")
    with Partition(node.address, "target") as partition:
        partition.append(GOOD)
        before = node.peak_memory_bytes()
        yield partition
        assert partition.values() == [b"first", b"second"]
    assert node.peak_memory_bytes() - before < 100 * MEGABYTE


@pytest.mark.skidway_only
def test_false_lengths_in_requests_are_refused_in_bounded_memory(measured: Partition):
    huge, huge_compact = struct.pack(">i", 2**31 - 1), b"\xff\xff\xff\xff\x07"
    acks_and_timeout = struct.pack(">hi", 1, 1000)
    for payload in [
        request_header("Metadata", 1) + huge,
        request_header("Metadata", 12) + huge_compact,
        request_header("CreateTopics", 7) + huge_compact,
        request_header("Fetch", 4) + bytes(17) + huge,
        request_header("Produce", 3) + b"\xff\xff" + acks_and_timeout + huge,
        request_header("Produce", 9) + b"\0" + acks_and_timeout + b"\2\2t" + huge_compact,
        request_header("Metadata", 12)[:-1] + huge_compact,
    ]:
        with Connection(measured.address) as bad:
            bad.socket.sendall(frame(payload))
            assert bad.closes_unanswered(), payload


@pytest.mark.skidway_only
def test_frames_that_are_announced_and_never_sent_cost_bounded_memory(measured: Partition):
    with ExitStack() as held:
        for _ in range(20):
            stalled = held.enter_context(Connection(measured.address))
            stalled.socket.sendall(struct.pack(">i", 90 * MEGABYTE) + request_header("Produce", 9))
        with Partition(measured.address, measured.topic) as honest:
            assert honest.offset() == 2


@pytest.mark.skidway_only
def test_false_lengths_in_batches_are_refused_in_bounded_memory(measured: Partition):
    huge = varint(2**31 - 1)
    for batch in [
        batches.build([b"x"], count=2**31 - 1),
        GOOD[:8] + struct.pack(">i", 2**31 - 1) + GOOD[12:],
        with_body("none", huge + bytes(10)),
        with_body("none", varint(10) + bytes(3) + huge + bytes(2)),
        with_body("none", varint(10) + bytes(5) + huge),
        with_body("snappy", b"\xff\xff\xff\xff\x07" + bytes(10)),
        with_body("snappy", batches.xerial_snappy(b"") + struct.pack(">i", 2**31 - 1)),
        with_body("zstd", bytes.fromhex("28b52ffd00a8") + bytes.fromhex("090000") + b"x"),  # a window of 2 GB
    ]:
        assert measured.produce(batch).error_code in (*BAD_BATCH, Error.MESSAGE_TOO_LARGE), batch


@pytest.mark.skidway_only
@pytest.mark.parametrize("codec", batches.CODECS[1:])
def test_a_decompression_bomb_is_refused_in_bounded_memory(measured: Partition, codec: str):
    assert measured.produce(bomb(codec, 512)).error_code in (*BAD_BATCH, Error.MESSAGE_TOO_LARGE)


@pytest.mark.skidway_only
def test_requests_with_damaged_bytes_never_bring_the_node_down(measured: Partition):
    topics = [{"name": "other", "partitions": [{"partition_index": 0}]}]
    fetched = [{"topic": "target", "partitions": [{"partition": 0, "partition_max_bytes": 1000}]}]
    produced = [{"name": "other", "partition_data": [{"index": 0, "records": GOOD}]}]
    samples = [
        ("Fetch", (4, 12), {"topics": fetched}),
        ("ListOffsets", (1, 7), {"topics": topics}),
        ("Produce", (3, 9), {"acks": 1, "topic_data": produced}),
        ("OffsetCommit", (2, 8), {"group_id": "group", "topics": topics}),
        ("EndTxn", (0, 3), {"transactional_id": "id"}),
    ]
    partitions.create_topic(measured.address, "other")
    chance = random.Random(1)
    for _ in range(400):
        api, versions, fields = chance.choice(samples)
        version = chance.choice(versions)
        body = bytearray(request_body(api, version, **fields))
        for _ in range(chance.randint(1, 3)):
            body[chance.randrange(len(body))] = chance.choice([0, 0x7F, 0x80, 0xFF, chance.randrange(256)])
        # Some have become valid requests that wait, or that want no reply.
        with Connection(measured.address, seconds=0.2) as connection, suppress(TimeoutError):
            connection.socket.sendall(frame(request_header(api, version) + body))
            connection.closes_unanswered()
    assert measured.offset() == 2


@pytest.mark.skidway_only
@pytest.mark.parametrize(
    ("line", "named"),
    [("num.partitions=many", ["num.partitions", "many"]), ("num.partitons=3", ["num.partitons", "num.partitions"])],
)
def test_a_bad_setting_is_refused_with_its_line_and_cause(new_node: NewNode, tmp_path: Path, line: str, named: list):
    node, file = new_node(), tmp_path / "node.properties"
    file.write_text(f"# A comment.\nlog.retention.hours=1\n{line}\n")
    refused = programs.run(*node.command(), "--config", file, status=None)
    assert refused.returncode in (1, 2)
    assert all(word in refused.stderr for word in named), refused.stderr
    assert "node.properties:3" in refused.stderr or "line 3" in refused.stderr
    assert not node.data_dir.exists()


@pytest.mark.skidway_only
def test_a_second_node_on_the_same_data_directory_is_refused(node: Node, partition: Partition, new_node: NewNode):
    second = new_node()
    second.data_dir = node.data_dir
    assert str(node.data_dir) in programs.run(*second.command(), status=1).stderr
    assert partition.append(GOOD) == 0


@pytest.mark.skidway_only
def test_a_taken_port_is_refused_by_name(node: Node, new_node: NewNode):
    second = new_node()
    second.address = node.address
    assert node.address in programs.run(*second.command(), status=1).stderr
