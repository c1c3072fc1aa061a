"""Every kind of state, timer and window of tests/guests/every-state, through kills and a rescale from 2 to 3."""

import json
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness import librdkafka
from harness.cluster import Cluster
from harness.waiting import wait_for_value
from jobs import records

pytestmark = [pytest.mark.skidway_only, pytest.mark.scales]

JOB = "every_state"
PARTITIONS = 3
KEYS = 20
EVENTS_PER_ROUND = 150

Event = tuple[str, int, int]


def expected_of_key(key: str, events: list[Event]) -> Iterator[list[Any]]:
    """The results that follow from one key's events alone."""
    recent: list[int] = []
    by_remainder: dict[int, int] = {}
    numbers = [number for _, _, number in events]
    for count, number in enumerate(numbers, 1):
        recent = [*(recent if count % 4 else []), number]
        by_remainder.pop((number + 1) % 3, None)
        by_remainder[number % 3] = number
        last = [numbers[count - 2] % 256] if count > 1 else None
        pairs = sorted(map(list, by_remainder.items()))
        yield ["keyed", number, count, last, recent, pairs, sum(numbers[:count]), [numbers[0], number]]
        yield ["processing timer", number, True]
        yield ["task", number]
        if count % 5 == 0:
            yield ["count", numbers[count - 5 : count]]
    yield from (["event timer", key, at + 500] for at in {at for _, at, _ in events})

    sliding, sessions = defaultdict(list), []
    for _, at, number in events:
        for start in (at // 1000 * 1000, at // 1000 * 1000 - 1000):
            sliding[start].append(number)
        if sessions and at <= sessions[-1][3]:
            sessions[-1][3], sessions[-1][4][1] = at + 150, number
        else:
            sessions.append(["session", key, at, at + 150, [number, number]])
    yield from (["sliding", key, start, start + 2000, [held[0], held[-1]]] for start, held in sliding.items())
    yield from sessions


def test_results_are_exact_through_kills_and_a_rescale(
    new_cluster: Callable[..., Cluster], wasm: Callable[[str], Path], chance: random.Random, full_size: bool
):
    cluster = new_cluster().start()
    node = cluster[1]
    records.create_topics(node.address, {"events": PARTITIONS, "notes": 1})
    node.cli("job", "submit", wasm("every-state"), "--parallelism", 2)
    events: list[Event] = []
    notes: list[str] = []

    def results(kind: str | None = None) -> list[list[Any]]:
        found = map(json.loads, librdkafka.read_values(node.address, "results"))
        return [result for result in found if kind in (None, result[0])]

    def send(batch: list[Event]) -> None:
        placed = [{"value": event, "partition": int(event[0]) % PARTITIONS} for event in batch]
        records.produce(cluster.bootstrap, "events", placed)

    def run_round(kill: bool) -> None:
        # No two times lie exactly a session's gap apart: whether those are one session depends on the watermark.
        numbers = range(len(events), len(events) + EVENTS_PER_ROUND)
        events.extend((str(chance.randrange(KEYS)), number * 16, number) for number in numbers)
        send(events[numbers.start :])
        if kill:
            job = node.cli_json("job", "describe", JOB)
            victims = list(cluster) if chance.random() < 0.25 else [cluster[job["node"] or 1]]
            time.sleep(chance.uniform(0, 0.3))
            for victim in victims:
                victim.kill()
            cluster.start()
        wait_for_value("each event to reach a task", lambda: len(results("task")), len(events))

    def held(tasks: int) -> list[list[Any]]:
        """What each task says that it holds, once that is checked against all events and notes so far."""
        notes.append(f"note {len(notes):03}")
        records.produce(cluster.bootstrap, "notes", [{"value": notes[-1]}])
        wait_for_value("all answers", lambda: sum(said[1] == notes[-1] for said in results("held")), tasks)
        answers = sorted(said[2:] for said in results("held") if said[1] == notes[-1])
        assert [(task, heard) for task, heard, *_ in answers] == [(task, notes) for task in range(tasks)]
        for kind in (2, 3):
            assert sorted(number for answer in answers for number in answer[kind]) == list(range(len(events)))
        return answers

    rounds = 15 if full_size else 2
    run_round(kill=False)
    first = held(2)
    for _ in range(rounds):
        run_round(kill=True)
    for (_, _, earlier, *_), (_, _, later, *_) in zip(first, held(2), strict=True):
        assert later[: len(earlier)] == earlier, "a task gets its own list back"

    node.cli("job", "rescale", JOB, "--parallelism", 3)
    for task, _, split, union, union_at_open in held(3):
        assert (len(split), union_at_open) == (len(events) // 3, len(events))
        assert sorted(union) == list(range(task, len(events), 3))
    for _ in range(rounds):
        run_round(kill=True)
    held(3)

    ends = [{"value": ["end", 10**9, 0], "partition": index} for index in range(PARTITIONS)]
    records.produce(cluster.bootstrap, "events", ends)
    by_key = {key: [event for event in events if event[0] == key] for key, _, _ in events}
    expected = Counter(json.dumps(result) for key in by_key for result in expected_of_key(key, by_key[key]))

    def differences() -> dict[str, object]:
        found = results()
        exact = Counter(json.dumps(result) for result in found if result[0] not in ("held", "by clock"))
        by_clock = sorted(number for result in found if result[0] == "by clock" for number in result[1])
        return {
            "missing": expected - exact,
            "extra": exact - expected,
            "by clock": by_clock == list(range(len(events))),
        }

    wait_for_value("every result, once", differences, {"missing": {}, "extra": {}, "by clock": True})
    job = node.cli_json("job", "describe", JOB)
    assert (job["state"], job["late_records"]) == ("running", 0)
