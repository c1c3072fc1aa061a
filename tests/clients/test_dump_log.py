"""Kafka's DumpLogSegments reads and verifies the files that a node wrote."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import batches, partitions, programs
from harness.batches import Record
from harness.coordinators import Group, Transactions
from harness.node import Node
from harness.partitions import MEGABYTE, Partition
from harness.waiting import wait_for_value

RECORDS = 200
FIRST_TIME = batches.now_ms() - 600_000


@pytest.fixture(scope="module")
def stopped(kafka_classpath: str, program: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Node]:
    """A stopped node whose topic holds two transactions, then batches in every codec over several segments."""
    with Node(program, tmp_path_factory.mktemp("dumped")) as node:
        partitions.create_topic(node.start().address, "dumped", config={"segment.bytes": MEGABYTE})
        group, writer = Group(node.address, "the-group"), Transactions(node.address, "the-writer")
        with Partition(node.address, "dumped") as partition:
            writer.init()
            for commit in (False, True):
                writer.write(partition, Record(b"in a transaction", timestamp=FIRST_TIME))
                assert writer.commit_offset(group, "dumped", 7) == writer.end(commit) == 0
            wait_for_value("the markers", lambda: partition.offset(committed=True), 4)
            later = batches.now_ms()
            for first in range(4, RECORDS, 4):
                records = [Record(b"." * 60_000, b"key-%d" % at, later + at) for at in range(first, first + 4)]
                partition.append(batches.build(records, batches.CODECS[first % 5]))
        assert group.commit("dumped", 42, "a-note") == group.sync(group.join(protocol_type="connect")).error_code == 0
        node.stop()
        yield node


def dump(files: list[Path], *flags: str) -> str:
    assert files
    done = programs.run(programs.KAFKA, "dump-log", "--files", ",".join(map(str, sorted(files))), *flags)
    # The tool exits with 0 whatever it finds, and reports mismatches on stderr.
    # It also takes a segment's first offset for a gap after -1, in Kafka's own files too.
    harmless = r"Picked up JAVA_TOOL_OPTIONS|Non-consecutive offsets in| +-1 is followed by"
    assert [line for line in done.stderr.splitlines() if not re.match(harmless, line)] == []
    assert not re.search(r"isvalid: false|invalid bytes|Exception|Error|Ignoring unknown", done.stdout), done.stdout
    return done.stdout


def files(node: Node, pattern: str) -> list[Path]:
    return [path for path in node.partition_dir("dumped").parent.glob(pattern) if path.stat().st_size]


def test_segments(stopped: Node):
    assert len(stopped.segments("dumped")) > 1
    text = dump(stopped.segments("dumped"), "--deep-iteration")
    assert re.findall(r"^\| offset: (\d+)", text, re.MULTILINE) == [str(offset) for offset in range(RECORDS)]
    assert re.findall(r"endTxnMarker: (\w+)", text) == ["ABORT", "COMMIT"]
    assert {codec.lower() for codec in re.findall(r"compresscodec: (\w+)", text)} == set(batches.CODECS)


def test_indexes_match_their_segments(stopped: Node):
    indexes = files(stopped, "dumped-0/*.index") + files(stopped, "dumped-0/*.timeindex")
    text = dump(indexes)
    assert len(re.findall(r"^offset: \d+ position: \d+", text, re.MULTILINE)) >= 5
    assert len(re.findall(r"^timestamp: \d+ offset: \d+", text, re.MULTILINE)) >= 5
    assert dump(indexes, "--index-sanity-check").count("passed sanity check") == len(indexes)


def test_the_abort_index_and_producer_snapshots(stopped: Node):
    text = dump(files(stopped, "dumped-0/*.txnindex") + files(stopped, "dumped-0/*.snapshot"))
    [producer_id] = re.findall(r"producerId: (\d+) firstOffset: 0 lastOffset: 1 lastStableOffset: 2", text)
    assert re.search(rf"producerId: {producer_id} producerEpoch: 0 .*firstSequence: 1 lastSequence: 1", text), text


def test_the_offsets_topic(stopped: Node):
    text = dump(files(stopped, "__consumer_offsets-*/*.log"), "--offsets-decoder")
    assert re.search(r'"group":"the-group","topic":"dumped","partition":0.*"offset":42.*"metadata":"a-note"', text), (
        text
    )
    assert re.search(r'"group":"the-group".*"protocolType":"connect","generation":1,"protocol":"only"', text), text


def test_the_transaction_topic(stopped: Node):
    text = dump(files(stopped, "__transaction_state-*/*.log"), "--transaction-log-decoder")
    statuses = re.findall(r'"transactionalId":"the-writer".*"transactionStatus":(\d)', text)
    # Empty; then Ongoing, PrepareAbort and CompleteAbort; then Ongoing, PrepareCommit and CompleteCommit.
    assert re.fullmatch("01+351+24", "".join(statuses)), text
