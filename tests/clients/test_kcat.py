"""kcat, with its default settings."""

import os
import subprocess
from collections.abc import Callable

import pytest

from harness import batches, partitions, programs
from harness.coordinators import Group
from harness.node import Node
from harness.partitions import Partition
from harness.waiting import wait_for_value, wait_until

Kcat = Callable[..., list[str]]
LINES = [f"line {number} " + "compressible " * 10 for number in range(500)]


@pytest.fixture
def kcat(node: Node, require: Callable[..., None]) -> Kcat:
    require("kcat")

    def run(*words: object, lines: list[str] | None = None) -> list[str]:
        stdin = "".join(f"{line}\n" for line in lines or [])
        return programs.run("kcat", "-b", node.address, *words, stdin=stdin).stdout.splitlines()

    return run


@pytest.mark.parametrize("codec", batches.CODECS)
def test_every_codec(kcat: Kcat, partition: Partition, codec: str):
    kcat("-P", "-t", partition.topic, "-z", codec, lines=LINES)
    assert kcat("-C", "-t", partition.topic, "-e", "-q") == LINES
    # librdkafka sends a batch plain when compressing would not shrink it, as with a single short record.
    assert max(partition.batches(), key=lambda batch: batch.last_offset - batch.base_offset).codec == codec


def test_keys_headers_and_metadata(kcat: Kcat, node: Node, topic: str):
    partitions.create_topic(node.address, topic, 3)
    kcat("-P", "-t", topic, "-p", 2, "-K", ":", "-H", "origin=kcat", lines=["key:value"])
    assert kcat("-C", "-t", topic, "-e", "-q", "-f", r"%p %o %k %s %h\n") == ["2 0 key value origin=kcat"]
    assert f'  topic "{topic}" with 3 partitions:' in kcat("-L")


def test_a_group_resumes_where_it_left_off(kcat: Kcat, partition: Partition):
    topic = partition.topic
    assert Group(partition.address, topic).commit(topic, 0) == 0
    for part in (LINES[:200], LINES[200:]):
        kcat("-P", "-t", topic, lines=part)
        assert kcat("-G", topic, "-e", "-q", topic) == part


def test_committed_and_aborted_transactions(kcat: Kcat, partition: Partition):
    produce = ["-P", "-t", partition.topic, "-X", f"transactional.id={partition.topic}"]
    kcat(*produce, lines=["first"])

    # kcat commits when its input ends, and aborts on a signal.
    command = ["kcat", "-b", partition.address, *produce]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as interrupted:
        try:
            # kcat reads its input in blocks of 1,024 bytes, and must have none left over when the signal comes.
            os.write(interrupted.stdin.fileno(), b"aborted\n" * 128)
            wait_for_value("kcat to write", partition.offset, 2 + 128)
        finally:
            interrupted.terminate()
        assert b"Aborting transaction" in interrupted.communicate(timeout=120)[1]

    kcat(*produce, lines=["last"])
    wait_until("the last marker", lambda: partition.offset(committed=True) == partition.offset())
    consume = ["-C", "-t", partition.topic, "-e", "-q"]
    assert kcat(*consume) == ["first", "last"]
    assert set(kcat(*consume, "-X", "isolation.level=read_uncommitted")) == {"first", "aborted", "last"}
