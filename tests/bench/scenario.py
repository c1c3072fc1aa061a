"""What a scenario is, and the means of measuring that all of them share."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bench.pages import warm_pages
from harness.cluster import Cluster

# Longer than the interval of Skidway's background flush, whose cost belongs to the work.
SETTLE_SECONDS = 1.5


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    # The most that Skidway's should be, as a share of the peer's.
    target: float | None = None


Figures = dict[Figure, float]
PEAK_MEMORY = Figure("peak memory", "MB")
# The unit of a digest of a job's output, which must be the same in every round and on both sides.
OUTPUT = "output"


@dataclass(frozen=True)
class Size:
    megabytes: int
    touched_megabytes: int
    records: int = 0


# Yields one round's figures after another from a running cluster, for as long as it is asked.
Rounds = Callable[[Cluster, Size], Iterator[Figures]]


def repeated(measure: Callable[[Cluster, Size], Figures]) -> Rounds:
    """For a round that leaves the cluster running, and as empty as it found it."""
    return lambda cluster, size: (measure(cluster, size) for _ in itertools.count())


@dataclass(frozen=True)
class Scenario:
    name: str
    summary: str
    rounds: Rounds
    nodes: int = 1
    # Rounds that are discarded, so that the JVM is warm.
    warm_up: int = 3
    skidway_only: bool = False
    settings: dict[str, object] = field(default_factory=dict)


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0


def percentile(values: list[float], percent: int) -> float:
    return statistics.quantiles(values, n=100)[percent - 1]


@contextmanager
def metered(cluster: Cluster, size: Size, other_cpu_seconds: Callable[[], float] = float) -> Iterator[Cost]:
    """The wall time of a block, and the user and system CPU time that all nodes and any other server spend on it."""

    def cpu_seconds() -> float:
        return sum(node.cpu_seconds() for node in cluster) + other_cpu_seconds()

    with warm_pages(size.touched_megabytes):
        cost, used, started = Cost(), cpu_seconds(), time.perf_counter()
        yield cost
        cost.seconds = time.perf_counter() - started
        time.sleep(SETTLE_SECONDS)
        cost.cpu_seconds = cpu_seconds() - used
