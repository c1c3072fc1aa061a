"""What follows the wall clock, or rows that come late, on a real node."""

import json
import sys
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

import pytest

from harness import librdkafka, partitions, programs
from harness.node import Node
from harness.waiting import wait_for_value, wait_until
from jobs.scripts import output, submit, table

pytestmark = pytest.mark.skidway_only

NEXMARK = Path(__file__).resolve().parents[2] / "examples/nexmark"


def upserts(topic: str, columns: str, key: str) -> str:
    options = f"'connector'='upsert-kafka', 'topic'='{topic}-out', 'key.format'='csv', 'value.format'='csv'"
    return f"CREATE TABLE o ({columns}, PRIMARY KEY ({key}) NOT ENFORCED) WITH ({options})"


def feed(node: Node, job: str, topic: str, *values: bytes) -> None:
    """Returns once the job has committed them."""
    before = node.cli_json("job", "describe", job)["records_in"]
    librdkafka.write(node.address, topic, values)
    wait_for_value("the records", lambda: node.cli_json("job", "describe", job)["records_in"], before + len(values))


def test_allowed_lateness_updates_a_window_until_it_is_over(node: Node, topic: str):
    partitions.create_topic(node.address, topic)
    submit(
        node,
        topic,
        "SET 'skidway.allowed-lateness' = '2 s'",
        f"SET 'skidway.dead-letter-topic' = '{topic}-dead'",
        table("t", "n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts", topic),
        upserts(topic, "ends BIGINT, total INT", "ends"),
        "INSERT INTO o SELECT EXTRACT(SECOND FROM window_end), SUM(n) "
        "FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND) GROUP BY window_start, window_end",
    )
    for value in (b"1,500", b"2,1500", b"4,600", b"8,3000", b"16,700", b"32,1100"):
        feed(node, topic, topic, value)
    assert librdkafka.read_values(node.address, f"{topic}-out") == [b"1,1", b"1,5", b"2,2", b"2,34"]
    assert librdkafka.read_values(node.address, f"{topic}-dead") == [b"16,700"]
    node.cli("job", "delete", topic)


@pytest.mark.parametrize(
    ("setting", "hint", "second"),
    [
        ("1 ms", "", b"a,2"),
        ("1 h", "/*+ STATE_TTL('t' = '1 ms') */", b"a,2"),
        ("1 ms", "/*+ STATE_TTL('t' = '0') */", b"a,3"),
    ],
)
def test_a_group_is_forgotten_after_its_time_to_live(node: Node, topic: str, setting: str, hint: str, second: bytes):
    partitions.create_topic(node.address, topic)
    submit(
        node,
        topic,
        f"SET 'table.exec.state.ttl' = '{setting}'",
        table("t", "k STRING, n INT", topic),
        upserts(topic, "k STRING, total INT", "k"),
        f"INSERT INTO o SELECT {hint} k, SUM(n) FROM t GROUP BY k",
    )
    feed(node, topic, topic, b"a,1")
    time.sleep(0.002)
    feed(node, topic, topic, b"a,2")
    assert librdkafka.read_values(node.address, f"{topic}-out") == [b"a,1", second]
    node.cli("job", "delete", topic)


def test_an_interval_join_by_processing_time_pairs_only_rows_that_came_close_together(node: Node, topic: str):
    partitions.create_topic(node.address, topic)
    query = (
        "INSERT INTO o SELECT '{0}', a.n, b.n FROM (SELECT * FROM t WHERE n < 10) a "
        "LEFT JOIN (SELECT * FROM t WHERE n >= 10) b ON a.k = b.k "
        "AND b.now BETWEEN a.now AND a.now + INTERVAL '{1}' {0}"
    )
    submit(
        node,
        topic,
        table("t", "k STRING, n INT, now AS PROCTIME()", topic),
        table("o", "reach STRING, a INT, b INT", f"{topic}-out"),
        "EXECUTE STATEMENT SET BEGIN " + query.format("SECOND", "0.05"),
        query.format("HOUR", "1"),
        "END",
    )
    feed(node, topic, topic, b"a,1")
    wait_for_value("the padded row", lambda: output(node, topic), [b"SECOND,1,"])
    feed(node, topic, topic, b"a,10")
    assert output(node, topic) == [b"HOUR,1,10", b"SECOND,1,"]
    node.cli("job", "delete", topic)


def test_nexmark_q12_counts_each_bid_once_in_windows_of_the_wall_clock(new_node):
    node = new_node().start()
    events = programs.run(sys.executable, NEXMARK / "generate.py", 2000).stdout.splitlines()
    bids = Counter(bid["bidder"] for event in events if (bid := json.loads(event).get("bid")))
    partitions.create_topic(node.address, "nexmark", 2)
    librdkafka.write(node.address, "nexmark", [event.encode() for event in events])
    tables = (NEXMARK / "events.sql").read_text()
    unbounded = "\n".join(line for line in tables.splitlines() if "scan.bounded.mode" not in line)
    submit(node, "q12", unbounded + (NEXMARK / "q12.sql").read_text())

    def counted() -> list[dict[str, Any]] | None:
        rows = [json.loads(value) for value in librdkafka.read_values(node.address, "nexmark_q12")]
        return rows if sum(row["bid_count"] for row in rows) >= bids.total() else None

    totals: Counter[int] = Counter()
    for row in wait_until("the windows to fire", counted):
        totals[row["bidder"]] += row["bid_count"]
        start, end = (datetime.fromisoformat(f"{row[name]}Z").timestamp() for name in ("starttime", "endtime"))
        assert (start % 10, end - start) == (0, 10), row
        assert time.time() - 600 < end <= time.time(), row
    assert totals == bids != {}
