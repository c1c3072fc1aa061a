"""Paging, searching and producing through the HTTP API, from a node that need not lead the partitions."""

import base64
import random
from typing import Any

import pytest

from harness import api, batches, librdkafka, partitions
from harness.cluster import Cluster
from harness.coordinators import Transactions
from harness.node import Node
from harness.waiting import wait_for_value, wait_until

pytestmark = pytest.mark.skidway_only


def place(record: Any) -> tuple[int, int]:
    return record["partition"], int(record["offset"])


def walk(node: Node, topic: str, direction: str, limit: int) -> list[Any]:
    """Every page from one end to the other, oldest record first."""
    start = {"from": "start" if direction == "newer" else "end"}
    pages = [api.get(node, f"/topics/{topic}/records", limit=limit, **start)]
    while cursor := pages[-1][direction]:
        pages.append(api.get(node, f"/topics/{topic}/records", cursor=cursor, direction=direction, limit=limit))
    assert all(len(page["records"]) == limit for page in pages[:-1])
    return [record for page in (pages if direction == "newer" else pages[::-1]) for record in page["records"]]


def search(node: Node, topic: str, text: str, **query: Any) -> tuple[list[Any], list[Any]]:
    events = api.lines(node, f"/topics/{topic}/search", text=text, **query)
    return [each["record"] for each in events if each["kind"] == "match"], events


@pytest.mark.parametrize("disorder", [0, 500])
def test_paging_either_way_gives_every_record_once(cluster: Cluster, topic: str, chance: random.Random, disorder: int):
    partitions.create_topic(cluster.address, topic, 4)
    times = [batches.now_ms() - 10_000 + 10 * number + chance.randint(0, disorder) for number in range(230)]
    records = [{"value": b"%d" % time, "timestamp": time, "partition": chance.choice([0, 0, 1, 3])} for time in times]
    written = sorted(
        map(librdkafka.position, librdkafka.write(cluster.bootstrap, topic, records, {"compression.type": "lz4"}))
    )
    for direction, limit in [("newer", 7), ("older", 7), ("older", 100), ("newer", 230)]:
        found = walk(chance.choice(list(cluster)), topic, direction, limit)
        assert sorted(map(place, found), key=lambda at: at[0]) == written
        assert disorder or [record["timestamp"] for record in found] == times


def test_a_page_starts_at_an_offset_or_a_time_and_leads_back(node: Node, topic: str):
    partitions.create_topic(node.address, topic)
    first_ms = batches.now_ms() - 60_000
    librdkafka.write(node.address, topic, [{"value": b"%d" % at, "timestamp": first_ms + at} for at in range(40)])

    def page(**query: Any) -> Any:
        return api.get(node, f"/topics/{topic}/records", limit=3, **query)

    def values(**query: Any) -> list[int]:
        return [int(record["value"]) for record in page(**query)["records"]]

    starts = ["end", "start", "17", "-5", f"@{first_ms + 30}", "@2001-01-01T00:00:00Z", "999"]
    assert [values(**{"from": start})[:1] for start in starts] == [[37], [0], [17], [35], [30], [0], []]
    assert values(cursor=page(**{"from": "17"})["older"], direction="older") == [14, 15, 16]
    assert (page()["newer"], page(**{"from": "start"})["older"]) == (None, None)
    for query, status, cause in [
        ({"from": "soon"}, 422, "no position"),
        ({"cursor": "x"}, 422, "cursor"),
        ({"limit": 0}, 422, "limit"),
        ({"partition": 1}, 404, "partitions 0 to 0"),
        ({"form": "end"}, 400, "form"),
    ]:
        assert cause in api.refusal(node, "GET", f"/topics/{topic}/records", status, **query)


def test_aborted_and_open_transactions_are_not_shown_however_long(partition: partitions.Partition, node: Node):
    writer = Transactions(node.address, partition.topic)
    writer.init()
    partition.append(batches.build([b"before"]))
    for _ in range(40):
        writer.write(partition, *[b"aborted" * 20] * 500)
    writer.end(commit=False)
    partition.append(batches.build([b"after"]))
    wait_for_value("the marker", lambda: partition.offset(committed=True), 20_003)
    writer.write(partition, b"open")
    for direction in ("older", "newer"):
        assert [record["value"] for record in walk(node, partition.topic, direction, 1)] == ["before", "after"]
    assert search(node, partition.topic, "aborted")[0] == []
    assert "no committed record" in api.refusal(node, "GET", f"/topics/{partition.topic}/records/0/5", 404)
    open_now = api.named(api.get(node, "/transactions")["transactions"], partition.topic, "id")
    assert (open_now["state"], open_now["partitions"]) == ("Ongoing", {partition.topic: [0]})


