"""What ten times the data, keys and partitions cost, as a multiple."""

import uuid
from collections.abc import Iterator
from dataclasses import replace

from bench import queries, throughput, topics
from bench.engine import Engine
from bench.scenario import Cost, Figure, Figures, Scenario, Size
from harness import partitions
from harness.cluster import Cluster

FACTOR = 10
SCALES = (1, FACTOR)


def produce(cluster: Cluster, size: Size, scale: int) -> Cost:
    """The larger size is that of the `produce` scenario, since ten times that would measure the disk."""
    with throughput.scratch_topic(cluster, throughput.PARTITIONS * scale) as topic:
        return throughput.produce(cluster, size, topic, throughput.random_kilobytes(), size.megabytes * 100 * scale)


def job(cluster: Cluster, size: Size, scale: int, script: str, source: str) -> Cost:
    sink = f"output-{uuid.uuid4().hex[:8]}"
    partitions.create_topic(cluster.address, sink, queries.PARTITIONS * scale, config={"file.delete.delay.ms": 0})
    # Room for the larger size, since state on disk is other work.
    script = f"SET 'skidway.state.memory' = '8 gb';{script}"
    script = script.replace("'input'", f"'{source}'").replace("'output'", f"'{sink}'")
    topics.cache(cluster[1], source)
    touched = min(size.touched_megabytes, size.records // 3000) * scale
    cost = Engine(cluster, None).run(script, sink, replace(size, touched_megabytes=touched))
    if not sum(partitions.wait_served(cluster.address, sink)):
        raise RuntimeError("the job wrote nothing")
    partitions.delete_topic(cluster.address, sink)
    return cost


def rounds(cluster: Cluster, size: Size) -> Iterator[Figures]:
    # The same span of time at both sizes, so that a key has as many records and windows.
    inputs = {scale: queries.clicks(size.records * scale, per_second=1000 * scale) for scale in SCALES}
    sources = {scale: topics.fill(cluster, inputs[scale], queries.PARTITIONS * scale) for scale in SCALES}

    def costs(name: str, scale: int) -> dict[str, float]:
        cluster[1].stop()
        cluster.start()
        if name == "produce":
            cost = produce(cluster, size, scale)
        else:
            cost = job(cluster, size, scale, queries.QUERIES[name][0], sources[scale])
        return {"time": cost.seconds, "CPU": cost.cpu_seconds, "peak memory": cluster[1].peak_memory_bytes()}

    while True:
        figures: Figures = {}
        for name in ["produce", *queries.QUERIES]:
            less, more = (costs(name, scale) for scale in SCALES)
            figures |= {Figure(f"{name}, {what}", "times"): more[what] / less[what] for what in less}
        yield figures


SCENARIOS = [
    Scenario(
        "growth",
        "ten times the data, keys and partitions",
        rounds,
        warm_up=0,
        skidway_only=True,
        # Each size gets a new process, which would otherwise begin by checking the inputs of both.
        settings={"log.scrub.interval.ms": -1},
    )
]
