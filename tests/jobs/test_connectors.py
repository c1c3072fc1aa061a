"""What no recorded case can show: dead letters, idleness, discovery, group offsets, partitioners and printing."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import TopicPartition

from harness import librdkafka, partitions
from harness.node import Node
from harness.waiting import wait_for_value
from jobs.scripts import output, table

pytestmark = pytest.mark.skidway_only

Submit = Callable[..., None]
BOUNDED = ", 'scan.bounded.mode' = 'latest-offset'"


@pytest.fixture
def submit(node: Node, topic: str, tmp_path: Path) -> Submit:
    def run(*statements: str, wait: bool = False) -> None:
        path = tmp_path / f"{topic}.sql"
        path.write_text(";\n".join(statements))
        node.cli("job", "submit", path, *["--wait"] * wait)

    return run


def copy(topic: str, options: str = "") -> list[str]:
    return [table("o", "n INT", f"{topic}-out", options), "INSERT INTO o SELECT n FROM t"]


def test_an_idle_partition_lets_windows_fire_and_dropped_records_are_dead_letters(node: Node, topic: str, submit):
    partitions.create_topic(node.address, topic, 2)
    librdkafka.write(node.address, topic, [{"value": value, "partition": 0} for value in (b"1,500", b"2,1500")])
    submit(
        f"SET 'skidway.dead-letter-topic' = '{topic}-dead'",
        "SET 'table.exec.source.idle-timeout' = '50 ms'",
        "SET 'parallelism.default' = '2'",
        table("t", "n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts", topic),
        table("o", "n INT", f"{topic}-out"),
        "INSERT INTO o SELECT SUM(n) FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND) "
        "GROUP BY window_start, window_end",
    )
    wait_for_value("the first window", lambda: output(node, topic), [b"1"])

    values = [b"100,900\r\n", b"many,1600", b"4,1700", b"8,2000"]
    librdkafka.write(node.address, topic, [{"value": value, "key": b"k", "partition": 1} for value in values])
    wait_for_value("the second window", lambda: output(node, topic), [b"1", b"6"])
    letters = [
        (letter.key(), letter.value(), *(dict(letter.headers())[f"skidway.{name}"] for name in ("offset", "reason")))
        for letter in librdkafka.read(node.address, f"{topic}-dead")
    ]
    assert sorted(letters) == [(b"k", values[0], b"0", b"late"), (b"k", values[1], b"1", b"undecodable")]
    node.cli("job", "delete", topic)


def test_a_pattern_finds_new_topics_and_their_new_partitions(node: Node, topic: str, submit: Submit):
    options = ", 'scan.startup.mode' = 'latest-offset', 'scan.topic-partition-discovery.interval' = '50 ms'"
    submit(table("t", "n INT", f"{topic}-[0-9]+", options, option="topic-pattern"), *copy(topic))
    partitions.create_topic(node.address, f"{topic}-7")
    librdkafka.write(node.address, f"{topic}-7", [b"1"])
    wait_for_value("the new topic", lambda: output(node, topic), [b"1"])

    node.cli("topic", "add-partitions", f"{topic}-7", "-p", 2)
    librdkafka.write(node.address, f"{topic}-7", [{"value": b"2", "partition": 1}])
    wait_for_value("the new partition", lambda: output(node, topic), [b"1", b"2"])
    node.cli("job", "delete", topic)


def test_a_job_starts_where_a_group_left_off(node: Node, topic: str, submit: Submit):
    partitions.create_topic(node.address, topic, 2)
    librdkafka.write(node.address, topic, [{"value": b"%d" % n, "partition": n // 3} for n in range(6)])
    with closing(librdkafka.new_consumer(node.address, {"group.id": topic})) as consumer:
        consumer.commit(offsets=[TopicPartition(topic, 0, 2)], asynchronous=False)
    submit(table("t", "n INT", topic, f"{BOUNDED}, 'properties.group.id' = '{topic}'"), *copy(topic), wait=True)
    assert output(node, topic) == [b"2", b"3", b"4", b"5"]


def sequence(rows: int) -> str:
    options = f"'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '{rows}'"
    return f"CREATE TABLE t (n INT) WITH ('connector' = 'datagen', {options})"


@pytest.mark.parametrize(("partitioner", "least", "most"), [("round-robin", 300, 300), ("random", 200, 400)])
def test_a_partitioner_spreads_rows(node: Node, topic: str, submit: Submit, partitioner: str, least: int, most: int):
    partitions.create_topic(node.address, f"{topic}-out", 3)
    submit(sequence(900), *copy(topic, f", 'sink.partitioner' = '{partitioner}'"), wait=True)
    loads = Counter(message.partition() for message in librdkafka.read(node.address, f"{topic}-out"))
    assert loads.total() == 900
    assert all(least <= loads[index] <= most for index in range(3)), loads


def test_print_shows_each_change_on_one_line(node: Node, topic: str, submit: Submit):
    submit(
        sequence(2),
        f"CREATE TABLE o (s STRING, a ARRAY<BIGINT>) WITH ('connector' = 'print', 'print-identifier' = '{topic}')",
        "INSERT INTO o SELECT 'a' || CHR(10), ARRAY[COUNT(*), 0] FROM t",
        wait=True,
    )
    lines = [line.removeprefix(f"{topic}> ") for line in node.log().splitlines() if line.startswith(f"{topic}> ")]
    assert lines[-1].endswith(r"[a\n, [2, 0]]"), lines
    assert lines[0].startswith("+I["), lines


def test_a_job_may_not_read_its_own_dead_letters(node: Node, topic: str, tmp_path: Path):
    path = tmp_path / "loop.sql"
    path.write_text(
        ";\n".join([f"SET 'skidway.dead-letter-topic' = '{topic}'", table("t", "n INT", topic), *copy(topic)])
    )
    assert "its dead letters need another" in node.cli("job", "submit", path, status=1).stderr
