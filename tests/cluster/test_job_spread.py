"""One job on several nodes: where its tasks go, what holds them back, and how they leave a node."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import pytest

from harness import librdkafka, partitions
from harness.cluster import Cluster
from harness.node import Node
from harness.waiting import wait_for_value, wait_until

pytestmark = pytest.mark.skidway_only

KEYS = 20
SUMS = f"""\
CREATE TABLE ticks (n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts)
  WITH ('connector' = 'kafka', 'topic' = 'ticks', 'format' = 'json');
CREATE TABLE sums (total INT) WITH ('connector' = 'kafka', 'topic' = 'sums', 'format' = 'json');

INSERT INTO sums SELECT SUM(n) FROM TUMBLE(TABLE ticks, DESCRIPTOR(ts), INTERVAL '60' SECOND)
GROUP BY MOD(n, {KEYS}), window_start, window_end;
"""

# The source only copies bytes, and the tasks after the shuffle hash each of them ten times.
DIGESTS = """\
CREATE TABLE pages (body STRING, id BIGINT METADATA FROM 'offset' VIRTUAL, arrived AS PROCTIME())
  WITH ('connector' = 'kafka', 'topic' = 'pages', 'format' = 'raw');
CREATE TABLE digests (digest STRING) WITH ('connector' = 'kafka', 'topic' = 'digests', 'format' = 'raw');

INSERT INTO digests SELECT SHA256(REPEAT(body, 9 + CAST(place AS INT))) FROM (
  SELECT body, ROW_NUMBER() OVER (PARTITION BY id ORDER BY arrived) AS place FROM pages
) WHERE place = 1;
"""

PAIRS = """\
CREATE TABLE words (word STRING) WITH ('connector' = 'kafka', 'topic' = 'words', 'format' = 'raw');
CREATE TABLE pairs (pair STRING) WITH ('connector' = 'kafka', 'topic' = 'pairs', 'format' = 'raw');

INSERT INTO pairs SELECT a.word || b.word FROM words a JOIN words b ON CHAR_LENGTH(a.word) = CHAR_LENGTH(b.word);
"""


def submit(node: Node, folder: Path, name: str, sql: str, parallelism: int) -> Any:
    script = folder / f"{name}.sql"
    script.write_text(sql)
    node.cli("job", "submit", script, "--parallelism", parallelism)
    return node.cli_json("job", "describe", name)


def nodes_of(job: Any) -> set[int]:
    return {task["node"] for task in job["tasks"]}


def wait_nodes(asked: Node, wanted: set[int]) -> None:
    wait_for_value("the tasks' nodes", lambda: nodes_of(asked.cli_json("job", "describe", "sums")), wanted)


def heap_bytes(cluster: Cluster) -> int:
    """What the nodes have resident together, without the program's own pages."""
    return sum(each.rss - each.shared for each in (psutil.Process(node.process.pid).memory_info() for node in cluster))


def tick(node: Node, first: int, end: int) -> None:
    ticks = [{"value": b'{"n":%d,"ts":%d}' % (n, n * 1000), "partition": n % 3} for n in range(first, end)]
    librdkafka.write(node.address, "ticks", ticks, librdkafka.QUICK_RETRIES)


def wait_sums(node: Node, windows: int) -> None:
    def totals() -> list[int]:
        return sorted(json.loads(value)["total"] for value in librdkafka.read_values(node.address, "sums"))

    expected = [
        sum(range(60 * window + key, 60 * window + 60, KEYS)) for window in range(windows) for key in range(KEYS)
    ]
    wait_for_value("the sums", totals, expected)


