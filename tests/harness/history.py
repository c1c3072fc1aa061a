"""What clients did and saw under faults, and the checker that says whether the cluster kept its promises.

A producer sends events numbered from 0, each partition's in rising order. A copier copies them in transactions, some of
which it aborts, to the same partition of another topic. A job counts and sums them by shard and window.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

SHARDS = 7
EVENTS_PER_WINDOW = 100


class Seen(NamedTuple):
    """A record as a `read_committed` consumer got it. A copy carries the number of its transaction."""

    partition: int
    offset: int
    event: int
    transaction: int | None = None


class Total(NamedTuple):
    window: int
    shard: int
    events: int
    sum: int


class Outcome(Enum):
    COMMITTED = "committed"
    ABORTED = "aborted"
    UNKNOWN = "unknown"


@dataclass
class Transaction:
    events: list[int]
    outcome: Outcome = Outcome.UNKNOWN


@dataclass
class History:
    sent: int = 0
    # Events from this one on only close the job's windows.
    first_closing: int = 0
    # Each event's partition and offset; the offset is negative if the client was not told.
    acknowledged: dict[int, tuple[int, int]] = field(default_factory=dict)
    # A failed send may still have been stored.
    failed: dict[int, str] = field(default_factory=dict)
    transactions: list[Transaction] = field(default_factory=list)
    # What consumers read while the faults went on.
    events_seen: list[Seen] = field(default_factory=list)
    copies_seen: list[Seen] = field(default_factory=list)
    totals_seen: list[Total] = field(default_factory=list)
    # What the topics held at the end.
    events: list[Seen] = field(default_factory=list)
    copies: list[Seen] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)


def expected_totals(history: History) -> list[Total]:
    groups: dict[tuple[int, int], list[int]] = defaultdict(list)
    for record in history.events:
        if record.event < history.first_closing:
            groups[record.event // EVENTS_PER_WINDOW, record.event % SHARDS].append(record.event)
    return [Total(*group, len(events), sum(events)) for group, events in groups.items()]


def check(history: History) -> list[str]:
    """One line for each kind of anomaly, with its count and first examples; none if all is well."""
    found = [
        *_check_log("event", history.events, history.events_seen, history.sent),
        *_check_log("copy", history.copies, history.copies_seen, history.sent),
        *_check_acknowledgements(history),
        *_check_copies(history),
        *_check_totals(history),
    ]
    listed = [(kind, list(cases)) for kind, cases in found]
    return [f"{kind}: {len(cases)}, such as {cases[:3]}" for kind, cases in listed if cases]


_Findings = Iterator[tuple[str, Iterable[object]]]


def _check_log(noun: str, final: list[Seen], seen: list[Seen], sent: int) -> _Findings:
    counts = Counter(record.event for record in final)
    yield f"duplicated {noun}", (event for event, count in counts.items() if count > 1)
    yield f"invented {noun}", (record for record in final if not 0 <= record.event < sent)
    neighbours = pairwise(sorted(final, key=lambda record: (record.partition, record.offset)))
    yield f"reordered {noun}", ((a, b) for a, b in neighbours if a.partition == b.partition and a.event > b.event)
    yield f"{noun} read and then lost", set(seen) - set(final)
    yield f"{noun} skipped by a reader", set(final) - set(seen)


def _check_acknowledgements(history: History) -> _Findings:
    stored = {(record.event, record.partition, record.offset) for record in history.events}
    present = {record.event for record in history.events}
    yield "lost event", (event for event in history.acknowledged if event not in present)
    told = ((event, *place) for event, place in history.acknowledged.items() if event in present and place[1] >= 0)
    yield "event not at its acknowledged offset", (each for each in told if each not in stored)


def _check_copies(history: History) -> _Findings:
    originals = {(record.partition, record.event) for record in history.events}
    copied = {(record.partition, record.event) for record in history.copies}
    yield "lost copy", originals - copied
    yield "copy with no original", copied - originals

    visible: dict[int | None, set[int]] = defaultdict(set)
    for record in history.copies + history.copies_seen:
        visible[record.transaction].add(record.event)
    states = [(number, each, visible[number]) for number, each in enumerate(history.transactions)]
    yield "aborted but read", (number for number, each, read in states if read and each.outcome is Outcome.ABORTED)
    yield "committed but lost", (n for n, each, read in states if not read and each.outcome is Outcome.COMMITTED)
    yield "torn transaction", (number for number, each, read in states if read and read != set(each.events))


def _check_totals(history: History) -> _Findings:
    expected = Counter(expected_totals(history))
    for when, rows in [("", history.totals), (" as first read", history.totals_seen)]:
        yield f"missing job output{when}", (expected - Counter(rows)).elements()
        yield f"wrong or repeated job output{when}", (Counter(rows) - expected).elements()