def test_a_search_finds_text_anywhere_and_goes_on_from_its_cursor(cluster: Cluster, topic: str):
    partitions.create_topic(cluster.address, topic, 3)
    needles = [
        {"key": "a.Néedle"},
        {"value": "A.NÉEDLE"},
        {"headers": {"h": "a.néedle"}},
        {"headers": {"a.néedle": None}},
    ]
    hay = [{"value": "aXnéedle " * 20}] * 2000
    records = [record | {"partition": at % 3} for at, needle in enumerate(needles) for record in [*hay, needle]]
    written = librdkafka.write(cluster.bootstrap, topic, records)
    wanted = sorted(librdkafka.position(each) for each in written if len(each.value() or b"") < 100)
    for query in [{}, {"from": "start"}]:
        found, events = search(cluster[2], topic, "a.néedle", **query)
        assert sorted(map(place, found)) == wanted
        assert (events[-2]["scanned_records"], events[-2]["done"], events[-1]["cursor"]) == (8004, 1, None)
    for direction, start in [("older", "end"), ("newer", "start")]:
        first, events = search(cluster[3], topic, "a.néedle", limit=3, direction=direction, **{"from": start})
        rest, _ = search(cluster[1], topic, "a.néedle", direction=direction, cursor=events[-1]["cursor"])
        assert (len(first), sorted(map(place, first + rest))) == (3, wanted)


def test_searches_are_limited_and_end_when_their_callers_leave(new_node, held):
    node = new_node().start()
    partitions.create_topic(node.address, "wide")
    librdkafka.write(node.address, "wide", [{"key": b"\1" * 16_000, "value": b"\1" * 16_000 + b"x"}] * 500)
    target = "/api/v1/topics/wide/search?text=x&limit=500"
    # Nobody reads these answers, which are far larger than a socket's buffers.
    assert [held.enter_context(api.request(node, "GET", target)).status for _ in range(9)] == [200] * 8 + [503]
    held.close()

    def is_admitted() -> bool:
        with api.request(node, "GET", target) as response:
            return response.status == 200

    wait_until("room for another search", is_admitted)


def test_what_is_produced_is_what_a_kafka_client_reads_and_what_is_shown(cluster: Cluster, topic: str):
    partitions.create_topic(cluster.address, topic, 5, config={"cleanup.policy": "compact"})
    route, binary, long = f"/topics/{topic}/records", {"base64": base64.b64encode(b"\xff\0").decode()}, "é" * 20_000
    headers = [{"key": "a", "value": "1"}, {"key": "a", "value": None}]
    bodies = [
        {"key": "k", "value": binary, "headers": headers},
        {"key": "k", "value": None},
        {"key": "k", "value": long},
    ]
    placed = [api.call(node, "POST", route, body) for node, body in zip(cluster, bodies, strict=True)]
    [by_java] = librdkafka.write(cluster.bootstrap, topic, [{"key": "k", "value": ""}], {"partitioner": "murmur2"})
    assert [place(each) for each in placed] == [(by_java.partition(), offset) for offset in range(3)]
    read = librdkafka.read(cluster.address, topic)
    assert [each.value() for each in read] == [b"\xff\0", None, long.encode(), b""]
    assert read[0].headers() == [("a", b"1"), ("a", None)]

    shown = api.get(cluster[1], route)["records"]
    assert [(each["value"], each["truncated"]) for each in shown] == [
        (binary, False),
        (None, False),
        (long[:8192], True),
        ("", False),
    ]
    assert shown[0]["headers"] == headers
    assert api.get(cluster[2], f"{route}/{by_java.partition()}/2")["value"] == long
    assert "key" in api.refusal(cluster[1], "POST", route, 422, {"value": "a compacted topic needs one"})
    assert "base64" in api.refusal(cluster[1], "POST", route, 422, {"key": {"base64": "!"}})
