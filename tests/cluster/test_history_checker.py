"""The checker passes a sound history, and names each anomaly that is planted in one."""

from collections.abc import Callable

import pytest

from harness.history import History, Outcome, Seen, Total, Transaction, check


def sound() -> History:
    """Six events on two partitions, and a seventh whose send failed. Transaction 2's commit was never answered."""
    events = [Seen(event % 2, event // 2, event) for event in range(6)]
    copies = [Seen(each.partition, 10 + each.offset, each.event, 1 if each.event < 4 else 2) for each in events]
    totals = [Total(0, event, 1, event) for event in range(4)]
    return History(
        sent=7,
        first_closing=4,
        acknowledged={each.event: (each.partition, each.offset) for each in events},
        failed={6: "timed out"},
        transactions=[
            Transaction([0, 1, 2, 3], Outcome.ABORTED),
            Transaction([0, 1, 2, 3], Outcome.COMMITTED),
            Transaction([4, 5], Outcome.UNKNOWN),
            Transaction([4, 5], Outcome.UNKNOWN),
        ],
        events_seen=events + events[:2],
        copies_seen=list(copies),
        totals_seen=list(totals),
        events=events,
        copies=copies,
        totals=totals,
    )


def swap_events(records: list[Seen]) -> None:
    records[0], records[2] = records[0]._replace(event=2), records[2]._replace(event=0)


def drop_transaction(history: History) -> None:
    del history.copies[:4], history.copies_seen[:4]


PLANTED: dict[str, Callable[[History], object]] = {
    "lost event": lambda past: past.events.pop(),
    "duplicated event": lambda past: past.events.append(Seen(1, 3, 5)),
    "invented event": lambda past: past.events.append(Seen(1, 3, 99)),
    "reordered event": lambda past: swap_events(past.events),
    "event not at its acknowledged offset": lambda past: past.acknowledged.update({4: (0, 7)}),
    "event read and then lost": lambda past: past.events_seen.append(Seen(0, 3, 6)),
    "event skipped by a reader": lambda past: past.events_seen.pop(3),
    "lost copy": lambda past: past.copies.pop(),
    "duplicated copy": lambda past: past.copies.extend([Seen(0, 20, 4, 3), Seen(1, 20, 5, 3)]),
    "reordered copy": lambda past: swap_events(past.copies),
    "copy with no original": lambda past: past.copies.append(Seen(0, 20, 6, 2)),
    "copy read and then lost": lambda past: past.copies_seen.append(Seen(0, 20, 4, 3)),
    "copy skipped by a reader": lambda past: past.copies_seen.pop(0),
    "aborted but read": lambda past: past.copies_seen.append(Seen(0, 0, 0, 0)),
    "committed but lost": drop_transaction,
    "torn transaction": lambda past: past.transactions[2].events.append(6),
    "missing job output": lambda past: past.totals.pop(),
    "wrong or repeated job output": lambda past: past.totals.append(past.totals[0]),
    "wrong or repeated job output as first read": lambda past: past.totals_seen.append(Total(0, 1, 2, 2)),
}


def test_a_sound_history_passes():
    assert check(sound()) == []


def test_an_acknowledgement_with_no_offset_only_needs_its_event():
    history = sound()
    history.acknowledged[3] = (1, -1)
    assert check(history) == []


@pytest.mark.parametrize("anomaly", PLANTED)
def test_a_planted_anomaly_is_named(anomaly: str):
    history = sound()
    PLANTED[anomaly](history)
    assert anomaly in [line.partition(":")[0] for line in check(history)]
