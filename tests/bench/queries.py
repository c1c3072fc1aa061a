"""Bounded jobs from a JSON topic to a JSON topic. A small input's cost is taken from a large one's, so that starting
and stopping cancel out."""

import runpy
import statistics
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from json import dumps
from random import Random

from bench.engine import Engine, engine, is_upsert
from bench.scenario import OUTPUT, PEAK_MEMORY, Cost, Figure, Figures, Rounds, Scenario, Size
from bench.topics import digest, fill
from harness import librdkafka, partitions, programs
from harness.cluster import Cluster

PARTITIONS = 4
SMALL_SHARE = 20
NEXMARK = programs.ROOT / "examples/nexmark"
# Flink's result for q6 varies with its parallelism, and q12 follows the wall clock.
NEXMARK_QUERIES = [number for number in range(23) if number not in (6, 12)]

CONNECTOR = "'connector' = 'kafka', 'properties.bootstrap.servers' = 'localhost:9092', 'format' = 'json'"
CLICKS = f"""
CREATE TABLE clicks (id BIGINT, visitor STRING, page STRING, ms INT, ts TIMESTAMP(3),
  WATERMARK FOR ts AS ts - INTERVAL '1' SECOND)
  WITH ({CONNECTOR}, 'topic' = 'input', 'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset');
"""
TOTALS = f"""{CLICKS}
CREATE TABLE totals (name STRING, until_ts TIMESTAMP(3), clicks BIGINT, total_ms BIGINT, most_ms INT)
  WITH ({CONNECTOR}, 'topic' = 'output');
INSERT INTO totals SELECT {{0}}, window_end, COUNT(*), SUM(CAST(ms AS BIGINT)), MAX(ms)
FROM TABLE({{1}}) GROUP BY {{0}}, window_start, window_end;
"""
PROJECTION = f"""{CLICKS}
CREATE TABLE timings (id BIGINT, visitor STRING, page STRING, micros BIGINT, ts TIMESTAMP(3))
  WITH ({CONNECTOR}, 'topic' = 'output');
INSERT INTO timings SELECT id, visitor, page, CAST(ms AS BIGINT) * 1000, ts FROM clicks;
"""
TUMBLE = TOTALS.format("page", "TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' MINUTE)")
HOP = TOTALS.format("page", "HOP(TABLE clicks, DESCRIPTOR(ts), INTERVAL '20' SECOND, INTERVAL '1' MINUTE)")
SESSION = TOTALS.format("visitor", "SESSION(TABLE clicks PARTITION BY visitor, DESCRIPTOR(ts), INTERVAL '10' MINUTE)")

Events = Callable[[int], Iterable[bytes]]


def clicks(count: int, per_second: int = 1000) -> Iterator[bytes]:
    """Each page gets a click a second, and each visitor makes one in five minutes."""
    chance, start = Random(1).random, datetime(2026, 1, 1)
    line = b'{"id":%d,"visitor":"visitor-%d","page":"/products/%d","ms":%d,"ts":"%s.%03d"}'
    for second, first in enumerate(range(0, count, per_second)):
        stamp = str(start + timedelta(seconds=second)).encode()
        for number in range(first, min(first + per_second, count)):
            visitor, page, ms = chance() * 300 * per_second, chance() * per_second, chance() * 10_000
            yield line % (number, visitor, page, ms, stamp, (number - first) * 1000 // per_second)


def nexmark_events(count: int) -> Iterator[bytes]:
    event, chance = runpy.run_path(str(NEXMARK / "generate.py"))["event"], Random(1)
    return (dumps(event(number, timedelta(milliseconds=1), chance)).encode() for number in range(count))


def run(jobs: Engine, script: str, source: str, size: Size, sink_partitions: int = PARTITIONS) -> tuple[Cost, int]:
    """The cost and the digest of a script that reads the topic `input` and writes `output`."""
    sink, address = f"output-{uuid.uuid4().hex[:8]}", jobs.cluster.address
    partitions.create_topic(address, sink, sink_partitions, config={"file.delete.delay.ms": 0})
    script = script.replace("'input'", f"'{source}'").replace("'output'", f"'{sink}'")
    result = jobs.run(script, sink, size), digest(jobs.cluster, sink, is_upsert(script, sink))
    partitions.delete_topic(address, sink)
    return result


def compare(scripts: dict[str, tuple[str, float]], events: Events, share: float, mean: float | None = None) -> Rounds:
    """`scripts` gives each query's target too. The large input is `share` of the records asked for."""

    def rounds(cluster: Cluster, size: Size) -> Iterator[Figures]:
        large = max(SMALL_SHARE, int(size.records * share))
        counts = (large // SMALL_SHARE, large)
        sources, millions = [fill(cluster, events(count), PARTITIONS) for count in counts], (large - counts[0]) / 1e6
        size = replace(size, touched_megabytes=min(size.touched_megabytes, large // 2000))
        with engine(cluster) as jobs:
            run(jobs, next(iter(scripts.values()))[0], sources[1], size)
            # Flink loads and compiles an operator's classes when a job first uses it.
            for script, _ in scripts.values() if cluster[1].is_kafka else []:
                run(jobs, script, sources[0], replace(size, touched_megabytes=0))
            while True:
                figures: Figures = {}
                costs = []
                for name, (script, target) in scripts.items():
                    (less, _), (more, output) = (run(jobs, script, source, size) for source in sources)
                    if not output:
                        raise RuntimeError(f"{name} wrote nothing")
                    costs.append(max(more.cpu_seconds - less.cpu_seconds, 0.01) / millions)
                    figures[Figure(f"{name}, CPU", "s/million records", target)] = costs[-1]
                    figures[Figure(f"{name}, throughput", "1000 records/s")] = large / 1000 / more.seconds
                    figures[Figure(name, OUTPUT)] = output
                if mean:
                    figures[Figure("geometric mean, CPU", "s/million records", mean)] = statistics.geometric_mean(costs)
                yield figures | {PEAK_MEMORY: jobs.peak_memory_bytes() / 1e6}

    return rounds


def nexmark(cluster: Cluster, size: Size) -> Iterator[Figures]:
    partitions.create_topic(cluster.address, "side_input")
    lots = [{"key": key, "value": f"lot {key}", "since": "2024-05-06 00:00:00"} for key in range(10_000)]
    records = [{"key": dumps({"key": lot["key"]}), "value": dumps(lot)} for lot in lots]
    librdkafka.write(cluster.bootstrap, "side_input", records)
    tables, scripts = (NEXMARK / "events.sql").read_text().replace("'nexmark'", "'input'"), {}
    for name in (f"q{number}" for number in NEXMARK_QUERIES):
        scripts[name] = tables + (NEXMARK / f"{name}.sql").read_text().replace(f"'nexmark_{name}'", "'output'"), 1 / 2
    return compare(scripts, nexmark_events, 1 / 4, mean=1 / 5)(cluster, size)


QUERIES = {
    "projection": (PROJECTION, 1 / 8),
    "tumble": (TUMBLE, 1 / 8),
    "hop": (HOP, 1 / 8),
    "session": (SESSION, 1 / 5),
}
SCENARIOS = [
    Scenario("queries", "a projection and three window aggregates", compare(QUERIES, clicks, 1), warm_up=0),
    Scenario("nexmark", "each Nexmark query in turn", nexmark, warm_up=0),
]
