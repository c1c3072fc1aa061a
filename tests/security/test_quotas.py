"""Quotas: Kafka's requests and tool set them, replies carry a throttle time, and a client cannot outrun one."""

import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from differential.side import error_codes
from harness import batches, librdkafka, partitions, programs
from harness.guarded import ADMIN, Acl, Guarded
from harness.node import Node
from harness.partitions import Partition
from security import rules

USERS = ["ann", "bob", "cy", "dee"]
RATE = 100_000
INVALID_REQUEST = 42


@pytest.fixture(scope="module")
def _guarded(program, kafka_classpath, tmp_path_factory) -> Iterator[Guarded]:
    with ExitStack() as held:
        node = held.enter_context(Node(program, tmp_path_factory.mktemp("quotas")))
        guarded = Guarded(node, held, kafka_classpath, USERS).start()
        guarded.side().prepare()
        guarded.add(Acl("*", "All", "Topic"), Acl("*", "All", "Group"))
        yield guarded


@pytest.fixture
def guarded(_guarded: Guarded, watched) -> Guarded:
    watched.append(_guarded.node)
    return _guarded


def entry(entity: dict[str, str | None], **rates: float | None) -> dict:
    ops = [{"key": key, "value": float(rate or 0), "remove": rate is None} for key, rate in rates.items()]
    return {"entity": [{"entity_type": kind, "entity_name": name} for kind, name in entity.items()], "ops": ops}


def produce(guarded: Guarded, user: str, topic: str, size: int) -> int:
    """Gives the throttle time."""
    data = [{"name": topic, "partition_data": [{"records": batches.build([bytes(size)])}]}]
    reply = guarded.side(user).call("Produce", 9, {"acks": -1, "timeout_ms": 9000, "topic_data": data})
    assert not error_codes(reply)
    return reply["throttle_time_ms"]


def test_quotas_are_set_selected_and_removed(guarded: Guarded):
    entities = {1: {"user": "x"}, 2: {"user": "x", "client-id": "y"}, 3: {"client-id": "y"}}
    entities[4] = {"user": "x", "client-id": None}
    guarded.admin("AlterClientQuotas", 1, entries=[entry(it, producer_byte_rate=rate) for rate, it in entities.items()])
    guarded.admin("AlterClientQuotas", 1, entries=[entry(entities[1], producer_byte_rate=9)], validate_only=True)

    def selected(*components: tuple[str, int, str | None], strict: bool = False) -> set[float]:
        guarded.settle()
        asked = [{"entity_type": kind, "match_type": how, "match": name} for kind, how, name in components]
        found = guarded.admin("DescribeClientQuotas", 1, components=asked, strict=strict)["entries"]
        return {value["value"] for each in found for value in each["values"]}

    assert selected(("user", 0, "x")) == {1, 2, 4}
    assert selected(("user", 0, "x"), strict=True) == {1}
    assert selected(("client-id", 0, "y")) == {2, 3}
    assert selected(("user", 0, "x"), ("client-id", 1, None)) == {4}
    assert selected(("user", 0, "x"), ("client-id", 2, None)) == {2, 4}
    guarded.admin("AlterClientQuotas", 1, entries=[entry(it, producer_byte_rate=None) for it in entities.values()])
    assert selected(("user", 0, "x")) == set()


def test_a_quota_that_could_not_be_kept_is_refused(guarded: Guarded):
    bad = [entry({"user": "x"}, producer_byte_rate=rate) for rate in (0, -1, 1.5)]
    bad += [entry({"user": "x"}, speed=1), entry({"team": "x"}, producer_byte_rate=1), entry({}, producer_byte_rate=1)]
    if not guarded.node.is_kafka:
        bad += [entry({"user": "x"}, request_percentage=50), entry({"ip": "127.0.0.2"}, connection_creation_rate=9)]
        bad += [entry({"user": "x"}, consumer_byte_rate=rate) for rate in (float("nan"), float("inf"))]
    for each in bad:
        assert error_codes(guarded.side().call("AlterClientQuotas", 1, {"entries": [each]})) == {INVALID_REQUEST}, each


@pytest.mark.skidway_only
def test_a_producer_that_ignores_its_throttle_time_waits_anyway_and_others_do_not(guarded: Guarded, topic: str):
    guarded.create_topics(topic)
    login = ("--bootstrap-server", guarded.address, "--command-config", guarded.command_config(ADMIN))
    programs.run(
        programs.KAFKA, "configs", *login, "--alter", "--user", "ann", "--add-config", f"producer_byte_rate={RATE}"
    )
    started = time.monotonic()
    # One second's worth is free, and the rest is a debt.
    assert 1000 <= produce(guarded, "ann", topic, 2 * RATE) <= 1005
    assert produce(guarded, "bob", topic, 5 * RATE) == 0
    produce(guarded, "ann", topic, 1)
    # A lower bound, which no slow machine can break.
    assert time.monotonic() - started >= 0.99


@pytest.mark.skidway_only
@pytest.mark.parametrize("rate", ["producer_byte_rate", "consumer_byte_rate"])
def test_a_client_that_reconnects_for_each_request_takes_its_debt_along(new_node, rate: str):
    node = new_node().start()
    partitions.create_topic(node.address, "target")
    batch = batches.build([bytes(2 * RATE)])
    with Partition(node.address, "target") as partition:
        partition.append(batch)
        partition.call("AlterClientQuotas", 1, entries=[entry({"client-id": "suite"}, **{rate: RATE})])
    started = time.monotonic()
    for _ in range(2):
        with Partition(node.address, "target") as fresh:
            assert (fresh.produce(batch) if rate == "producer_byte_rate" else fresh.fetch(0)).error_code == 0
    # A lower bound, which no slow machine can break.
    assert time.monotonic() - started >= 0.99


@pytest.mark.skidway_only
def test_a_fetch_gets_a_seconds_worth_and_pays_for_it(guarded: Guarded, topic: str):
    guarded.create_topics(topic)
    for size in (2 * RATE, 10):
        produce(guarded, "bob", topic, size)
    guarded.admin("AlterClientQuotas", 1, entries=[entry({"user": "cy", "client-id": None}, consumer_byte_rate=RATE)])
    asked = rules.fetch(rules.Target(topic, uuid.uuid4()), 12)
    asked["topics"][0]["partitions"][0]["partition_max_bytes"] = 9 * RATE
    for user, count, throttles in [("cy", 1, range(1000, 1006)), ("bob", 2, [0])]:
        reply = guarded.side(user).call("Fetch", 12, asked)
        assert len(batches.parse(reply["responses"][0]["partitions"][0]["records"])) == count
        assert reply["throttle_time_ms"] in throttles


@pytest.mark.skidway_only
def test_real_clients_are_slowed_and_lose_nothing(guarded: Guarded, topic: str):
    guarded.create_topics(topic)
    rates = {"producer_byte_rate": RATE, "consumer_byte_rate": RATE}
    guarded.admin("AlterClientQuotas", 1, entries=[entry({"client-id": topic}, **rates)])
    values, throttles = [b"%05d" % number * 1000 for number in range(50)], []
    settings = guarded.login("dee") | {"client.id": topic, "throttle_cb": throttles.append}
    librdkafka.write(guarded.address, topic, values, settings | {"batch.size": 20_000})
    assert throttles
    throttles.clear()
    with librdkafka.reader(guarded.address, topic, 1, settings) as consumer:
        assert [message.value() for message in librdkafka.take(consumer, len(values))] == values
    assert throttles
