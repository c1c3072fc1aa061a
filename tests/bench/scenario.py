"""What a scenario is, and the means of measuring that all of them share."""

import mmap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.cluster import Cluster

# Longer than the interval of Skidway's background flush, whose cost belongs to the work.
SETTLE_SECONDS = 1.5


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str


Figures = dict[Figure, float]


@dataclass(frozen=True)
class Size:
    megabytes: int
    touched_megabytes: int


@dataclass(frozen=True)
class Scenario:
    """`measure` runs one round on a running cluster, and leaves it running and as empty as it found it."""

    name: str
    summary: str
    measure: Callable[[Cluster, Size], Figures]
    nodes: int = 1
    needs_warm_jvm: bool = True
    skidway_only: bool = False
    settings: dict[str, object] = field(default_factory=dict)


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0


def touch_memory(megabytes: int) -> None:
    """On a virtual machine a page's first use is dear, and would be charged to whichever broker met it."""
    if megabytes:
        with mmap.mmap(-1, megabytes << 20, flags=mmap.MAP_PRIVATE) as pages:
            for at in range(0, len(pages), mmap.PAGESIZE):
                pages[at] = 1


@contextmanager
def metered(cluster: Cluster, size: Size) -> Iterator[Cost]:
    """The wall time of a block, and the user and system CPU time that all nodes spend on it."""
    touch_memory(size.touched_megabytes)
    cost, used, started = Cost(), sum(node.cpu_seconds() for node in cluster), time.perf_counter()
    yield cost
    cost.seconds = time.perf_counter() - started
    time.sleep(SETTLE_SECONDS)
    cost.cpu_seconds = sum(node.cpu_seconds() for node in cluster) - used