def test_tasks_spread_with_sources_at_their_leaders_and_stay_when_leaders_move(
    new_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    cluster = new_cluster().start()
    partitions.create_topic(cluster.address, "ticks", placement=[[2, 3, 1], [3, 1, 2], [1, 2, 3]])
    job = submit(cluster[1], tmp_path, "sums", SUMS, 6)
    assert {task["partitions"][0]: task["node"] for task in job["tasks"] if task["partitions"]} == {
        "ticks-0": 2,
        "ticks-1": 3,
        "ticks-2": 1,
    }
    assert sorted(task["node"] for task in job["tasks"] if not task["partitions"]) == [1, 1, 2, 2, 3, 3]
    lines = [line.split() for line in cluster[2].cli("job", "describe", "sums").stdout.splitlines()]
    assert ["Source", "ticks", "1", "3", "ticks-1"] in lines
    tick(cluster[1], 0, 90)
    wait_sums(cluster[1], 1)

    for topic in ("ticks", "sums"):
        leader = cluster.leader(topic)
        others = ",".join(str(node.id) for node in cluster.others(leader))
        cluster[1].cli("cluster", "reassign", topic, "--brokers", others, "-r", 2)
        cluster.wait_in_sync()
        assert cluster.leader(topic) is not leader
    tick(cluster[1], 90, 150)
    wait_sums(cluster[1], 2)
    later = cluster[1].cli_json("job", "describe", "sums")
    assert (later["tasks"], later["restarts"]) == (job["tasks"], 0)


def test_a_paused_node_loses_its_tasks_commits_nothing_and_gets_tasks_again(
    new_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    cluster = new_cluster(settings={"job.rebalance.delay.ms": 0}).start()
    partitions.create_topic(cluster.address, "ticks", 3)
    submit(cluster[1], tmp_path, "sums", SUMS, 3)
    tick(cluster[1], 0, 30)
    for window, is_coordinator in enumerate((True, False), start=1):
        wait_nodes(cluster[1], {1, 2, 3})
        coordinator = cluster[cluster[1].cli_json("job", "describe", "sums")["node"]]
        paused = coordinator if is_coordinator else cluster.others(coordinator)[0]
        witness = cluster.others(paused)[0]
        tick(witness, window * 60 - 30, window * 60 + 10)
        paused.pause()
        wait_nodes(witness, {node.id for node in cluster.others(paused)})
        tick(witness, window * 60 + 10, window * 60 + 30)
        wait_sums(witness, window)
        paused.resume()
        cluster.wait_in_sync()

    wait_nodes(cluster[1], {1, 2, 3})
    cluster[1].cli("job", "stop", "sums")
    wait_sums(cluster[1], 2)
    assert cluster[1].cli_json("job", "describe", "sums")["records_out"] == 2 * KEYS


def test_decommissioning_a_node_moves_its_tasks_with_their_open_windows(
    new_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    cluster = new_cluster()
    cluster.add(4)
    partitions.create_topic(cluster.start().address, "ticks", placement=[[4, 1, 2], [1, 2, 3], [2, 3, 4]])
    assert nodes_of(submit(cluster[1], tmp_path, "sums", SUMS, 4)) == {1, 2, 3, 4}
    tick(cluster[1], 0, 90)
    wait_sums(cluster[1], 1)

    cluster[1].cli("cluster", "decommission", 4)
    wait_nodes(cluster[1], {1, 2, 3})
    tick(cluster[1], 90, 150)
    wait_sums(cluster[1], 2)


def test_slow_tasks_on_other_nodes_hold_a_source_back_in_bounded_memory(
    new_cluster: Callable[..., Cluster], tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    # Left alone, glibc keeps some tens of megabytes of freed buffers, and how many depends on the threads' timing.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", str(1 << 20))
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", str(128 << 10))
    # With no limit on an epoch's input, only credit stands between the source and all 200 MB.
    cluster = new_cluster(settings={"job.epoch.max.bytes": 1 << 30}).start()
    partitions.create_topic(cluster.address, "pages", placement=[[1]])
    page = os.urandom(5000).hex().encode()
    librdkafka.write(cluster.address, "pages", [page] * 20_000)
    used = [heap_bytes(cluster)]

    def has_progressed() -> bool:
        used.append(heap_bytes(cluster))
        return bool(cluster[1].cli_json("job", "describe", "digests")["records_out"] >= 1500)

    assert nodes_of(submit(cluster[1], tmp_path, "digests", DIGESTS, 3)) == {1, 2, 3}
    wait_until("several commits", has_progressed)
    assert max(used) - used[0] < 150e6


def test_a_job_whose_output_explodes_fails_alone(new_node: Callable[..., Node], tmp_path: Path) -> None:
    node = new_node({"job.epoch.max.output.bytes": 20 << 20}).start()
    partitions.create_topic(node.address, "ticks", 3)
    partitions.create_topic(node.address, "words")
    submit(node, tmp_path, "sums", SUMS, 1)
    submit(node, tmp_path, "pairs", PAIRS, 2)
    # Every word matches every other, which would make 8 GB.
    librdkafka.write(node.address, "words", [b"%040d" % n for n in range(10_000)], {"linger.ms": 1000})

    error = wait_until("the job to fail", lambda: node.cli_json("job", "describe", "pairs")["error"])
    assert "job.epoch.max.output.bytes" in error
    assert node.peak_memory_bytes() < 400e6
    tick(node, 0, 90)
    wait_sums(node, 1)


def test_the_tasks_of_a_job_with_very_many_yield_to_the_broker(new_node: Callable[..., Node], tmp_path: Path) -> None:
    node = new_node().start()
    process = psutil.Process(node.process.pid)
    partitions.create_topic(node.address, "ticks", 3)
    submit(node, tmp_path, "sums", "SET 'pipeline.max-parallelism' = '4096';" + SUMS, 4 * len(os.sched_getaffinity(0)))
    tick(node, 0, 90)
    wait_sums(node, 1)
    threads = [psutil.Process(thread.id) for thread in process.threads()]
    assert {(each.name().startswith("task-"), each.nice() > process.nice()) for each in threads} == {
        (True, True),
        (False, False),
    }
