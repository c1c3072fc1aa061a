"""With a steady set of keys, a windowed job's memory and changelog do not grow with its input."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.request import urlopen

import pytest

from harness import librdkafka, partitions
from harness.node import Node
from harness.waiting import wait_for_value, wait_until
from jobs.scripts import submit, table

pytestmark = [pytest.mark.skidway_only, pytest.mark.scales]

TIME = "DESCRIPTOR(ts), INTERVAL '1' SECOND"
WINDOWS = [
    f"TUMBLE(TABLE t, {TIME})",
    f"HOP(TABLE t, {TIME}, INTERVAL '4' SECOND)",
    f"CUMULATE(TABLE t, {TIME}, INTERVAL '4' SECOND)",
    "SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), INTERVAL '0.5' SECOND)",
]
MIB = 1 << 20


def changelog_bytes(node: Node) -> int:
    total = 0
    for segment in node.data_dir.glob("__skidway-job-*/*.log"):
        with suppress(FileNotFoundError):
            total += segment.stat().st_size
    return total


def counter(node: Node, name: str) -> int:
    with urlopen(f"http://{node.http}/api/v1/jobs/level", timeout=60) as answer:
        return int(json.load(answer)[name])


def test_memory_and_changelog_stay_level_over_ten_times_the_input(new_node: Callable[..., Node], full_size: bool):
    """A step is one row for each key, a second later than the last, so it closes a window of each kind for each."""
    # At full size the usual input lasts long enough for the changelog and the local store to settle unaided.
    keys, steps, step_seconds = (1000, 180, 1.0) if full_size else (400, 30, 0.05)
    node = new_node({} if full_size else {"log.cleaner.backoff.ms": 50, "job.state.checkpoint.ms": 200}).start()
    partitions.create_topic(node.address, "in")
    aggregate = "INSERT INTO o SELECT k, SUM(n), COUNT(DISTINCT n) FROM {} GROUP BY k, window_start, window_end"
    submit(
        node,
        "level",
        "SET 'parallelism.default' = '2'",
        table("t", "k STRING, n INT, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '0.001' SECOND", "in"),
        table("o", "k STRING, total INT, kinds BIGINT", "out"),
        "EXECUTE STATEMENT SET BEGIN " + ";".join(map(aggregate.format, WINDOWS)),
        "END",
    )
    if not full_size:
        changelog = next(node.data_dir.glob("__skidway-job-*")).name.rpartition("-")[0]
        node.cli("topic", "alter-config", changelog, "-c", "segment.ms=200", "-c", "delete.retention.ms=200")

    producer = librdkafka.new_producer(node.address)
    memory, stored = [], []
    for step in range(10 * steps):
        due = time.monotonic() + step_seconds
        rows = [{"value": b"key-%d,%d,%d" % (key, step, step * 1000)} for key in range(keys)]
        librdkafka.deliver(producer, "in", rows)
        wait_for_value("the step's commit", lambda: counter(node, "records_in"), (step + 1) * keys)
        time.sleep(max(0, due - time.monotonic()))
        memory.append(node.peak_memory_bytes("RssAnon"))
        stored.append(changelog_bytes(node))

    for name, sizes in (("memory", memory), ("changelog", stored)):
        peaks = [max(sizes[start : start + steps]) / MIB for start in range(0, len(sizes), steps)]
        print(f"peak {name} in each tenth, MiB:", *(f"{peak:.1f}" for peak in peaks))
    assert counter(node, "records_out") >= len(WINDOWS) * keys * (10 * steps - 2)
    assert max(memory) <= 1.25 * max(memory[:steps]) + 4 * MIB
    # Compaction runs beside the job, so a busy machine may need a moment more.
    level = 1.5 * max(stored[:steps])
    wait_until("the changelog to be as small as after the usual input", lambda: changelog_bytes(node) <= level)
    assert not full_size or max(stored) <= level
