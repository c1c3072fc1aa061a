"""A windowed job on three nodes, whose own node is lost again and again while input flows."""

from collections.abc import Callable

import pytest

from harness import librdkafka
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import wait_for_value, wait_until

pytestmark = pytest.mark.skidway_only

SUMS = """\
CREATE TABLE ticks (n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'kafka', 'topic' = 'ticks', 'format' = 'json');
CREATE TABLE sums (total INT) WITH ('connector' = 'kafka', 'topic' = 'sums', 'format' = 'json');

INSERT INTO sums SELECT SUM(n) FROM TUMBLE(TABLE ticks, DESCRIPTOR(ts), INTERVAL '10' SECOND)
GROUP BY window_start, window_end;
"""


def test_a_job_moves_off_a_lost_node_with_its_open_window(new_cluster: Callable[..., Cluster], tmp_path):
    cluster = new_cluster().start()
    script = tmp_path / "sums.sql"
    script.write_text(SUMS)
    cluster[1].cli("topic", "create", "ticks")
    cluster[2].cli("job", "submit", script, "--parallelism", 3)

    def host(asked: Node) -> int | None:
        job = asked.cli_json("job", "describe", "sums")
        return job["node"] if job["state"] == "running" else None

    def tick(first: int, end: int) -> None:
        ticks = [b'{"n":%d,"ts":%d}' % (n, n * 1000) for n in range(first, end)]
        librdkafka.write(cluster.address, "ticks", ticks)

    tick(0, 15)
    for window, lose in enumerate((Node.kill, Node.stop, Node.kill), start=1):
        old = cluster[wait_until("the job to run", lambda: host(cluster[1]))]
        tick(window * 10 + 5, window * 10 + 7)
        lose(old)
        witness = cluster.others(old)[0]
        wait_until("the job to move", lambda old=old, witness=witness: host(witness) not in (None, old.id))
        tick(window * 10 + 7, window * 10 + 15)
        totals = [b'{"total":%d}' % sum(range(start, start + 10)) for start in range(0, window * 10 + 1, 10)]
        wait_for_value("the sums", lambda: librdkafka.read_values(cluster.address, "sums"), totals)
        cluster.start().wait_in_sync()

    cluster[3].cli("job", "stop", "sums")
    job = cluster[3].cli_json("job", "describe", "sums")
    assert (job["records_out"], job["late_records"]) == (4, 0)
