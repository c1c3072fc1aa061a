"""What ten times the data, keys and partitions cost, as a multiple. Each size starts on an empty node."""

from collections.abc import Callable

from bench import queries, throughput, topics
from bench.engine import engine
from bench.scenario import Cost, Figure, Figures, Scenario, Size, repeated
from harness import partitions
from harness.cluster import Cluster

FACTOR = 10
# Given the tenths of the full size to use.
Work = Callable[[Cluster, Size, int], Cost]


def produce(cluster: Cluster, size: Size, tenths: int) -> Cost:
    partitions.create_topic(cluster.address, "growing", 20 * tenths)
    count = size.megabytes * 1000 * tenths // FACTOR
    return throughput.produce(cluster, size, "growing", throughput.random_kilobytes(), count)


def job(script: str) -> Work:
    def work(cluster: Cluster, size: Size, tenths: int) -> Cost:
        # The same span of time, so that each key has as many records and windows.
        count, partition_count = 2 * size.records * tenths // FACTOR, queries.PARTITIONS * tenths
        source = topics.fill(cluster, queries.clicks(count, per_second=200 * tenths), partition_count)
        with engine(cluster) as jobs:
            return queries.run(jobs, script, source, size, partition_count)[0]

    return work


WORK = {"produce": produce} | {name: job(script) for name, (script, _) in queries.QUERIES.items()}


def measure(cluster: Cluster, size: Size) -> Figures:
    def costs(work: Work, tenths: int) -> dict[str, float]:
        cluster[1].kill()
        cluster[1].wipe()
        cost = work(cluster.start(), size, tenths)
        return {"time": cost.seconds, "CPU": cost.cpu_seconds, "peak memory": cluster[1].peak_memory_bytes()}

    figures: Figures = {}
    for name, work in WORK.items():
        less, more = costs(work, 1), costs(work, FACTOR)
        figures |= {Figure(f"{name}, {what}", "times"): more[what] / less[what] for what in less}
    return figures


SCENARIOS = [
    Scenario("growth", "ten times the data, keys and partitions", repeated(measure), warm_up=0, skidway_only=True)
]
